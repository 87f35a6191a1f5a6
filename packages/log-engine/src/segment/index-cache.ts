import { LRUCache } from 'lru-cache';

interface CachedIndex {
  readonly heldBytes: number;
  unload(): void;
}

/** Bounds the memory of a store's indexes by unloading the least recently used. The newest always stays. */
export class IndexCache {
  /** The bytes that each index held when it was last used. */
  readonly #sizes: LRUCache<CachedIndex, number>;

  constructor(maxBytes: number) {
    const maxSize = Math.max(1, maxBytes);
    this.#sizes = new LRUCache({
      maxSize,
      // The cache takes only sizes from 1 to its bound, and an index that it left out would never be unloaded.
      sizeCalculation: (heldBytes) => Math.min(Math.max(1, heldBytes), maxSize),
      dispose: (_, index, reason) => {
        if (reason === 'evict') index.unload();
      },
    });
  }

  get sizeBytes(): number {
    return [...this.#sizes.values()].reduce((sum, heldBytes) => sum + heldBytes, 0);
  }

  touch(index: CachedIndex): void {
    this.#sizes.set(index, index.heldBytes);
  }

  forget(index: CachedIndex): void {
    this.#sizes.delete(index);
  }
}
