import { BufferRecycler } from '@highwater/runtime/core';

/**
 * A buffer from a `BufferPool`. Whatever may still read it holds a reference: its batch, a running compression, and each
 * request that a socket may not have finished writing. It returns to the pool with the last of them.
 */
export class PooledBuffer {
  readonly buffer: Buffer;
  readonly #giveBack: (buffer: Buffer) => void;
  #references = 1;

  constructor(buffer: Buffer, giveBack: (buffer: Buffer) => void) {
    this.buffer = buffer;
    this.#giveBack = giveBack;
  }

  retain(): this {
    if (this.#references === 0) throw new Error('A buffer was used after it went back to the pool');
    this.#references++;
    return this;
  }

  release(): void {
    if (this.#references === 0) throw new Error('A buffer went back to the pool twice');
    if (--this.#references === 0) this.#giveBack(this.buffer);
  }
}

/** Bounds the memory of all batches. Buffers are made on demand, and those of the standard size are reused. */
export class BufferPool {
  readonly capacityBytes: number;
  readonly #standardBytes: number;
  readonly #onRelease: () => void;
  readonly #idle: BufferRecycler;
  readonly #source: BufferPool | undefined;
  #lentBytes = 0;
  #isStarved = false;

  /** With a `source`, it borrows each buffer from that pool and keeps none. */
  constructor(capacityBytes: number, standardBytes: number, onRelease: () => void, source?: BufferPool) {
    this.#source = source;
    this.#idle = new BufferRecycler(capacityBytes);
    this.capacityBytes = capacityBytes;
    this.#standardBytes = standardBytes;
    this.#onRelease = onRelease;
  }

  get lentBytes(): number {
    return this.#lentBytes;
  }

  /** Whether the source had no room at the last attempt. */
  get isStarved(): boolean {
    return this.#isStarved;
  }

  /** Undefined if the pool has no room. The buffer holds old bytes. */
  tryAllocate(minBytes: number): PooledBuffer | undefined {
    const sizeBytes = Math.max(minBytes, this.#standardBytes);
    if (this.#lentBytes + sizeBytes > this.capacityBytes) return undefined;
    if (this.#source !== undefined) return this.#tryBorrow(this.#source, sizeBytes);
    this.#lentBytes += sizeBytes;
    const buffer = this.#idle.takeExact(sizeBytes);
    // Idle buffers count against the capacity too.
    this.#idle.trim(this.capacityBytes - this.#lentBytes);
    return new PooledBuffer(buffer, this.#giveBack);
  }

  #tryBorrow(source: BufferPool, sizeBytes: number): PooledBuffer | undefined {
    const borrowed = source.tryAllocate(sizeBytes);
    this.#isStarved = borrowed === undefined;
    if (borrowed === undefined) return undefined;
    this.#lentBytes += borrowed.buffer.length;
    return new PooledBuffer(borrowed.buffer, ({ length }) => {
      this.#lentBytes -= length;
      borrowed.release();
      this.#onRelease();
    });
  }

  readonly #giveBack = (buffer: Buffer): void => {
    this.#lentBytes -= buffer.length;
    if (buffer.length === this.#standardBytes) this.#idle.give(buffer);
    this.#onRelease();
  };
}

/** Counts the batches and buffers of the producers that share it, and may bound their memory together. */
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
