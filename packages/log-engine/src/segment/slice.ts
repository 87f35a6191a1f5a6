import type { Clock } from '@highwater/runtime/core';
import type { DiskFile } from '../disk/disk.ts';
import { LogDamagedError } from '../errors.ts';
import type { AbortedTransaction, LogSlice } from '../log.ts';
import type { PooledFile } from './open-files.ts';
import { TRUST_MS } from './trusted-ranges.ts';

/** The kernel reads ahead and evicts in runs, so one byte speaks for this many. */
const SAMPLE_STRIDE_BYTES = 128 * 1024;
const sample = Buffer.alloc(1);
const NO_TRANSACTIONS: readonly never[] = [];

/** A segment's future truncations, as a list that grows at its end. The segment keeps no list of slices. */
export interface NextTruncation {
  made?: { readonly position: number; readonly next: NextTruncation };
}

export interface SliceSource {
  readonly file: PooledFile;
  readonly nextTruncation: NextTruncation;
  isRecent(position: number): boolean;
}

export interface SliceExtent {
  readonly filePosition: number;
  readonly sizeBytes: number;
  readonly firstOffset: number;
  /** One past the last batch's last offset. */
  readonly endOffset: number;
  readonly reachesLimit: boolean;
  /** False if the batches were taken on trust, which holds only while they are in the page cache. */
  readonly isChecked: boolean;
  /** Checks the batches, and rejects if any is damaged. */
  readonly check: (slice: LogSlice) => Promise<void>;
}

export class SegmentSlice implements LogSlice {
  readonly filePosition: number;
  readonly sizeBytes: number;
  readonly firstOffset: number;
  readonly endOffset: number;
  readonly reachesLimit: boolean;
  abortedTransactions: readonly AbortedTransaction[] = NO_TRANSACTIONS;
  readonly #source: SliceSource;
  readonly #clock: Clock;
  readonly #nextTruncation: NextTruncation;
  readonly #check: SliceExtent['check'];
  #isChecked: boolean;
  /** A reader can take any time over a slice. From then on, `readInto` checks it again before more is sent. */
  #trustedUntilMs: number;
  #file: DiskFile | undefined;

  constructor(source: SliceSource, clock: Clock, extent: SliceExtent) {
    this.filePosition = extent.filePosition;
    this.sizeBytes = extent.sizeBytes;
    this.firstOffset = extent.firstOffset;
    this.endOffset = extent.endOffset;
    this.reachesLimit = extent.reachesLimit;
    this.#source = source;
    this.#clock = clock;
    this.#nextTruncation = source.nextTruncation;
    this.#check = extent.check;
    this.#isChecked = extent.isChecked;
    this.#trustedUntilMs = clock.monotonicMs() + TRUST_MS;
    this.#file = source.file.pin();
  }

  get fd(): number | undefined {
    return this.#source.file.isRevoked ? undefined : this.#pinned(0, 0).fd;
  }

  isTruncated(): boolean {
    for (let cut = this.#nextTruncation.made; cut; cut = cut.next.made) {
      if (cut.position < this.filePosition + this.sizeBytes) return true;
    }
    return this.#source.file.isRevoked;
  }

  cachedBytes(offset: number, sizeBytes: number): number {
    const file = this.#pinned(offset, sizeBytes);
    const start = this.filePosition + offset;
    if (this.#isStale() || this.#source.file.isRevoked) return 0;
    if (sizeBytes === 0 || this.#source.isRecent(start)) return sizeBytes;
    for (let at = 0; ; at += SAMPLE_STRIDE_BYTES) {
      const isLast = at >= sizeBytes - 1;
      if (!file.tryRead(sample, start + (isLast ? sizeBytes - 1 : at), false))
        return Math.max(0, at - SAMPLE_STRIDE_BYTES);
      if (isLast) return sizeBytes;
    }
  }

  tryReadInto(target: Buffer, offset: number): boolean {
    const file = this.#pinned(offset, target.length);
    const position = this.filePosition + offset;
    if (this.#isStale() || this.isTruncated()) return false;
    return file.tryRead(target, position, this.#source.isRecent(position));
  }

  async readInto(target: Buffer, offset: number): Promise<void> {
    this.#pinned(offset, target.length);
    const position = this.filePosition + offset;
    const { file } = this.#source;
    this.#assertNotTruncated();
    // A pin of its own, because the slice may be released while a thread still uses the descriptor.
    const readBytes = await file.whilePinned(async (pinned) => {
      if (!this.#isChecked || this.#isStale()) {
        await this.#check(this);
        this.#isChecked = true;
        this.#trustedUntilMs = this.#clock.monotonicMs() + TRUST_MS;
      }
      return pinned.read(target, position);
    });
    this.#assertNotTruncated();
    if (readBytes < target.length)
      throw new LogDamagedError(file.path, position + readBytes, this.firstOffset);
  }

  release(): void {
    if (!this.#file) return;
    this.#file = undefined;
    this.#source.file.unpin();
  }

  #isStale(): boolean {
    return this.#clock.monotonicMs() >= this.#trustedUntilMs;
  }

  #assertNotTruncated(): void {
    if (!this.isTruncated()) return;
    const message = `${this.#source.file.path} was truncated during a read`;
    throw Object.assign(new Error(message), { code: 'LOG_TRUNCATED' });
  }

  #pinned(offset: number, sizeBytes: number): DiskFile {
    if (!this.#file) throw new Error('A log slice was used after its release');
    if (offset < 0 || offset + sizeBytes > this.sizeBytes) {
      throw new RangeError(
        `Bytes ${offset} to ${offset + sizeBytes} are outside a slice of ${this.sizeBytes}`,
      );
    }
    return this.#file;
  }
}
