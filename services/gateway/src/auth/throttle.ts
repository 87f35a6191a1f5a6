import { FAILURES_FOR_ALL_USERS, FAILURES_FOR_ONE_USER, MAX_FAILURE_RECORDS } from './limits.ts';

/** The longest that a throttled client has to wait for another attempt. */
export const THROTTLE_SECONDS = FAILURES_FOR_ONE_USER.intervalMs / 1000;

type Allowance = typeof FAILURES_FOR_ONE_USER;

/**
 * Counts the logins of each address, in all and for each user name. An attempt is charged as it begins, or
 * parallel guesses would all pass together, and only its own success takes it back.
 */
export class Throttle {
  /** When each record's attempts will all have been paid off. The one that was charged longest ago is first. */
  readonly #clearAtMs = new Map<string, number>();

  get recordCount(): number {
    return this.#clearAtMs.size;
  }

  isThrottled(address: string, user: string, nowMs: number): boolean {
    return recordsOf(address, user).some(
      ([key, { burstCount, intervalMs }]) =>
        (this.#clearAtMs.get(key) ?? nowMs) - nowMs > (burstCount - 1) * intervalMs,
    );
  }

  charge(address: string, user: string, nowMs: number): void {
    for (const [key, { intervalMs }] of recordsOf(address, user)) {
      const clearAtMs = Math.max(this.#clearAtMs.get(key) ?? nowMs, nowMs) + intervalMs;
      this.#clearAtMs.delete(key);
      this.#clearAtMs.set(key, clearAtMs);
    }
    for (const [key, clearAtMs] of this.#clearAtMs) {
      if (clearAtMs > nowMs && this.#clearAtMs.size <= MAX_FAILURE_RECORDS) break;
      this.#clearAtMs.delete(key);
    }
  }

  refund(address: string, user: string): void {
    for (const [key, { intervalMs }] of recordsOf(address, user)) {
      const clearAtMs = this.#clearAtMs.get(key);
      if (clearAtMs !== undefined) this.#clearAtMs.set(key, clearAtMs - intervalMs);
    }
  }
}

function recordsOf(address: string, user: string): [key: string, Allowance][] {
  return [
    [address, FAILURES_FOR_ALL_USERS],
    [`${address} ${user}`, FAILURES_FOR_ONE_USER],
  ];
}
