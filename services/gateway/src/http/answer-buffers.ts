import type { EventEmitter } from 'node:events';

/** Smaller buffers are cheap to make. Larger ones come in multiples of this, so that they fit again. */
const STEP_BYTES = 64 * 1024;
/** Bounds what an answer holds beyond the size that `Traffic` counts. */
const MAX_SPARE_SHARE = 0.25;

/**
 * Reuses the buffers of large answers. A fresh one costs a page fault for every 4 KiB, and every 64 MiB of
 * them a full garbage collection.
 */
export class AnswerBuffers {
  readonly #maxIdleBytes: number;
  /** The one that has been idle longest is first. */
  readonly #idle: Buffer[] = [];
  #idleBytes = 0;

  constructor(maxIdleBytes: number) {
    this.#maxIdleBytes = maxIdleBytes;
  }

  /**
   * At least `sizeBytes`, holding what an earlier answer left. It is lent again once the operating system has
   * the whole of `response`, and is left to the garbage collector if that never happens.
   */
  lend(response: Pick<EventEmitter, 'once'>, sizeBytes: number): Buffer {
    const roundedBytes = Math.ceil(sizeBytes / STEP_BYTES) * STEP_BYTES;
    const maxBytes = sizeBytes * (1 + MAX_SPARE_SHARE);
    if (roundedBytes > maxBytes || roundedBytes > this.#maxIdleBytes) return Buffer.allocUnsafe(sizeBytes);
    const index = this.#idle.findLastIndex(({ length }) => length >= sizeBytes && length <= maxBytes);
    const buffer = this.#remove(index) ?? Buffer.allocUnsafeSlow(roundedBytes);
    response.once('finish', () => {
      this.#idle.push(buffer);
      this.#idleBytes += buffer.length;
      while (this.#idleBytes > this.#maxIdleBytes) this.#remove(0);
    });
    return buffer;
  }

  #remove(index: number): Buffer | undefined {
    const buffer = index < 0 ? undefined : this.#idle.splice(index, 1)[0];
    this.#idleBytes -= buffer?.length ?? 0;
    return buffer;
  }
}
