/** A value's place in a `RecencyList`. Its holder keeps it for as long as the value lives. */
export class Link<T> {
  readonly value: T | undefined;
  /** A link that is in no list points at itself. */
  older: Link<T> = this;
  newer: Link<T> = this;

  constructor(value: T | undefined) {
    this.value = value;
  }
}

/**
 * Values from the least to the most recently used. A `Set` cannot do this job: V8 leaves a hole for each
 * deletion, so putting one value back again and again takes time in proportion to the size of the set.
 */
export class RecencyList<T> {
  /** Closes the ring, between the newest and the oldest. */
  readonly #ends = new Link<T>(undefined);

  get oldest(): T | undefined {
    return this.#ends.newer.value;
  }

  makeNewest(link: Link<T>): void {
    this.remove(link);
    link.older = this.#ends.older;
    link.newer = this.#ends;
    link.older.newer = this.#ends.older = link;
  }

  /** Does nothing to a link that is not listed. */
  remove(link: Link<T>): void {
    link.older.newer = link.newer;
    link.newer.older = link.older;
    link.older = link.newer = link;
  }
}
