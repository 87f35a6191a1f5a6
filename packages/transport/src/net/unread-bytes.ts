import type { BufferRecycler } from '@highwater/runtime/core';

/** Bytes that a link had already read when it could take no more. They stay in one piece, however many frames they are. */
export class UnreadBytes {
  readonly #recycler: BufferRecycler;
  #buffer: Buffer | undefined;
  #start = 0;
  #end = 0;

  constructor(recycler: BufferRecycler) {
    this.#recycler = recycler;
  }

  get sizeBytes(): number {
    return this.#end - this.#start;
  }

  get heldBytes(): number {
    return this.#buffer?.length ?? 0;
  }

  /** Valid until the next call of another method. */
  peek(): Buffer | undefined {
    return this.#buffer?.subarray(this.#start, this.#end);
  }

  append(bytes: Buffer): void {
    let buffer = this.#buffer;
    if (buffer === undefined || this.#end + bytes.length > buffer.length) {
      buffer = this.#recycler.take(this.sizeBytes + bytes.length);
      const keptBytes = this.peek()?.copy(buffer) ?? 0;
      this.skip(keptBytes);
      this.#buffer = buffer;
      this.#end = keptBytes;
    }
    this.#end += bytes.copy(buffer, this.#end);
  }

  skip(sizeBytes: number): void {
    this.#start += sizeBytes;
    if (this.#start < this.#end || this.#buffer === undefined) return;
    this.#recycler.give(this.#buffer);
    this.#buffer = undefined;
    this.#start = this.#end = 0;
  }
}
