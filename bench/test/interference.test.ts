import { expect, test } from 'vitest';
import { batchAt, checkedRecords, stockShape } from '../growth/records.ts';
import { longestGapMs } from '../interference/heartbeat-tap.ts';

test('a silence counts if it began before the phase, or has not ended', () => {
  expect(longestGapMs([0, 5000, 5500, 6000], 5200, 6100)).toBe(500);
  expect(longestGapMs([0, 2000, 2500], 1900, 2600)).toBe(2000);
  expect(longestGapMs([0, 500], 100, 4000)).toBe(3500);
});

test('an intact batch in the wrong place is refused', async () => {
  expect(await checkedRecords(stockShape, 1, batchAt(stockShape, 1, 0))).toHaveLength(16);
  await expect(checkedRecords(stockShape, 2, batchAt(stockShape, 1, 0))).rejects.toThrow('is wrong');
  await expect(checkedRecords(stockShape, 1, batchAt(stockShape, 1, 16))).rejects.toThrow('is wrong');
});
