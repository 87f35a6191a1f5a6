import type { DiskFile } from '../disk/disk.ts';
import { errorCode } from '../errors.ts';
import { EpochCheck } from '../log/batch-checks.ts';
import type { LogState } from '../log/log-state.ts';
import { READ_LIMITS } from '../log/lookups.ts';
import { recordBytesSync, withRecordBytes } from '../records/compression.ts';
import {
  baseOffset,
  BATCH_HEADER_BYTES,
  CorruptBatchError,
  hasValidCrc,
  lastOffset,
  lastOffsetDelta,
  partitionLeaderEpoch,
  recordCount,
  RecordCursor,
} from '../records/index.ts';
import { hasValidCrcInFile } from '../segment/checksums.ts';
import { framedSize, MAX_UNCHECKED_BATCH_BYTES } from '../segment/scan.ts';
import { follows } from '../segment/segment-index.ts';
import type { Segment } from '../segment/segment.ts';

const CHUNK_BYTES = 256 * 1024;
/** A millisecond or two of the smallest records. */
const SLICE_BYTES = 64 * 1024;

/** Ends a cleaning early. It never leaves the cleaner. */
export class CleaningStopped extends Error {
  override readonly name = 'CleaningStopped';
  /** Undefined if the log changed under the cleaning. */
  readonly damagedOffset: number | undefined;

  constructor(damagedOffset?: number) {
    super('The cleaning was stopped');
    this.damagedOffset = damagedOffset;
  }
}

/** Gets the cursor at a record, and the record's offset. Returns false to stop. */
export type RecordVisitor = (cursor: RecordCursor, offset: number) => boolean;

/** Reads segments for one cleaning, a little at a time. Whatever it hands out has been checked. */
export class CleanerInput {
  readonly #state: LogState;
  readonly #pause: () => Promise<void>;
  readonly #isAborted: () => boolean;
  #buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  #sliceLeftBytes = SLICE_BYTES;

  constructor(state: LogState, pause: () => Promise<void>, isAborted: () => boolean) {
    this.#state = state;
    this.#pause = pause;
    this.#isAborted = isAborted;
  }

  /**
   * The batches of a segment, each lent until the next. The checksum does not cover a batch's offset and
   * leader epoch, so those are checked against its neighbour and the epoch table.
   */
  async *batchesOf(
    segment: Segment,
    start = { position: 0, firstOffset: segment.baseOffset },
  ): AsyncGenerator<Buffer> {
    const { sizeBytes, nextOffset: endOffset, damagedOffset } = segment.facts;
    let nextOffset = start.firstOffset;
    if ((damagedOffset ?? -1) >= nextOffset) throw new CleaningStopped(damagedOffset);
    let wantedBytes = CHUNK_BYTES;
    const epochs = new EpochCheck(this.#state);
    for (let { position } = start; position < sizeBytes;) {
      const chunk = await this.#read(segment, position, Math.min(wantedBytes, sizeBytes - position));
      if (!chunk) throw new CleaningStopped(nextOffset);
      let at = 0;
      do {
        const batchBytes = framedSize(chunk, at, sizeBytes - position);
        if (batchBytes === undefined) throw new CleaningStopped(nextOffset);
        wantedBytes = Math.max(CHUNK_BYTES, batchBytes);
        if (at + batchBytes > chunk.length) break;
        const batch = chunk.subarray(at, at + batchBytes);
        const isSound = this.#isSound(batch, nextOffset, position === 0);
        if (!isSound || !epochs.allows(partitionLeaderEpoch(batch), lastOffset(batch)))
          throw new CleaningStopped(nextOffset);
        nextOffset = lastOffset(batch) + 1;
        at += batchBytes;
        position += batchBytes;
        yield batch;
      } while (at + BATCH_HEADER_BYTES <= chunk.length);
    }
    if (nextOffset !== endOffset) throw new CleaningStopped(Math.min(nextOffset, endOffset - 1));
  }

  /** Returns false if the visitor did. */
  async visitRecords(batch: Buffer, visit: RecordVisitor): Promise<boolean> {
    const count = recordCount(batch);
    if (count === 0) return true;
    const firstOffset = baseOffset(batch);
    // A producer's uncompressed batch may hold any offset deltas, as in Kafka. One that we rebuilt may not.
    const isWhole = count === lastOffsetDelta(batch) + 1;
    try {
      const bytes =
        recordBytesSync(batch, READ_LIMITS.maxDecompressedBytes) ??
        (await withRecordBytes(batch, READ_LIMITS.maxDecompressedBytes, (plain) => plain));
      const cursor = new RecordCursor(bytes, count);
      while (cursor.next()) {
        if (!visit(cursor, firstOffset + (isWhole ? cursor.index : cursor.offsetDelta))) return false;
        this.#sliceLeftBytes -= cursor.position - cursor.recordStart;
        if (this.#sliceLeftBytes <= 0) await this.#endSlice();
      }
      return true;
    } catch (error) {
      throw error instanceof CorruptBatchError ? new CleaningStopped(firstOffset) : error;
    }
  }

  /** Whether the segments are still the log's, and the log is as the cleaning found it. */
  isCurrent(segments: readonly Segment[]): boolean {
    const state = this.#state;
    return !this.#isAborted() && segments.every((segment) => state.segmentAt(segment.baseOffset) === segment);
  }

  assertCurrent(segments: readonly Segment[]): void {
    if (!this.isCurrent(segments)) throw new CleaningStopped();
  }

  async #endSlice(): Promise<void> {
    this.#sliceLeftBytes = SLICE_BYTES;
    await this.#pause();
    this.assertCurrent([]);
  }

  #isSound(batch: Buffer, nextOffset: number, isFirst: boolean): boolean {
    return (
      follows(batch, 0, nextOffset, isFirst && nextOffset <= this.#state.logStartOffset) &&
      baseOffset(batch) <= nextOffset &&
      hasValidCrc(batch)
    );
  }

  /** Undefined if the file is short or unreadable there, or has a very large batch there that is damaged. */
  async #read(segment: Segment, position: number, sizeBytes: number): Promise<Buffer | undefined> {
    this.assertCurrent([segment]);
    const read = async (file: DiskFile): Promise<Buffer | undefined> => {
      if (this.#buffer.length < sizeBytes) {
        if (sizeBytes > MAX_UNCHECKED_BATCH_BYTES) {
          const start = await segment.read(file, this.#buffer, position);
          if (start.length < this.#buffer.length || !(await hasValidCrcInFile(file, position, start)))
            return undefined;
        }
        this.#buffer = Buffer.allocUnsafeSlow(sizeBytes);
      }
      const chunk = this.#buffer.subarray(0, sizeBytes);
      return (await file.read(chunk, position)) === sizeBytes ? chunk : undefined;
    };
    try {
      return await segment.lookUp(() => segment.file.whilePinned(read));
    } catch (error) {
      if (errorCode(error) === 'EIO') return undefined;
      throw error;
    }
  }
}
