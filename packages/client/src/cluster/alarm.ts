import type { Clock, Timer } from '@highwater/runtime/core';

/** One timer for many deadlines: it rings at the earliest time that it was set for since it last rang. */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #timer: Timer | undefined;
  #atMs = Infinity;

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock;
    this.#ring = ring;
  }

  /** `atMs` is monotonic time. */
  setFor(atMs: number): void {
    if (atMs >= this.#atMs) return;
    this.#timer?.cancel();
    this.#atMs = atMs;
    this.#timer = this.#clock.schedule(Math.max(atMs - this.#clock.monotonicMs(), 0), () => {
      this.#atMs = Infinity;
      this.#ring();
    });
  }

  /** Rings once the current turn of the event loop is over. */
  setSoon(): void {
    this.setFor(-Infinity);
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#atMs = Infinity;
  }
}
