import { expect, test } from 'vitest';
import { backoffMs } from '../src/core/backoff.ts';

test('doubles up to the maximum, and cuts at most half at random', () => {
  const pausesMs = (draw) =>
    [1, 2, 3, 5_000].map((n) => backoffMs({ firstMs: 20, maxMs: 50 }, n, () => draw));
  expect(pausesMs(1)).toEqual([20, 40, 50, 50]);
  expect(pausesMs(0)).toEqual([10, 20, 25, 25]);
});
