import { LogFailedError } from '../errors.ts';
import type { Log } from '../log.ts';
import { buildBatch, readRecords } from '../records/index.ts';
import type { LogStore } from './log-store.ts';

/** Also the bound on one value. */
const SEGMENT_BYTES = 64 * 1024 * 1024;

const CONFIG = {
  segmentBytes: SEGMENT_BYTES,
  segmentMs: Infinity,
  indexIntervalBytes: 4096,
  retentionMs: Infinity,
  retentionBytes: Infinity,
  flushMessages: Infinity,
  flushMs: Infinity,
};

/** A durable list of values on a log, one to a batch, for a state machine to replay. One write at a time. */
export class Journal {
  /** True if values that had been synced were gone or unreadable when it was opened. */
  readonly isDamaged: boolean;
  readonly #log: Log;

  static async open(store: LogStore, path: string): Promise<Journal> {
    const log = await store.open(path, CONFIG);
    await log.rejectEpochAbove(0);
    // Opening a log reads only what its checkpoint does not list, and so misses a flipped bit.
    let isDamaged = log.recovery.lostFlushedData;
    for (let offset = log.logStartOffset; !isDamaged && offset < log.logEndOffset;) {
      const { nextOffset, damagedOffset } = await log.verify(offset, Infinity);
      isDamaged = damagedOffset !== undefined;
      offset = nextOffset;
    }
    return new Journal(log, isDamaged);
  }

  private constructor(log: Log, isDamaged: boolean) {
    this.#log = log;
    this.isDamaged = isDamaged;
  }

  async *read(): AsyncIterable<Buffer> {
    // What a killed process wrote may still be in the page cache alone, and the reader is about to act on it.
    await this.#log.flush();
    for await (const batch of this.#log.readBatches(this.#log.logStartOffset)) {
      for (const { value } of await readRecords(batch, { maxDecompressedBytes: SEGMENT_BYTES })) {
        if (value !== null) yield value;
      }
    }
  }

  /** Resolves once the values are synced to disk. */
  async append(values: readonly Buffer[]): Promise<void> {
    for (const value of values) {
      const result = this.#log.appendAsLeader(buildBatch([{ value }]), 0);
      if (result.kind === 'refused') throw new LogFailedError(this.#log.path, new Error(result.message));
    }
    await this.#log.flush();
    this.#log.setHighWatermark(this.#log.logEndOffset);
  }

  /** Appends a value that makes all before it obsolete. After a crash, `read` may still give those first. */
  async restart(value: Buffer): Promise<void> {
    const offset = this.#log.logEndOffset;
    await this.append([value]);
    await this.#log.advanceLogStartOffset(offset);
    await this.#log.applyRetention();
  }

  /** Removes every value. */
  clear(): Promise<void> {
    return this.#log.resetTo(0);
  }
}
