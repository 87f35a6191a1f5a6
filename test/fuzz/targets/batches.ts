/** Produced batches in every codec. Most get a right length and CRC, so that the damage itself is judged. */
import { deepEqual, equal } from 'node:assert/strict';
import {
  BATCH_HEADER_BYTES,
  buildBatch,
  compressBatch,
  COMPRESSIONS,
  CorruptBatchError,
  findTimestamp,
  maxTimestamp,
  readRecords,
  recordCount,
  splitBatches,
} from '@highwater/log-engine';
import { edited, verdict } from '../../../packages/log-engine/test/records/fixtures.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, MAX_ALLOCATION_BYTES, parsed, refusal, REFUSED } from '../target.ts';

const limits = { maxDecompressedBytes: MAX_ALLOCATION_BYTES / 2 };
const record = {
  timestampMs: 1e12,
  key: 'key',
  value: 'tide '.repeat(20),
  headers: [{ key: 'h', value: null }],
};

const plain = [
  buildBatch([{ timestampMs: 0 }]),
  buildBatch([record, { timestampMs: 5 }, record]),
  buildBatch([record], { producerId: 7, producerEpoch: 1, baseSequence: 2 ** 31 - 1 }),
  buildBatch(Array.from({ length: 40 }, (_, index) => ({ timestampMs: index, value: String(index ** 5) }))),
  buildBatch([{ timestampMs: 1, value: Buffer.alloc(70_000, 'ebb and flow ') }]),
];

export async function batches(): Promise<Attempt> {
  const samples = await Promise.all(
    COMPRESSIONS.flatMap((compression) => plain.map((batch) => compressBatch(batch, compression))),
  );
  return async (dice) => {
    const damaged = mutate(dice, dice.pick(samples));
    const batch = damaged.length >= BATCH_HEADER_BYTES && dice.chance(0.9) ? edited(damaged) : damaged;
    const fault = await verdict(batch, limits);
    const pieces = parsed(() => splitBatches(batch), CorruptBatchError);
    const records = await readRecords(batch, limits).catch((error) => refusal(error, CorruptBatchError));
    if (fault) return false;

    // What a leader accepts, every consumer must be able to read.
    deepEqual(pieces, [batch]);
    if (records === REFUSED) throw new Error('An accepted batch cannot be read');
    equal(records.length, recordCount(batch));
    const latestMs = Math.max(-1, ...records.map(({ timestampMs }) => timestampMs));
    equal(maxTimestamp(batch), latestMs);
    if (latestMs >= 0)
      equal((await findTimestamp(batch, latestMs, -Infinity, limits))?.timestampMs, latestMs);
    return true;
  };
}
