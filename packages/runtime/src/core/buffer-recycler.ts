const MIN_CLASS_LOG2 = 12;
const MAX_CLASS_LOG2 = 24;
/** The garbage collector keeps up with buffers up to this size. */
const MAX_COLLECTED_BYTES = 2 * 1024 * 1024;

/** The size of the buffer that `take` gives for `sizeBytes`: a power of two, from 4 KiB to 16 MiB. */
export function recycledSize(sizeBytes: number): number {
  if (sizeBytes > 2 ** MAX_CLASS_LOG2) return sizeBytes;
  return 2 ** Math.max(MIN_CLASS_LOG2, 32 - Math.clz32(Math.max(sizeBytes, 1) - 1));
}

/**
 * Reuses I/O buffers. A fresh large buffer costs a page fault for every 4 KiB and pushes the garbage collector;
 * a reused one costs neither. A buffer that is taken holds whatever its last user left.
 */
export class BufferRecycler {
  readonly #maxIdleBytes: number;
  readonly #idleBySize = new Map<number, Buffer[]>();
  readonly #discard: ((buffer: Buffer) => void) | undefined;
  #idleBytes = 0;

  /** `discard` frees a large buffer that is not kept. */
  constructor(maxIdleBytes: number, discard?: (buffer: Buffer) => void) {
    this.#discard = discard;
    this.#maxIdleBytes = maxIdleBytes;
  }

  /** A buffer of at least `sizeBytes`. */
  take(sizeBytes: number): Buffer {
    return this.takeExact(recycledSize(sizeBytes));
  }

  /** A buffer of exactly `sizeBytes`, for callers that keep to a few sizes of their own. */
  takeExact(sizeBytes: number): Buffer {
    const idle = this.#idleBySize.get(sizeBytes)?.pop();
    if (idle === undefined) return Buffer.allocUnsafeSlow(sizeBytes);
    this.#idleBytes -= sizeBytes;
    return idle;
  }

  /** Takes a buffer back. At the bound, other sizes are dropped first, so that one that is no longer used cannot fill it. */
  give(buffer: Buffer): void {
    const sizeBytes = buffer.length;
    if (sizeBytes > this.#maxIdleBytes) return this.#drop(buffer);
    const idle = this.#idleBySize.get(sizeBytes) ?? [];
    idle.push(buffer);
    this.#idleBytes += sizeBytes;
    // Setting the key again moves it to the end of the map, where `trim` comes last.
    if (this.#idleBytes > this.#maxIdleBytes) this.#idleBySize.delete(sizeBytes);
    this.#idleBySize.set(sizeBytes, idle);
    this.trim(this.#maxIdleBytes);
  }

  /** Drops idle buffers until they take no more than `maxIdleBytes`. */
  trim(maxIdleBytes: number): void {
    if (this.#idleBytes <= maxIdleBytes) return;
    for (const [sizeBytes, idle] of this.#idleBySize) {
      for (const buffer of idle.splice(0, Math.ceil((this.#idleBytes - maxIdleBytes) / sizeBytes))) {
        this.#idleBytes -= sizeBytes;
        this.#drop(buffer);
      }
    }
  }

  #drop(buffer: Buffer): void {
    if (buffer.length > MAX_COLLECTED_BYTES) this.#discard?.(buffer);
  }
}
