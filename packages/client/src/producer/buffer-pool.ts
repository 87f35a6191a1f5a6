/**
 * A buffer on loan. Whatever may still read it holds a reference: its batch, a running compression, and each
 * request that a socket may not have finished writing. It returns to the pool with the last of them.
 */
export class Lease {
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
  readonly #capacityBytes: number;
  readonly #standardBytes: number;
  readonly #onRelease: () => void;
  readonly #free: Buffer[] = [];
  readonly #source: BufferPool | undefined;
  #lentBytes = 0;
  #isStarved = false;

  /** With a `source`, it borrows each buffer from that pool and keeps none. */
  constructor(capacityBytes: number, standardBytes: number, onRelease: () => void, source?: BufferPool) {
    this.#source = source;
    this.#capacityBytes = capacityBytes;
    this.#standardBytes = standardBytes;
    this.#onRelease = onRelease;
  }

  get capacityBytes(): number {
    return this.#capacityBytes;
  }

  get lentBytes(): number {
    return this.#lentBytes;
  }

  /** Whether the source had no room at the last attempt. */
  get isStarved(): boolean {
    return this.#isStarved;
  }

  /** Undefined if the pool has no room. The buffer holds old bytes. */
  tryLease(minBytes: number): Lease | undefined {
    const sizeBytes = Math.max(minBytes, this.#standardBytes);
    if (this.#lentBytes + sizeBytes > this.#capacityBytes) return undefined;
    if (this.#source !== undefined) return this.#tryBorrow(this.#source, sizeBytes);
    this.#lentBytes += sizeBytes;
    const reused = sizeBytes === this.#standardBytes ? this.#free.pop() : undefined;
    const roomForFree = Math.floor((this.#capacityBytes - this.#lentBytes) / this.#standardBytes);
    if (this.#free.length > roomForFree) this.#free.length = roomForFree;
    return new Lease(reused ?? Buffer.allocUnsafeSlow(sizeBytes), this.#giveBack);
  }

  #tryBorrow(source: BufferPool, sizeBytes: number): Lease | undefined {
    const borrowed = source.tryLease(sizeBytes);
    this.#isStarved = borrowed === undefined;
    if (borrowed === undefined) return undefined;
    this.#lentBytes += borrowed.buffer.length;
    return new Lease(borrowed.buffer, ({ length }) => {
      this.#lentBytes -= length;
      borrowed.release();
      this.#onRelease();
    });
  }

  readonly #giveBack = (buffer: Buffer): void => {
    this.#lentBytes -= buffer.length;
    if (buffer.length === this.#standardBytes) this.#free.push(buffer);
    this.#onRelease();
  };
}
