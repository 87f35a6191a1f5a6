const MIN_CLASS_LOG2 = 12;
const MAX_CLASS_LOG2 = 24;
/** The garbage collector keeps up with buffers up to this size. */
const MAX_COLLECTED_BYTES = 2 * 1024 * 1024;

/** The size of the buffer that `take` gives for `sizeBytes`. */
export function recycledSize(sizeBytes: number): number {
  if (sizeBytes > 2 ** MAX_CLASS_LOG2) return sizeBytes;
  return 2 ** Math.max(MIN_CLASS_LOG2, 32 - Math.clz32(Math.max(sizeBytes, 1) - 1));
}

/**
 * Reuses I/O buffers, in power-of-two sizes from 4 KiB to 16 MiB. A fresh large buffer costs a page fault
 * for every 4 KiB and pushes the garbage collector; a reused one costs neither.
 */
export class BufferRecycler {
  readonly #maxIdleBytes: number;
  readonly #idleByClass = new Map<number, Buffer[]>();
  readonly #discard: ((buffer: Buffer) => void) | undefined;
  #idleBytes = 0;

  /** `discard` frees a large buffer that the pool does not keep. */
  constructor(maxIdleBytes: number, discard?: (buffer: Buffer) => void) {
    this.#discard = discard;
    this.#maxIdleBytes = maxIdleBytes;
  }

  /** A buffer of at least `sizeBytes`, holding whatever its last user left. */
  take(sizeBytes: number): Buffer {
    const classBytes = recycledSize(sizeBytes);
    const idle = this.#idleByClass.get(classBytes)?.pop();
    if (idle === undefined) return Buffer.allocUnsafeSlow(classBytes);
    this.#idleBytes -= classBytes;
    return idle;
  }

  /** Takes back a buffer that `take` returned. Past the idle bound it is freed. */
  give(buffer: Buffer): void {
    if (buffer.length > 2 ** MAX_CLASS_LOG2 || this.#idleBytes + buffer.length > this.#maxIdleBytes) {
      if (buffer.length > MAX_COLLECTED_BYTES) this.#discard?.(buffer);
      return;
    }
    this.#idleBytes += buffer.length;
    const idle = this.#idleByClass.get(buffer.length);
    if (idle === undefined) this.#idleByClass.set(buffer.length, [buffer]);
    else idle.push(buffer);
  }
}
