/** Records that follow from their offset alone, so that a reader can check any of them without a table. */
import { randomBytes } from 'node:crypto';
import { BatchBuilder, type LogRecord, readRecords, splitBatches } from '@highwater/log-engine/records';

const POOL_BYTES = 2 ** 20;
const MAX_VALUE_BYTES = 2 ** 16;
/** What a record takes beside its value, for its key and lengths: usually, and at most. */
const USUAL_OVERHEAD_BYTES = 18;
const MAX_OVERHEAD_BYTES = 24;
const BATCH_OVERHEAD_BYTES = 61;
const NO_HEADERS = [] as const;

const pool = randomBytes(POOL_BYTES + MAX_VALUE_BYTES);
/** A record is a millisecond later than the one before. This leaves room for that, within the stock retention. */
const firstTimestampMs = Date.now() - 6 * 86_400_000;

export interface Shape {
  readonly valueBytes: number;
  readonly recordsPerBatch: number;
  /** How many consecutive records share a key. */
  readonly recordsPerKey: number;
}

/** Records of 1 KiB in batches of 16 KiB, as a producer with stock settings sends them. */
export const stockShape: Shape = { valueBytes: 1006, recordsPerBatch: 16, recordsPerKey: 1 };
export const singleShape: Shape = { ...stockShape, recordsPerBatch: 1 };

export function timestampAt(offset: number): number {
  return firstTimestampMs + offset;
}

function keyAt({ recordsPerKey }: Shape, offset: number): string {
  return String(Math.floor(offset / recordsPerKey)).padStart(9, '0');
}

function valueAt({ valueBytes }: Shape, partition: number, offset: number): Buffer {
  const start = (offset * 7919 + partition * 104_729) % POOL_BYTES;
  return pool.subarray(start, start + valueBytes);
}

/** The records in `sizeMiB`, as a whole number of batches and at least one. */
export function recordsIn({ valueBytes, recordsPerBatch }: Shape, sizeMiB: number): number {
  const recordBytes = valueBytes + USUAL_OVERHEAD_BYTES;
  return Math.max(1, Math.round((sizeMiB * 2 ** 20) / (recordBytes * recordsPerBatch))) * recordsPerBatch;
}

export function batchBuffer({ valueBytes, recordsPerBatch }: Shape): Buffer {
  return Buffer.allocUnsafe(BATCH_OVERHEAD_BYTES + recordsPerBatch * (valueBytes + MAX_OVERHEAD_BYTES));
}

/** The batch that belongs at `firstOffset`, built in `buffer`. */
export function batchAt(
  shape: Shape,
  partition: number,
  firstOffset: number,
  buffer = batchBuffer(shape),
): Buffer {
  const builder = new BatchBuilder(buffer);
  for (let offset = firstOffset; offset < firstOffset + shape.recordsPerBatch; offset++) {
    const value = valueAt(shape, partition, offset);
    if (!builder.tryAppend(timestampAt(offset), keyAt(shape, offset), value, NO_HEADERS))
      throw new Error('A batch outgrew its buffer');
  }
  return builder.finish();
}

/** The records of a fetch. Throws unless each has the key, time and every byte that its offset calls for. */
export async function checkedRecords(shape: Shape, partition: number, batches: Buffer): Promise<LogRecord[]> {
  const records: LogRecord[] = [];
  for (const batch of splitBatches(batches))
    records.push(...(await readRecords(batch, { maxDecompressedBytes: batch.length })));
  for (const { offset, timestampMs, key, value } of records) {
    const isRight =
      timestampMs === timestampAt(offset) &&
      key?.toString() === keyAt(shape, offset) &&
      value?.equals(valueAt(shape, partition, offset));
    if (!isRight) throw new Error(`The record at offset ${offset} of partition ${partition} is wrong`);
  }
  return records;
}
