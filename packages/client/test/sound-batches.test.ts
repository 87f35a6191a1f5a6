import { baseOffset, buildBatch, stampBatch } from '@highwater/log-engine/records';
import { describe, expect, test } from 'vitest';
import { soundBatches } from '../src/fetch/sound-batches.ts';

const EPOCH = 6;

/** Batches of two records each. */
function batchesAt(...offsets: number[]): Buffer {
  return Buffer.concat(
    offsets.map((offset) => {
      const batch = buildBatch([{ value: 'a' }, { value: 'b' }]);
      stampBatch(batch, 0, offset, EPOCH);
      return batch;
    }),
  );
}

/** The base offsets of the batches that are taken, for a fetch from offset 11. */
function taken(records: Buffer, firstBatch = { baseOffset: -1, leaderEpoch: -1 }) {
  const result = soundBatches({ records, highWatermark: 100, firstBatch }, 11, EPOCH);
  return typeof result === 'string' ? 'error' : result.map((batch) => baseOffset(batch));
}

describe('from a broker that vouches for its first batch', () => {
  const OFFSETS = [10, 12, 14];

  test.each([0, 1, 2])('any flipped bit in batch %i leaves just the batches before it', (index) => {
    const firstBatch = { baseOffset: 10, leaderEpoch: EPOCH };
    const sizeBytes = batchesAt(0).length;
    expect(taken(batchesAt(...OFFSETS), firstBatch)).toEqual(OFFSETS);
    for (let bit = 0; bit < 8 * sizeBytes; bit++) {
      const records = batchesAt(...OFFSETS);
      records[index * sizeBytes + (bit >> 3)] ^= 1 << (bit & 7);
      expect(taken(records, firstBatch), `bit ${bit}`).toEqual(
        index === 0 ? 'error' : OFFSETS.slice(0, index),
      );
    }
  });
});

describe("from Apache Kafka's logs, which may have gaps", () => {
  test.each([
    ['gaps are read across', [20, 30, 32], [20, 30, 32]],
    ['a batch alone past a gap is taken', [20], [20]],
    ['so is one that ends the partition', [10, 98], [10, 98]],
    ['another that ends a response waits for the next, to be confirmed', [10, 20], [10]],
    ['a raised offset is left for the next fetch', [10, 76, 14], [10]],
    ['which refuses it', [76, 14], 'error'],
    ['an offset past the end is refused', [140], 'error'],
    ['a lowered offset is refused at once, since the next fetch would miss it', [10, 4, 14], 'error'],
  ])('%s', (_title, offsets, expected) => {
    expect(taken(batchesAt(...offsets))).toEqual(expected);
  });

  test('a batch that is cut off is left out', () => {
    expect(taken(batchesAt(10, 12).subarray(0, -1))).toEqual([10]);
  });
});
