import {
  ATTRIBUTES_AT,
  attributes,
  baseTimestamp,
  BATCH_HEADER_BYTES,
  CODEC_MASK,
  compressionOf,
  isLogAppendTime,
  LENGTH_AT,
  LOG_OVERHEAD_BYTES,
  MAX_TIMESTAMP_AT,
  RECORD_COUNT_AT,
  recordCount,
  updateCrc,
  writeInt64,
} from './batch-header.ts';
import { compressBatch } from './compression.ts';
import type { RecordCursor } from './record-cursor.ts';
import { NO_TIMESTAMP } from './record.ts';
import { varintBytes, writeVarint } from './varint.ts';

/** A corrected offset delta can be four bytes longer, and the record's length one. */
const MAX_GROWTH_BYTES = 5;

/** Rebuilds batches from some of their records. A batch keeps its span of offsets, its producer and its codec. */
export class BatchFilter {
  #buffer = Buffer.alloc(0);
  #sizeBytes = 0;
  keptCount = 0;
  #maxTimestampDelta = -Infinity;

  /** Forgets the previous batch. */
  start(): void {
    this.#sizeBytes = BATCH_HEADER_BYTES;
    this.keptCount = 0;
    this.#maxTimestampDelta = -Infinity;
  }

  /** Copies the cursor's record, and gives it `offsetDelta` if it claims another. */
  keep(cursor: RecordCursor, offsetDelta: number): void {
    const { bytes, recordStart, position } = cursor;
    this.#reserve(position - recordStart + MAX_GROWTH_BYTES);
    const buffer = this.#buffer;
    let at = this.#sizeBytes;
    let restStart = recordStart;
    if (offsetDelta !== cursor.offsetDelta) {
      const bodyStart = skipVarint(bytes, recordStart);
      const deltaStart = skipVarint(bytes, bodyStart + 1);
      restStart = skipVarint(bytes, deltaStart);
      at = writeVarint(buffer, at, deltaStart - bodyStart + varintBytes(offsetDelta) + position - restStart);
      at += bytes.copy(buffer, at, bodyStart, deltaStart);
      at = writeVarint(buffer, at, offsetDelta);
    }
    this.#sizeBytes = at + bytes.copy(buffer, at, restStart, position);
    this.keptCount++;
    this.#maxTimestampDelta = Math.max(this.#maxTimestampDelta, cursor.timestampDelta);
  }

  /**
   * The batch with the records that were kept, of which there must be some. It is valid until `start`.
   * The checksum is new, so the caller must have checked the old one.
   */
  async finish(original: Buffer): Promise<Buffer> {
    if (this.keptCount === recordCount(original)) return original;
    const batch = this.#buffer.subarray(0, this.#sizeBytes);
    original.copy(batch, 0, 0, BATCH_HEADER_BYTES);
    batch.writeInt32BE(batch.length - LOG_OVERHEAD_BYTES, LENGTH_AT);
    batch.writeUInt16BE(attributes(original) & ~CODEC_MASK, ATTRIBUTES_AT);
    batch.writeInt32BE(this.keptCount, RECORD_COUNT_AT);
    if (!isLogAppendTime(batch)) {
      const maxTimestampMs = Math.max(NO_TIMESTAMP, baseTimestamp(batch) + this.#maxTimestampDelta);
      writeInt64(batch, MAX_TIMESTAMP_AT, maxTimestampMs);
    }
    updateCrc(batch);
    return compressBatch(batch, compressionOf(original) ?? 'none');
  }

  #reserve(sizeBytes: number): void {
    if (this.#sizeBytes + sizeBytes <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * this.#sizeBytes + sizeBytes);
    this.#buffer.copy(larger);
    this.#buffer = larger;
  }
}

function skipVarint(bytes: Buffer, start: number): number {
  let position = start;
  while (bytes.readUInt8(position) >= 0x80) position++;
  return position + 1;
}
