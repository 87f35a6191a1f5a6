/** A host may fail this many logins at once, and then one in each interval. */
interface Allowance {
  readonly burstCount: number;
  readonly intervalMs: number;
}

export interface LoginLimits {
  readonly forOneUser: Allowance;
  readonly forAllUsers: Allowance;
  /** Past this, the record that has been quiet for longest is dropped. */
  readonly maxRecords: number;
}

/**
 * Limits how fast a host can learn that passwords are wrong, in all and for each user name. Ask for the wait and
 * charge in one synchronous step, or parallel guesses all pass together.
 */
export class LoginThrottle {
  readonly #limits: LoginLimits;
  /** For each host, and each pair of host and user, when its failures stop counting. The least recent comes first. */
  readonly #clearAtMs = new Map<string, number>();

  constructor(limits: LoginLimits) {
    this.#limits = limits;
  }

  get recordCount(): number {
    return this.#clearAtMs.size;
  }

  /** How long a verdict, good or bad, must be held back. */
  waitMs(host: string, user: string, nowMs: number): number {
    const waitsMs = this.#recordsOf(host, user).map(
      ([key, { burstCount, intervalMs }]) =>
        (this.#clearAtMs.get(key) ?? -Infinity) - (burstCount - 1) * intervalMs - nowMs,
    );
    return Math.max(0, ...waitsMs);
  }

  charge(host: string, user: string, nowMs: number): void {
    for (const [key, { intervalMs }] of this.#recordsOf(host, user)) {
      const clearAtMs = Math.max(this.#clearAtMs.get(key) ?? nowMs, nowMs) + intervalMs;
      this.#clearAtMs.delete(key);
      this.#clearAtMs.set(key, clearAtMs);
    }
    for (const [key, clearAtMs] of this.#clearAtMs) {
      if (clearAtMs > nowMs && this.#clearAtMs.size <= this.#limits.maxRecords) break;
      this.#clearAtMs.delete(key);
    }
  }

  /** Undoes one charge, for a login that was charged before its verdict and then succeeded. */
  refund(host: string, user: string): void {
    for (const [key, { intervalMs }] of this.#recordsOf(host, user)) {
      const clearAtMs = this.#clearAtMs.get(key);
      if (clearAtMs !== undefined) this.#clearAtMs.set(key, clearAtMs - intervalMs);
    }
  }

  #recordsOf(host: string, user: string): [key: string, Allowance][] {
    return [
      [host, this.#limits.forAllUsers],
      [`${host} ${user}`, this.#limits.forOneUser],
    ];
  }
}
