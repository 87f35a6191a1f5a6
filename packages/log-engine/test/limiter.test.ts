import { expect, test } from 'vitest';
import { Limiter } from '../src/limiter.ts';

test('bounds the jobs that run at once, keeps their order and outlives a failure', async () => {
  const limiter = new Limiter(2);
  const started: number[] = [];
  let running = 0;
  let peak = 0;
  const job = async (id: number) => {
    started.push(id);
    peak = Math.max(peak, ++running);
    await new Promise(setImmediate);
    running--;
    if (id < 2) throw new Error('failed');
  };
  await Promise.allSettled([0, 1, 2, 3, 4].map((id) => limiter.run(() => job(id))));
  expect({ started, peak }).toEqual({ started: [0, 1, 2, 3, 4], peak: 2 });
});
