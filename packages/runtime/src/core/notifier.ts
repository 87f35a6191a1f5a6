import type { Clock } from './clock.ts';

/** Lets tasks wait, with a deadline, for something that others announce: a condition variable. */
export class Notifier {
  readonly #clock: Clock;
  readonly #waiters = new Set<() => void>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notify(): void {
    for (const wake of this.#waiters) wake();
  }

  /** Resolves at the next `notify`, or after `timeoutMs`, which may be Infinity. */
  next(timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        timer?.cancel();
        this.#waiters.delete(wake);
        resolve();
      };
      const timer = timeoutMs === Infinity ? undefined : this.#clock.schedule(timeoutMs, wake);
      this.#waiters.add(wake);
    });
  }

  /** Resolves with true once `condition` holds, or with false after `timeoutMs`. */
  async until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    const deadlineMs = this.#clock.monotonicMs() + timeoutMs;
    while (!condition()) {
      const leftMs = deadlineMs - this.#clock.monotonicMs();
      if (leftMs <= 0) return false;
      await this.next(leftMs);
    }
    return true;
  }
}
