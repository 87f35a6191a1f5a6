export const TICK_MS = 250;

/**
 * The time for which the gateway has been attending to its sockets. It stands still while a timer is overdue, as
 * during the parsing of a large body, since no client can send or take a byte then.
 */
export class AttentiveClock {
  readonly #monotonicMs: () => number;
  readonly #timer: NodeJS.Timeout;
  #dueMs: number;
  #missedMs = 0;

  constructor(monotonicMs = (): number => performance.now()) {
    this.#monotonicMs = monotonicMs;
    this.#dueMs = monotonicMs() + TICK_MS;
    this.#timer = setInterval(() => this.#tick(), TICK_MS).unref();
  }

  readonly nowMs = (): number => Math.min(this.#monotonicMs(), this.#dueMs) - this.#missedMs;

  close(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    const monotonicMs = this.#monotonicMs();
    this.#missedMs += Math.max(0, monotonicMs - this.#dueMs);
    this.#dueMs = monotonicMs + TICK_MS;
  }
}
