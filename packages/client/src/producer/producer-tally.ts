import { BufferPool } from './buffer-pool.ts';

/** What the producers of one `Cluster`, or of several, are doing and may hold together. */
export class ProducerTally {
  /** Called for each batch that is handed to a connection, and again for each retry. */
  onBatch: ((sizeBytes: number, recordCount: number) => void) | undefined;
  /** Each with the callback that tells its producer of room. */
  readonly #pools = new Map<BufferPool, () => void>();
  readonly #common: BufferPool | undefined;

  /** With `common`, all pools draw on one of that size, which also keeps the spare buffers of all. */
  constructor(common?: { readonly capacityBytes: number; readonly batchBytes: number }) {
    this.#common =
      common && new BufferPool(common.capacityBytes, common.batchBytes, () => this.#tellStarved());
  }

  get poolUsedBytes(): number {
    return [...this.#pools.keys()].reduce((sum, pool) => sum + pool.lentBytes, 0);
  }

  get poolSizeBytes(): number {
    const sumBytes = [...this.#pools.keys()].reduce((sum, pool) => sum + pool.capacityBytes, 0);
    return Math.min(sumBytes, this.#common?.capacityBytes ?? Infinity);
  }

  openPool(capacityBytes: number, batchBytes: number, onRoom: () => void): BufferPool {
    const pool = new BufferPool(capacityBytes, batchBytes, onRoom, this.#common);
    this.#pools.set(pool, onRoom);
    return pool;
  }

  closePool(pool: BufferPool): void {
    this.#pools.delete(pool);
  }

  #tellStarved(): void {
    for (const [pool, onRoom] of this.#pools) if (pool.isStarved) onRoom();
  }
}
