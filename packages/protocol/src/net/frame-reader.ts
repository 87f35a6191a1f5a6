import type { BufferPool } from './buffer-pool.ts';
import type { LinkOptions } from './network.ts';

const PREFIX_BYTES = 4;

/** Below this, reading the rest of a frame on its own costs more in system calls than copying it. */
const MIN_DIRECT_READ_BYTES = 32 * 1024;

/** A larger frame gets its buffer only once it has filled a trial one, so four bytes cannot claim 100 MiB. */
const MAX_TRUSTED_BYTES = 2 * 1024 * 1024;
const TRIAL_BYTES = 128 * 1024;

export class FrameSizeError extends Error {
  readonly code = 'FRAME_SIZE';
  /** The size is really the start of the alert with which a TLS server answers a plain client. */
  readonly isTlsAlert: boolean;

  constructor(sizeBytes: number, maxFrameBytes: number) {
    super(
      `the peer announced a frame of ${sizeBytes} bytes, outside the limit of ${maxFrameBytes}; ` +
        'it may be speaking TLS or HTTP to a plain Kafka port',
    );
    this.isTlsAlert = sizeBytes >>> 16 === 0x1503;
  }
}

interface PartialFrame {
  buffer: Buffer;
  /** How much of `buffer` is to be filled: the frame's size, or the trial's. */
  wantedBytes: number;
  readonly sizeBytes: number;
  filledBytes: number;
}

/**
 * Cuts a byte stream into length-prefixed frames. A frame that arrives whole is lent in place; one that
 * spans reads is assembled in a buffer of its own, which the socket can fill directly.
 */
export class FrameReader {
  readonly #options: LinkOptions;
  readonly #pool: BufferPool;
  readonly #onFrame: (frame: Buffer) => void;
  #maxFrameBytes: number;
  #prefix = 0;
  #prefixBytes = 0;
  #partial: PartialFrame | undefined;

  constructor(options: LinkOptions, pool: BufferPool, onFrame: (frame: Buffer) => void) {
    this.#options = options;
    this.#maxFrameBytes = options.maxFrameBytes;
    this.#pool = pool;
    this.#onFrame = onFrame;
  }

  limitFrames(maxFrameBytes: number): void {
    this.#maxFrameBytes = Math.min(maxFrameBytes, this.#options.maxFrameBytes);
  }

  /** Takes the next bytes of the stream, and keeps no reference to them. Throws `FrameSizeError`. */
  consume(chunk: Buffer, endPosition: number = chunk.length): void {
    let position = 0;
    while (position < endPosition) {
      const partial = this.#partial;
      if (partial !== undefined) {
        const takenBytes = Math.min(partial.wantedBytes - partial.filledBytes, endPosition - position);
        chunk.copy(partial.buffer, partial.filledBytes, position, position + takenBytes);
        position += takenBytes;
        this.commit(takenBytes);
        continue;
      }
      while (this.#prefixBytes < PREFIX_BYTES && position < endPosition) {
        this.#prefix = (this.#prefix << 8) | chunk.readUInt8(position++);
        this.#prefixBytes++;
      }
      if (this.#prefixBytes === PREFIX_BYTES) position = this.#beginFrame(chunk, position, endPosition);
    }
  }

  /** The unfilled rest of a large frame. Read into it and call `commit`, in place of `consume`. */
  directTarget(): Buffer | undefined {
    const partial = this.#partial;
    if (partial === undefined || partial.wantedBytes - partial.filledBytes < MIN_DIRECT_READ_BYTES)
      return undefined;
    return partial.buffer.subarray(partial.filledBytes, partial.wantedBytes);
  }

  /** Counts bytes that were written into `directTarget`. */
  commit(sizeBytes: number): void {
    const partial = this.#partial;
    if (partial === undefined) throw new Error(`${sizeBytes} bytes were committed with no frame open`);
    partial.filledBytes += sizeBytes;
    if (partial.filledBytes < partial.wantedBytes) return;
    if (partial.wantedBytes < partial.sizeBytes) return this.#endTrial(partial);
    this.#partial = undefined;
    this.#onFrame(partial.buffer.subarray(0, partial.sizeBytes));
    if (this.#options.lendFrames) this.#pool.give(partial.buffer);
  }

  #beginFrame(chunk: Buffer, position: number, endPosition: number): number {
    const { lendFrames } = this.#options;
    const maxFrameBytes = this.#maxFrameBytes;
    const sizeBytes = this.#prefix;
    this.#prefixBytes = 0;
    if (sizeBytes <= 0 || sizeBytes > maxFrameBytes) throw new FrameSizeError(sizeBytes, maxFrameBytes);
    if (lendFrames && position + sizeBytes <= endPosition) {
      this.#onFrame(chunk.subarray(position, position + sizeBytes));
      return position + sizeBytes;
    }
    const wantedBytes = sizeBytes > MAX_TRUSTED_BYTES ? TRIAL_BYTES : sizeBytes;
    this.#partial = { buffer: this.#allocate(wantedBytes), wantedBytes, sizeBytes, filledBytes: 0 };
    return position;
  }

  #endTrial(partial: PartialFrame): void {
    const trial = partial.buffer;
    partial.buffer = this.#allocate(partial.sizeBytes);
    partial.wantedBytes = partial.sizeBytes;
    trial.copy(partial.buffer, 0, 0, partial.filledBytes);
    if (this.#options.lendFrames) this.#pool.give(trial);
  }

  #allocate(sizeBytes: number): Buffer {
    return this.#options.lendFrames ? this.#pool.take(sizeBytes) : Buffer.allocUnsafe(sizeBytes);
  }
}
