import type { Semaphore } from '@highwater/runtime/core';
import type { DiskFile } from '../disk/disk.ts';
import { Transactions } from '../log/transactions.ts';
import { buildFiller } from '../records/empty-batch.ts';
import { lastOffset, partitionLeaderEpoch } from '../records/index.ts';
import { AbortIndex } from '../segment/abort-index.ts';
import { MAX_INDEXED, type SegmentIndex } from '../segment/segment-index.ts';

const BUFFER_BYTES = 128 * 1024;
/** Syncing as it goes keeps the cleaner's dirty pages from making the kernel throttle the log's appends. */
const SYNC_INTERVAL_BYTES = 8 * 1024 * 1024;

/** Writes the segment that is to replace a group. Every batch of the group is either added or skipped, in order. */
export class CleanedFile {
  readonly index: SegmentIndex;
  readonly aborts = new AbortIndex();
  /** None is open at first, since all earlier segments have been cleaned. */
  readonly #transactions = new Transactions();
  readonly #file: DiskFile;
  readonly #syncs: Semaphore;
  readonly #indexIntervalBytes: number;
  readonly #buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  #writtenBytes = 0;
  #syncedBytes = 0;
  /** Where the batches that were skipped since the last one in `index` end. */
  #gapEndOffset: number | undefined;
  /** Of the last batch that was added or skipped. */
  #leaderEpoch = 0;

  constructor(file: DiskFile, index: SegmentIndex, syncs: Semaphore, indexIntervalBytes: number) {
    this.index = index;
    this.#file = file;
    this.#syncs = syncs;
    this.#indexIntervalBytes = indexIntervalBytes;
  }

  get needsSync(): boolean {
    return this.#writtenBytes - this.#syncedBytes >= SYNC_INTERVAL_BYTES;
  }

  add(batch: Buffer): void {
    this.closeGap();
    this.#leaderEpoch = partitionLeaderEpoch(batch);
    this.#append(batch);
    const aborted = this.#transactions.track(batch, 0, Infinity);
    if (aborted) this.aborts.add(aborted);
  }

  /** A filler never spans two leader epochs, so a replica that copies it learns where each one starts. */
  skip(batch: Buffer): void {
    const leaderEpoch = partitionLeaderEpoch(batch);
    if (leaderEpoch !== this.#leaderEpoch) this.closeGap();
    this.#leaderEpoch = leaderEpoch;
    this.skipTo(lastOffset(batch) + 1);
  }

  /** Skips batches without reading them. They count as being of the last leader epoch that was seen. */
  skipTo(endOffset: number): void {
    this.#gapEndOffset = endOffset;
  }

  closeGap(): void {
    const endOffset = this.#gapEndOffset;
    this.#gapEndOffset = undefined;
    if (endOffset !== undefined)
      this.#append(buildFiller(this.index.facts.nextOffset, endOffset, this.#leaderEpoch));
  }

  async sync(): Promise<void> {
    this.#drain();
    this.#syncedBytes = this.#writtenBytes;
    await this.#syncs.run(() => this.#file.sync());
  }

  #append(batch: Buffer): void {
    const position = this.index.facts.sizeBytes;
    if (position + batch.length > MAX_INDEXED) {
      throw Object.assign(new Error('Recompressed batches outgrew the largest segment'), { code: 'EFBIG' });
    }
    if (position - this.#writtenBytes + batch.length > BUFFER_BYTES) this.#drain();
    if (batch.length > BUFFER_BYTES) this.#write(batch);
    else batch.copy(this.#buffer, position - this.#writtenBytes);
    this.index.track(batch, 0, position, this.#indexIntervalBytes);
  }

  #drain(): void {
    this.#write(this.#buffer.subarray(0, this.index.facts.sizeBytes - this.#writtenBytes));
  }

  #write(bytes: Buffer): void {
    if (bytes.length > 0) this.#file.write(bytes, this.#writtenBytes);
    this.#writtenBytes += bytes.length;
  }
}
