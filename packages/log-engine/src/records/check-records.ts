import {
  ATTRIBUTES_AT,
  attributes,
  baseTimestamp,
  compressionOf,
  isLogAppendTime,
  LOG_APPEND_TIME_FLAG,
  MAX_TIMESTAMP_AT,
  maxTimestamp,
  recordCount,
  updateCrc,
  writeInt64,
} from './batch-header.ts';
import type { BatchFault, BatchRules } from './batch-rules.ts';
import { RecordCursor } from './record-cursor.ts';
import { NO_TIMESTAMP } from './record.ts';

/**
 * Holds a batch's records to the rules, in one go or a slice at a time. A broken rule does not end the walk,
 * because in Kafka a malformed record outranks a bad timestamp, which outranks a missing key.
 */
export class RecordsCheck {
  readonly #batch: Buffer;
  readonly #rules: BatchRules;
  readonly #cursor: RecordCursor;
  #maxTimestampMs = NO_TIMESTAMP;
  #timestampFault: BatchFault | undefined;
  #keyFault: BatchFault | undefined;
  #offsetFault: BatchFault | undefined;

  constructor(batch: Buffer, recordBytes: Buffer, rules: BatchRules) {
    this.#batch = batch;
    this.#rules = rules;
    this.#cursor = new RecordCursor(recordBytes, recordCount(batch));
  }

  /** Checks about `sliceBytes` more, and returns true at the end. Throws `CorruptBatchError`. */
  advance(sliceBytes: number): boolean {
    const cursor = this.#cursor;
    const { requireKeys, logAppendTime } = this.#rules;
    const stop = cursor.position + sliceBytes;
    const claimsAppendTime = isLogAppendTime(this.#batch);
    const baseMs = baseTimestamp(this.#batch);
    const earliestMs = Math.max(
      logAppendTime ? -Infinity : this.#rules.minTimestampMs,
      Number.MIN_SAFE_INTEGER,
    );
    const latestMs = Math.min(logAppendTime ? Infinity : this.#rules.maxTimestampMs, Number.MAX_SAFE_INTEGER);
    const isPlainTime = !claimsAppendTime && Number.isSafeInteger(baseMs);
    let maxMs = this.#maxTimestampMs;
    let hasMore = true;

    while (cursor.position <= stop && (hasMore = cursor.next())) {
      const timestampMs = baseMs + cursor.timestampDelta;
      if (timestampMs > maxMs) maxMs = timestampMs;
      if (requireKeys && !cursor.hasKey) {
        this.#keyFault ??= this.#fault('INVALID_RECORD', 'has no key, which a compacted topic requires');
      } else if (!isPlainTime || timestampMs < earliestMs || timestampMs > latestMs) {
        // Kafka judges only the claim. It is cleared here as there, which leaves the record's own time in force.
        if (claimsAppendTime)
          this.#timestampFault ??= this.#judgeTimestamp(maxTimestamp(this.#batch), earliestMs, latestMs);
        if (!claimsAppendTime || timestampMs !== NO_TIMESTAMP)
          this.#timestampFault ??= this.#judgeTimestamp(timestampMs, earliestMs, latestMs);
      }
      if (cursor.offsetDelta !== cursor.index) {
        this.#offsetFault ??= this.#fault(
          'UNKNOWN_SERVER_ERROR',
          `has the offset delta ${cursor.offsetDelta}`,
        );
      }
    }
    this.#maxTimestampMs = maxMs;
    return !hasMore;
  }

  /** The verdict, once `advance` has returned true. An accepted batch's header is made to match its records. */
  finish(): BatchFault | undefined {
    const batch = this.#batch;
    // Kafka looks at offset deltas only in a compressed batch.
    const offsetFault = compressionOf(batch) === 'none' ? undefined : this.#offsetFault;
    const fault = this.#timestampFault ?? this.#keyFault ?? offsetFault;
    if (fault) return fault;
    if (isLogAppendTime(batch) || maxTimestamp(batch) !== this.#maxTimestampMs) {
      batch.writeUInt16BE(attributes(batch) & ~LOG_APPEND_TIME_FLAG, ATTRIBUTES_AT);
      writeInt64(batch, MAX_TIMESTAMP_AT, this.#maxTimestampMs);
      updateCrc(batch);
    }
    return undefined;
  }

  #judgeTimestamp(timestampMs: number, earliestMs: number, latestMs: number): BatchFault | undefined {
    const baseMs = baseTimestamp(this.#batch);
    const ownMs = baseMs + this.#cursor.timestampDelta;
    if (!Number.isSafeInteger(timestampMs) || !Number.isSafeInteger(baseMs) || !Number.isSafeInteger(ownMs)) {
      return this.#fault('INVALID_TIMESTAMP', 'has a timestamp beyond 2^53, which is not supported');
    }
    if (timestampMs !== NO_TIMESTAMP && !this.#rules.logAppendTime) {
      if (timestampMs >= earliestMs && timestampMs <= latestMs) return undefined;
      return this.#fault(
        'INVALID_TIMESTAMP',
        `has the timestamp ${timestampMs}, outside ${earliestMs} to ${latestMs}`,
      );
    }
    if (!isLogAppendTime(this.#batch)) return undefined;
    return this.#fault('INVALID_TIMESTAMP', 'is marked LogAppendTime, which only a broker may do');
  }

  #fault(error: BatchFault['error'], problem: string): BatchFault {
    const recordIndex = this.#cursor.index;
    return { error, message: `Record ${recordIndex} of the batch ${problem}`, recordIndex };
  }
}
