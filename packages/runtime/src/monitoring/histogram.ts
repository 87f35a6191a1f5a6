/** The default buckets, which span durations from a write to the page cache to a long poll. */
const DURATION_BOUNDS_SECONDS: readonly number[] = [
  0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30,
];

/** Counts observations by size, without allocating. prom-client's own hashes its labels for each one. */
export class Histogram {
  readonly #upperBounds: Float64Array;
  readonly #counts: Float64Array;
  sum = 0;
  count = 0;

  /** The bounds are inclusive, and must rise. */
  constructor(upperBounds: readonly number[] = DURATION_BOUNDS_SECONDS) {
    this.#upperBounds = Float64Array.of(...upperBounds, Infinity);
    this.#counts = new Float64Array(this.#upperBounds.length);
  }

  observe(value: number): void {
    let index = 0;
    while (value > (this.#upperBounds[index] ?? Infinity)) index++;
    this.#counts[index] = (this.#counts[index] ?? 0) + 1;
    this.sum += value;
    this.count++;
  }

  /** Each bucket includes those before it, and the last has no bound. */
  buckets(): { upperBound: number; count: number }[] {
    let count = 0;
    return Array.from(this.#upperBounds, (upperBound, index) => {
      count += this.#counts[index] ?? 0;
      return { upperBound, count };
    });
  }
}
