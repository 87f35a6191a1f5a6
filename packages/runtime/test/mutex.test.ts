import { expect, test } from 'vitest';
import { KeyedMutex, Semaphore } from '../src/core/mutex.ts';

test('bounds the jobs that run at once, keeps their order and outlives a failure', async () => {
  const semaphore = new Semaphore(2);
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
  await Promise.allSettled([0, 1, 2, 3, 4].map((id) => semaphore.run(() => job(id))));
  expect({ started, peak }).toEqual({ started: [0, 1, 2, 3, 4], peak: 2 });
});

test('a key waits for its own tasks only', async () => {
  const mutexes = new KeyedMutex();
  const ran = [];
  let release;
  const first = mutexes.run('a', () => new Promise((resolve) => (release = resolve)));
  const second = mutexes.run('a', () => ran.push('a'));
  await mutexes.run('b', () => ran.push('b'));
  expect({ ran, waiting: mutexes.taskCount('a') }).toEqual({ ran: ['b'], waiting: 2 });
  release();
  await Promise.all([first, second]);
  expect({ ran, waiting: mutexes.taskCount('a') }).toEqual({ ran: ['b', 'a'], waiting: 0 });
});
