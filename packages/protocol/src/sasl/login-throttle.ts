/** A host may fail this many logins at once, and then one in each interval. */
export const FOR_ONE_USER = { burstCount: 10, intervalMs: 1_000 };
export const FOR_ALL_USERS = { burstCount: 100, intervalMs: 50 };
/** Past this, the record that has been quiet for longest is dropped. */
const MAX_RECORDS = 50_000;

type Allowance = typeof FOR_ONE_USER;

/**
 * Limits how fast a host can learn that passwords are wrong. Only failures count, and a success forgives none.
 * Ask for the wait and record the failure in one synchronous step, or parallel guesses all pass together.
 */
export class LoginThrottle {
  /** When each host's, or host's and user's, failures will all have been paid off. Least recent first. */
  readonly #clearAtMs = new Map<string, number>();

  /** How long a verdict, good or bad, must be held back. */
  waitMs(host: string, user: string, nowMs: number): number {
    const waitFor = (key: string, { burstCount, intervalMs }: Allowance): number =>
      (this.#clearAtMs.get(key) ?? -Infinity) - (burstCount - 1) * intervalMs - nowMs;
    return Math.max(0, waitFor(host, FOR_ALL_USERS), waitFor(`${host} ${user}`, FOR_ONE_USER));
  }

  recordFailure(host: string, user: string, nowMs: number): void {
    this.#charge(host, FOR_ALL_USERS, nowMs);
    this.#charge(`${host} ${user}`, FOR_ONE_USER, nowMs);
    for (const [key, clearAtMs] of this.#clearAtMs) {
      if (clearAtMs > nowMs && this.#clearAtMs.size <= MAX_RECORDS) break;
      this.#clearAtMs.delete(key);
    }
  }

  #charge(key: string, { intervalMs }: Allowance, nowMs: number): void {
    const clearAtMs = Math.max(this.#clearAtMs.get(key) ?? nowMs, nowMs) + intervalMs;
    this.#clearAtMs.delete(key);
    this.#clearAtMs.set(key, clearAtMs);
  }
}
