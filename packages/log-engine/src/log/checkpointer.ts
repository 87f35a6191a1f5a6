import { Mutex, type Semaphore } from '@highwater/runtime/core';
import { ignoreLogFailure, LogClosedError, LogFailedError } from '../errors.ts';
import { Segment } from '../segment/segment.ts';
import type { WriteBack } from './write-back.ts';
import { prepareCheckpoint, writeTruncationIntent } from './checkpoint.ts';
import { Flusher } from './flusher.ts';
import type { LogState } from './log-state.ts';
import type { LogConfig } from '../log.ts';
import { rewindProducers } from './producer-replay.ts';
import type { Recovered } from './recovery.ts';
import type { Truncation } from './truncation.ts';

export interface CheckpointerOptions {
  readonly syncs: Semaphore;
  readonly writeBack: WriteBack;
  readonly config: () => LogConfig;
  readonly onChanged: () => void;
  readonly onFailed: (error: LogFailedError) => void;
  readonly onDurableEndMoved: () => void;
  readonly onSynced: (durationMs: number) => void;
}

/**
 * Keeps a log's folder in step with its state. Checkpoints, truncations, swaps and deletions of segments, and
 * closing run under one mutex, while appends and reads go on beside them. An error in any of them fails the log.
 */
export class LogCheckpointer {
  readonly flusher: Flusher;
  readonly #state: LogState;
  readonly #options: CheckpointerOptions;
  readonly #mutex = new Mutex();
  #hasCheckpoint: boolean;
  #isChanged = false;
  #isCheckpointQueued = false;
  /** Defined while a truncation is queued or running. It never rejects. */
  truncating: Promise<unknown> | undefined;
  /** Rises as soon as a truncation is asked for. */
  truncationCount = 0;
  failure: LogFailedError | undefined;
  #closing: Promise<void> | undefined;

  constructor({ state, hasCheckpoint }: Recovered, options: CheckpointerOptions) {
    this.#state = state;
    this.#options = options;
    this.#hasCheckpoint = hasCheckpoint;
    this.flusher = new Flusher({
      ...options,
      state,
      isFolderDurable: hasCheckpoint,
      fail: (cause) => this.fail(cause),
    });
    state.context.onIndexRebuilt = () => this.markChanged();
    state.context.onCloseError = (cause) => this.fail(cause);
  }

  get isUsable(): boolean {
    return !this.failure && !this.#closing;
  }

  assertUsable(): void {
    if (this.failure) throw this.failure;
    if (this.#closing) throw new LogClosedError(this.#state.context.folder);
  }

  fail(cause: unknown): LogFailedError {
    if (!this.failure) {
      this.failure = new LogFailedError(this.#state.context.folder, cause);
      this.flusher.stop();
      this.#options.onFailed(this.failure);
    }
    return this.failure;
  }

  /** Asks for a checkpoint in due course. A log that has never held anything needs none. */
  markChanged(): void {
    if (this.#isChanged || this.#closing || (!this.#hasCheckpoint && this.#state.logEndOffset === 0)) return;
    this.#isChanged = true;
    this.#options.onChanged();
  }

  /** Starts a segment at the log end, and a checkpoint so that recovery need not scan the old one. */
  roll(): void {
    const state = this.#state;
    const segment = Segment.empty(state.context, state.logEndOffset);
    state.active.seal();
    state.addSegment(segment);
    this.flusher.addFile(segment);
    this.checkpointSoon();
  }

  checkpointSoon(): void {
    this.markChanged();
    if (this.#isCheckpointQueued) return;
    this.#isCheckpointQueued = true;
    // Not from inside the append that asks: the state is whole only between appends.
    queueMicrotask(() => {
      this.checkpoint().catch(ignoreLogFailure);
    });
  }

  /** Writes a checkpoint if anything has changed. */
  async checkpoint(): Promise<void> {
    if (this.#closing) return;
    await this.#exclusively(async () => {
      this.#isCheckpointQueued = false;
      if (this.#isChanged) await this.#checkpoint();
    });
  }

  /** Makes durable what recovery scanned or repaired. After kill -9 it may be in the page cache only. */
  finishRecovery(unsynced: readonly Segment[]): Promise<void> {
    for (const segment of unsynced) this.flusher.addFile(segment);
    return this.#exclusively(() => this.#checkpoint());
  }

  /**
   * Runs `change` under the mutex. Unless that returns undefined, it writes a checkpoint and then removes the
   * segments returned, which a crash thus leaves as files that no checkpoint lists.
   */
  commit(change: () => Segment[] | undefined): Promise<void> {
    return this.#exclusively(async () => {
      const dropped = change();
      if (!dropped) return;
      await this.#thenRemove(dropped, () => this.#checkpoint());
    });
  }

  /**
   * Runs `replace`, which swaps segments or their indexes, under the mutex if it `isWanted` by then, and returns whether it was. The checkpoint that each
   * roll asks for comes first, so the finished segments are synced and listed.
   */
  swap(
    isWanted: () => boolean,
    replace: (checkpoint: () => Promise<void>) => Promise<void>,
  ): Promise<boolean> {
    return this.#exclusively(async () => {
      if (!isWanted()) return false;
      await replace(() => this.#checkpoint());
      return true;
    });
  }

  /** Moves the log end. A crash leaves the old log until the intent is written, and the new one after. */
  truncate(plan: () => Truncation | Promise<Truncation>): Promise<void> {
    const state = this.#state;
    const { syncs } = this.#options;
    this.truncationCount++;
    const done = this.#exclusively(async () => {
      await this.flusher.flush();
      for (const segment of state.segments) await segment.lookupsDone();
      const dropped = (await plan())();
      for (const segment of dropped) segment.cut();
      this.flusher.onTruncated();
      await this.#thenRemove(dropped, async () => {
        await rewindProducers(state);
        await syncs.run(() => writeTruncationIntent(state));
      });
      await syncs.run(() => state.active.cutFile());
      this.flusher.addFile(state.active);
      await this.#checkpoint();
    }).finally(() => {
      if (this.truncating === truncating) this.truncating = undefined;
    });
    const truncating: Promise<unknown> = Promise.allSettled([done]);
    this.truncating = truncating;
    return done;
  }

  /** Waits for all work under way and closes the files. Only the first call counts. Never rejects. */
  close(keepsData: boolean): Promise<void> {
    return (this.#closing ??= this.#mutex.run(async () => {
      try {
        for (const segment of this.#state.segments) await segment.lookupsDone();
        if (keepsData && this.#isChanged && !this.failure) await this.#checkpoint();
      } catch (error) {
        this.fail(error);
      }
      this.flusher.stop();
      await this.flusher.settled();
      for (const segment of this.#state.segments) segment.close();
    }));
  }

  #exclusively<T>(task: () => Promise<T>): Promise<T> {
    return this.#mutex.run(async () => {
      if (this.failure) throw this.failure;
      try {
        return await task();
      } catch (error) {
        throw this.fail(error);
      }
    });
  }

  async #checkpoint(): Promise<void> {
    this.#isChanged = false;
    this.#hasCheckpoint = true;
    const write = prepareCheckpoint(this.#state);
    await this.flusher.flush();
    await this.#options.syncs.run(write);
  }

  /** The segments are closed even if `commit` fails, since the state no longer lists them. */
  async #thenRemove(segments: readonly Segment[], commit: () => Promise<void>): Promise<void> {
    try {
      await commit();
      for (const segment of segments) await segment.remove();
    } finally {
      for (const segment of segments) {
        await segment.lookupsDone();
        segment.close();
      }
    }
  }
}
