import { dirname } from 'node:path';
import type { Semaphore, Timer } from '@highwater/runtime/core';
import { ignoreLogFailure, type LogFailedError } from '../errors.ts';
import type { Segment } from '../segment/segment.ts';
import type { WriteBack } from './write-back.ts';
import type { LogState } from './log-state.ts';
import type { LogConfig } from '../log.ts';

export interface FlusherOptions {
  readonly state: LogState;
  readonly syncs: Semaphore;
  readonly writeBack: WriteBack;
  readonly config: () => LogConfig;
  /** Whether the log's folder is known to be durable in its parent. */
  readonly isFolderDurable: boolean;
  readonly fail: (cause: unknown) => LogFailedError;
  readonly onDurableEndMoved: () => void;
  readonly onSynced: (durationMs: number) => void;
}

/**
 * Syncs one log. At most one sync runs and one waits, and every caller shares one of the two.
 * A failed sync is never tried again: the kernel may have dropped the pages, and would then report success.
 */
export class Flusher {
  readonly #options: FlusherOptions;
  flushedOffset: number;
  durableEndOffset: number;
  unflushedBytes = 0;
  readonly #dirty = new Set<Segment>();
  #hasNewFiles = false;
  #isFolderDurable: boolean;
  #latest: Promise<void> = Promise.resolve();
  /** Whether `#latest` has yet to start, and so will cover what is appended now. */
  #isWaiting = false;
  #timer: Timer | undefined;
  #isStopped = false;

  constructor(options: FlusherOptions) {
    this.#options = options;
    this.flushedOffset = this.durableEndOffset = options.state.logEndOffset;
    this.#isFolderDurable = options.isFolderDurable;
  }

  /** The next flush syncs this segment's file, and its name. */
  addFile(segment: Segment): void {
    this.#dirty.add(segment);
    this.#hasNewFiles = true;
  }

  onAppended(segment: Segment, sizeBytes: number): void {
    this.#dirty.add(segment);
    this.unflushedBytes += sizeBytes;
    this.#options.writeBack.add(this, sizeBytes);
    this.#applyPolicy();
  }

  onReconfigured(): void {
    this.#cancelTimer();
    const before = this.durableEndOffset;
    // What counted under a laxer setting counts again only once it is synced.
    if (this.#isHoldingBack()) this.durableEndOffset = this.flushedOffset;
    this.#applyPolicy();
    if (this.durableEndOffset > before) queueMicrotask(this.#options.onDurableEndMoved);
  }

  /** Called when the log end has been moved, with everything flushed. */
  onTruncated(): void {
    this.flushedOffset = this.durableEndOffset = this.#options.state.logEndOffset;
  }

  flush(): Promise<void> {
    if (!this.#isWaiting && this.#dirty.size > 0) {
      this.#isWaiting = true;
      this.#latest = this.#flushAfter(this.#latest);
    }
    return this.#latest;
  }

  /** Gives up the log's share of unflushed bytes, and starts no more flushes of its own. */
  stop(): void {
    this.#isStopped = true;
    this.#cancelTimer();
    this.#release(this.unflushedBytes);
  }

  async settled(): Promise<void> {
    await Promise.allSettled([this.#latest]);
  }

  #applyPolicy(): void {
    const { state } = this.#options;
    const { flushMs } = this.#options.config();
    if (!this.#isHoldingBack()) this.durableEndOffset = state.logEndOffset;
    else if (!this.#isWaiting) this.flush().catch(ignoreLogFailure);
    if (flushMs === Infinity || this.#timer || this.#isWaiting || this.#dirty.size === 0) return;
    this.#timer = state.context.clock.schedule(flushMs, () => {
      this.#timer = undefined;
      this.flush().catch(ignoreLogFailure);
    });
  }

  #isHoldingBack(): boolean {
    return this.#options.state.logEndOffset - this.flushedOffset >= this.#options.config().flushMessages;
  }

  async #flushAfter(previous: Promise<void>): Promise<void> {
    await previous;
    let hasMoved: boolean;
    try {
      hasMoved = await this.#options.syncs.run(() => this.#sync());
    } catch (error) {
      throw this.#options.fail(error);
    }
    if (hasMoved && !this.#isStopped) this.#options.onDurableEndMoved();
  }

  /**
   * What it covers is fixed only now, when it has a thread, so that as many appends as possible share it.
   * Returns whether the durable end moved.
   */
  async #sync(): Promise<boolean> {
    const { context, logEndOffset } = this.#options.state;
    const segments = [...this.#dirty];
    const sizeBytes = this.unflushedBytes;
    const hasNewFiles = this.#hasNewFiles;
    this.#dirty.clear();
    this.#hasNewFiles = this.#isWaiting = false;
    this.#cancelTimer();

    const onEnded = this.#options.writeBack.timeSync(sizeBytes);
    for (const segment of segments) {
      const startedAtMs = context.clock.monotonicMs();
      await segment.file.whilePinned((file) => file.sync());
      this.#options.onSynced(context.clock.monotonicMs() - startedAtMs);
    }
    if (hasNewFiles) await context.disk.syncFolder(context.folder);
    if (!this.#isFolderDurable) await context.disk.syncFolder(dirname(context.folder));

    onEnded();
    this.#isFolderDurable = true;
    this.flushedOffset = logEndOffset;
    if (!this.#isStopped) this.#release(sizeBytes);
    const before = this.durableEndOffset;
    this.durableEndOffset = this.#isHoldingBack()
      ? Math.max(before, logEndOffset)
      : this.#options.state.logEndOffset;
    return this.durableEndOffset > before;
  }

  #release(sizeBytes: number): void {
    this.unflushedBytes -= sizeBytes;
    this.#options.writeBack.subtract(this, sizeBytes);
  }

  #cancelTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }
}
