import type { Clock, Timer } from '@highwater/runtime/core';
import { type KafkaError, timedOut } from '../errors.ts';

/** One timer for many deadlines: it fires at the earliest time that it was set for since it last fired. */
export class DeadlineTimer {
  readonly #clock: Clock;
  readonly #callback: () => void;
  #timer: Timer | undefined;
  #atMs = Infinity;

  constructor(clock: Clock, callback: () => void) {
    this.#clock = clock;
    this.#callback = callback;
  }

  /** `atMs` is monotonic time. */
  setFor(atMs: number): void {
    if (atMs >= this.#atMs) return;
    this.#timer?.cancel();
    this.#atMs = atMs;
    this.#timer = this.#clock.schedule(Math.max(atMs - this.#clock.monotonicMs(), 0), () => {
      this.#atMs = Infinity;
      this.#callback();
    });
  }

  /** Fires once the current turn of the event loop is over. */
  setSoon(): void {
    this.setFor(-Infinity);
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#atMs = Infinity;
  }
}

/** Stops waiting for `asking` after the time. It is not cancelled, and must end by a bound of its own. */
export function inTime<T>(clock: Clock, action: string, timeoutMs: number, asking: Promise<T>): Promise<T> {
  return new Promise((resolve, reject: (error: KafkaError) => void) => {
    const timer = clock.schedule(timeoutMs, () => reject(timedOut(action, timeoutMs)));
    asking.finally(() => timer.cancel()).then(resolve, reject);
  });
}

/** Starts a deadline, and returns a function that tells the whole milliseconds left of it: never fewer than 1. */
export function countdown(clock: Clock, timeoutMs: number): () => number {
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  return () => Math.max(Math.ceil(deadlineMs - clock.monotonicMs()), 1);
}
