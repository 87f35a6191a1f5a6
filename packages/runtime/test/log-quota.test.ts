import { expect, test, vi } from 'vitest';
import { LogQuota } from '../src/index.ts';

test('allows so many lines in a period, and says once for how long it is spent', () => {
  const onSpent = vi.fn();
  const quota = new LogQuota(2, 1000, onSpent);
  const taken = [0, 100, 200, 999, 1000].map((nowMs) => quota.take(nowMs));
  expect(taken).toEqual([true, true, false, false, true]);
  expect(onSpent.mock.calls).toEqual([[800]]);
});

test('a repeated line takes nothing from the others, and is written again in the next period', () => {
  const quota = new LogQuota(2, 1000);
  expect(['a', 'a', 'a', 'b', 'c'].map((key) => quota.take(0, key))).toEqual([
    true,
    false,
    false,
    true,
    false,
  ]);
  expect(quota.take(1000, 'a')).toBe(true);
});
