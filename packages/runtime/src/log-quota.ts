/** Bounds the log lines about something that a client can cause, so that a flood cannot fill the disk. */
export class LogQuota {
  readonly #maxLines: number;
  readonly #periodMs: number;
  readonly #onSpent: ((forMs: number) => void) | undefined;
  readonly #keys = new Set<string>();
  #lineCount = 0;
  #periodEndMs = -Infinity;

  /** `onSpent` is told of the first line in a period that is over the bound, with the time that the period has left. */
  constructor(maxLines: number, periodMs: number, onSpent?: (forMs: number) => void) {
    this.#maxLines = maxLines;
    this.#periodMs = periodMs;
    this.#onSpent = onSpent;
  }

  /** Counts a line, and returns whether to write it. Of the lines with one `key`, only a period's first counts. */
  take(monotonicMs: number, key?: string): boolean {
    if (monotonicMs >= this.#periodEndMs) {
      this.#periodEndMs = monotonicMs + this.#periodMs;
      this.#lineCount = 0;
      this.#keys.clear();
    }
    if (key !== undefined && this.#keys.has(key)) return false;
    if (++this.#lineCount > this.#maxLines) {
      if (this.#lineCount === this.#maxLines + 1)
        this.#onSpent?.(Math.round(this.#periodEndMs - monotonicMs));
      return false;
    }
    if (key !== undefined) this.#keys.add(key);
    return true;
  }
}
