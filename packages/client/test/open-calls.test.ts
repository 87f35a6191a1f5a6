import { expect, test } from 'vitest';
import { OpenCalls } from '../src/producer/open-calls.ts';

test('a flush waits for every earlier call and for no later one', async () => {
  const events: unknown[] = [];
  const calls = new OpenCalls((isFlushing) => events.push(isFlushing));
  const [first, second] = [calls.begin(), calls.begin()];
  const flushed = calls.flush().then(() => events.push('flushed'));
  const [third] = [calls.begin(), calls.begin()];
  calls.end(third);
  calls.end(second);
  await Promise.resolve();
  expect(events).toEqual([true]);
  calls.end(first);
  await flushed;
  expect(events).toEqual([true, false, 'flushed']);
});
