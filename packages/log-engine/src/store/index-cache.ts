import { Link, RecencyList } from './recency-list.ts';

export interface CachedIndex {
  readonly heldBytes: number;
  /** Drops the entries that can be read back from the disk. */
  unload(): void;
}

/** Bounds the memory of a store's indexes by unloading the least recently used. The newest always stays. */
export class IndexCache {
  readonly #maxBytes: number;
  readonly #entries = new Map<CachedIndex, { readonly link: Link<CachedIndex>; sizeBytes: number }>();
  readonly #recency = new RecencyList<CachedIndex>();
  #sizeBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  touch(index: CachedIndex): void {
    const entry = this.#entries.get(index) ?? { link: new Link(index), sizeBytes: 0 };
    this.#entries.set(index, entry);
    this.#recency.makeNewest(entry.link);
    this.#sizeBytes += index.heldBytes - entry.sizeBytes;
    entry.sizeBytes = index.heldBytes;
    while (this.#sizeBytes > this.#maxBytes) {
      const { oldest } = this.#recency;
      if (oldest === undefined || oldest === index) return;
      this.forget(oldest);
      oldest.unload();
    }
  }

  forget(index: CachedIndex): void {
    const entry = this.#entries.get(index);
    if (!entry) return;
    this.#entries.delete(index);
    this.#recency.remove(entry.link);
    this.#sizeBytes -= entry.sizeBytes;
  }
}
