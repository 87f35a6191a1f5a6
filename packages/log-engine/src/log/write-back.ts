import { type Clock, Notifier, repeat, type Timer } from '@highwater/runtime/core';
import { ignoreLogFailure } from '../errors.ts';

const MAX_BACKGROUND_FLUSHES = 2;
/** A producer may wait for its leader's disk and then for its followers', so this is half of its wait. */
export const MAX_WAIT_MS = 400;
/** The bound until the disk has shown its speed. */
export const FIRST_BOUND_BYTES = 32 * 2 ** 20;
/** Syncs of less would spend their time on the disk's latency, and so never show that it is faster. */
export const MIN_BOUND_BYTES = 4 * 2 ** 20;
/** The share that writers may add to a backlog after each `MAX_WAIT_MS`, so that small ones get past it. */
const LET_THROUGH_SHARE = 1 / 128;

export interface Flushable {
  readonly unflushedBytes: number;
  flush(): Promise<void>;
}

/**
 * Bounds a store's unflushed bytes. From a quarter of the bound it flushes the dirtiest logs, and at the bound
 * writers wait for a flush to end.
 *
 * `maxBytes` keeps them under the point at which the kernel would put a write to sleep, and the event loop with
 * it. Below that, the bound is what the disk was last seen to sync in `MAX_WAIT_MS`, which keeps the wait short.
 * A disk can turn slow with a large backlog, so only at `maxBytes` does anyone wait for longer.
 */
export class WriteBack {
  readonly #maxBytes: number;
  readonly #clock: Clock;
  readonly #dirty = new Set<Flushable>();
  readonly #flushing = new Set<Flushable>();
  boundBytes: number;
  /** The bound, or more since writers were last let through. */
  #limitBytes: number;
  unflushedBytes = 0;
  #flushedBytes = 0;
  readonly #writable: Notifier;
  /** Runs while writers wait. */
  #timer: Timer | undefined;

  constructor(maxBytes: number, clock: Clock) {
    this.#maxBytes = maxBytes;
    this.#clock = clock;
    this.#writable = new Notifier(clock);
    this.#limitBytes = this.boundBytes = Math.min(maxBytes, FIRST_BOUND_BYTES);
  }

  get isWritable(): boolean {
    return this.unflushedBytes < this.#limitBytes;
  }

  whenWritable(): Promise<void> {
    if (this.isWritable) return Promise.resolve();
    this.#timer ??= repeat(this.#clock, MAX_WAIT_MS, () => {
      this.#limitBytes = Math.min(this.unflushedBytes * (1 + LET_THROUGH_SHARE), this.#maxBytes);
      this.#wakeIfWritable();
    });
    return this.#writable.next(Infinity);
  }

  /** `log.unflushedBytes` must include the change already, here and in `subtract`. */
  add(log: Flushable, sizeBytes: number): void {
    this.unflushedBytes += sizeBytes;
    this.#dirty.add(log);
    this.#startFlushes();
  }

  subtract(log: Flushable, sizeBytes: number): void {
    this.unflushedBytes -= sizeBytes;
    if (log.unflushedBytes === 0) this.#dirty.delete(log);
    this.#limitBytes = this.boundBytes;
    this.#wakeIfWritable();
  }

  /** Call it when a sync of `sizeBytes` starts. Call the function that it returns when the sync has succeeded, before `subtract`. */
  timeSync(sizeBytes: number): () => void {
    const startedAtMs = this.#clock.monotonicMs();
    const flushedBefore = this.#flushedBytes;
    const wasBusy = this.unflushedBytes >= this.boundBytes / 4;
    return () => {
      this.#flushedBytes += sizeBytes;
      const durationMs = Math.max(1, this.#clock.monotonicMs() - startedAtMs);
      // Syncs that ended meanwhile had their share of the disk.
      const shownBytes = ((this.#flushedBytes - flushedBefore) * MAX_WAIT_MS) / durationMs;
      // A small sync is slow for its size on any disk, so only a long one with a backlog lowers the bound.
      // A disk's cache can make a small one look fast, so the bound no more than doubles at a time.
      const isSlow = wasBusy && durationMs > MAX_WAIT_MS;
      const raised = Math.max(this.boundBytes, Math.min(shownBytes, wasBusy ? 2 * this.boundBytes : 0));
      const boundBytes = Math.max(isSlow ? Math.min(shownBytes, raised) : raised, MIN_BOUND_BYTES);
      this.boundBytes = Math.min(Math.floor(boundBytes), this.#maxBytes);
    };
  }

  #wakeIfWritable(): void {
    if (!this.#timer || !this.isWritable) return;
    this.#timer.cancel();
    this.#timer = undefined;
    this.#writable.notify();
  }

  #startFlushes(): void {
    while (this.unflushedBytes >= this.boundBytes / 4 && this.#flushing.size < MAX_BACKGROUND_FLUSHES) {
      const log = this.#dirtiest();
      if (!log) return;
      this.#flushing.add(log);
      log
        .flush()
        .finally(() => {
          this.#flushing.delete(log);
          this.#startFlushes();
        })
        .catch(ignoreLogFailure);
    }
  }

  #dirtiest(): Flushable | undefined {
    let dirtiest: Flushable | undefined;
    for (const log of this.#dirty) {
      if (log.unflushedBytes > (dirtiest?.unflushedBytes ?? 0) && !this.#flushing.has(log)) dirtiest = log;
    }
    return dirtiest;
  }
}
