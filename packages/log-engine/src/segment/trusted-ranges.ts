/**
 * How long bytes that this process wrote or checked are taken to be what they were. A page can leave the page cache
 * and come back from the disk unseen, as when a backup reads the file, so only time bounds that risk.
 */
export const TRUST_MS = 30_000;
const MAX_RANGES = 16;

interface Range {
  readonly start: number;
  end: number;
  readonly sinceMs: number;
}

/** The positions in a segment that may be sent without being checked again. Forgetting one only costs a check. */
export class TrustedRanges {
  /** Oldest first. They may overlap. */
  #ranges: Range[] = [];

  add(start: number, end: number, monotonicMs: number): void {
    for (const range of this.#ranges) {
      // A range that grows keeps its age, so only a young one does.
      if (range.start > start || range.end < start || monotonicMs - range.sinceMs >= TRUST_MS / 3) continue;
      range.end = Math.max(range.end, end);
      return;
    }
    this.#ranges = this.#ranges
      .filter(({ sinceMs }) => monotonicMs - sinceMs < TRUST_MS)
      .slice(1 - MAX_RANGES);
    this.#ranges.push({ start, end, sinceMs: monotonicMs });
  }

  covers(start: number, end: number, monotonicMs: number): boolean {
    for (let position = start; position < end;) {
      const from = position;
      for (const range of this.#ranges) {
        if (range.start <= position && monotonicMs - range.sinceMs < TRUST_MS)
          position = Math.max(position, range.end);
      }
      if (position === from) return false;
    }
    return true;
  }

  forget(start = 0, end = Infinity): void {
    if (start >= end || !this.#ranges.some((range) => range.end > start)) return;
    this.#ranges = this.#ranges
      .flatMap((range) => [
        { ...range, end: Math.min(range.end, start) },
        { ...range, start: Math.max(range.start, end) },
      ])
      .filter((range) => range.start < range.end)
      .slice(-MAX_RANGES);
  }
}
