import { type BufferRecycler, recycledSize } from '@highwater/runtime/core';
import type { FrameReservation } from '../memory/frame-pool.ts';
import { MAX_SMALL_FRAME_BYTES, type MemoryAccount } from '../memory/request-memory.ts';
import type { FrameLoan, LinkOptions } from './network.ts';

const PREFIX_BYTES = 4;

/** Below this, reading the rest of a frame on its own costs more in system calls than copying it. */
const MIN_DIRECT_READ_BYTES = 32 * 1024;

/** A larger frame gets its full buffer only once it has filled a small one, so four bytes cannot reserve 100 MiB. */
const MAX_TRUSTED_BYTES = 2 * 1024 * 1024;
const FIRST_BUFFER_BYTES = 128 * 1024;

const NO_BUFFER: Buffer = Buffer.alloc(0);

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
  /** How much of `buffer` is to be filled: the frame's size, or `FIRST_BUFFER_BYTES` before that. */
  wantedBytes: number;
  readonly sizeBytes: number;
  filledBytes: number;
  /** What `buffer` counts for in the account, unless the reservation covers it. */
  heldBytes: number;
  reservation: FrameReservation | undefined;
}

/**
 * Cuts a byte stream into length-prefixed frames. A frame that arrives whole is lent in place; one that
 * spans reads is assembled in a buffer of its own, which the socket can fill directly.
 */
export class FrameReader {
  /** While set, `consume` takes nothing more. */
  isPaused = false;
  readonly #options: LinkOptions;
  readonly #recycler: BufferRecycler;
  readonly #onFrame: (frame: Buffer, loan?: FrameLoan) => void;
  #budget: { readonly account: MemoryAccount; readonly onGranted: () => void } | undefined;
  #maxFrameBytes: number;
  #prefix = 0;
  #prefixBytes = 0;
  #partial: PartialFrame | undefined;
  #awaitsMemory = false;

  constructor(
    options: LinkOptions,
    recycler: BufferRecycler,
    onFrame: (frame: Buffer, loan?: FrameLoan) => void,
  ) {
    this.#options = options;
    this.#maxFrameBytes = options.maxFrameBytes;
    this.#recycler = recycler;
    this.#onFrame = onFrame;
  }

  /** Neither paused nor waiting for memory. */
  get isReady(): boolean {
    return !this.isPaused && !this.#awaitsMemory;
  }

  /** Counts frames that span reads in `account`. `onGranted` runs when one that had to wait can go on. */
  countIn(account: MemoryAccount, onGranted: () => void): void {
    this.#budget = { account, onGranted };
  }

  limitFrames(maxFrameBytes: number): void {
    this.#maxFrameBytes = Math.min(maxFrameBytes, this.#options.maxFrameBytes);
  }

  /**
   * Takes the next bytes of the stream while it `isReady`, and returns how many. It keeps no reference to
   * them. Throws `FrameSizeError`.
   */
  consume(chunk: Buffer, endPosition: number = chunk.length): number {
    let position = 0;
    while (position < endPosition && this.isReady) {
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
    return position;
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
    partial.reservation?.advance(sizeBytes / partial.sizeBytes);
    if (partial.filledBytes < partial.wantedBytes) return;
    if (partial.wantedBytes < partial.sizeBytes) return this.#reserve(partial);
    this.#partial = undefined;
    const loan = partial.reservation && new Loan(partial.buffer, partial.reservation, this.#recycler);
    this.#onFrame(partial.buffer.subarray(0, partial.sizeBytes), loan);
    if (loan === undefined) this.#giveBack(partial);
    else loan.release();
  }

  /** Drops a half-read frame. Nothing may be reading into it. */
  close(): void {
    const partial = this.#partial;
    this.#partial = undefined;
    if (partial === undefined) return;
    partial.reservation?.release();
    this.#giveBack(partial);
  }

  #beginFrame(chunk: Buffer, position: number, endPosition: number): number {
    const sizeBytes = this.#prefix;
    this.#prefixBytes = 0;
    if (sizeBytes <= 0 || sizeBytes > this.#maxFrameBytes)
      throw new FrameSizeError(sizeBytes, this.#maxFrameBytes);
    if (this.#options.lendFrames && position + sizeBytes <= endPosition) {
      this.#onFrame(chunk.subarray(position, position + sizeBytes));
      return position + sizeBytes;
    }
    const partial = {
      buffer: NO_BUFFER,
      wantedBytes: 0,
      sizeBytes,
      filledBytes: 0,
      heldBytes: 0,
      reservation: undefined,
    };
    this.#partial = partial;
    if (sizeBytes <= MAX_SMALL_FRAME_BYTES) this.#grow(partial, sizeBytes);
    else if (sizeBytes > MAX_TRUSTED_BYTES) this.#grow(partial, FIRST_BUFFER_BYTES);
    else this.#reserve(partial);
    return position;
  }

  #reserve(partial: PartialFrame): void {
    const budget = this.#budget;
    partial.reservation = budget?.account.reserve(recycledSize(partial.sizeBytes), () => {
      this.#awaitsMemory = false;
      this.#grow(partial, partial.sizeBytes);
      budget.onGranted();
    });
    this.#awaitsMemory = partial.reservation?.isGranted === false;
    if (!this.#awaitsMemory) this.#grow(partial, partial.sizeBytes);
  }

  #grow(partial: PartialFrame, wantedBytes: number): void {
    const buffer = this.#options.lendFrames
      ? this.#recycler.take(wantedBytes)
      : Buffer.allocUnsafe(wantedBytes);
    if (partial.filledBytes > 0) partial.buffer.copy(buffer, 0, 0, partial.filledBytes);
    this.#giveBack(partial);
    partial.buffer = buffer;
    partial.wantedBytes = wantedBytes;
    partial.heldBytes = partial.reservation === undefined ? buffer.length : 0;
    if (partial.heldBytes > 0) this.#budget?.account.hold(partial.heldBytes);
  }

  #giveBack({ buffer, heldBytes }: PartialFrame): void {
    this.#budget?.account.free(heldBytes);
    if (this.#options.lendFrames && buffer !== NO_BUFFER) this.#recycler.give(buffer);
  }
}

class Loan implements FrameLoan {
  readonly #buffer: Buffer;
  readonly #reservation: FrameReservation;
  readonly #recycler: BufferRecycler;
  #references = 1;

  constructor(buffer: Buffer, reservation: FrameReservation, recycler: BufferRecycler) {
    this.#buffer = buffer;
    this.#reservation = reservation;
    this.#recycler = recycler;
  }

  retain(): void {
    this.#references++;
  }

  release(): void {
    if (--this.#references !== 0) return;
    this.#recycler.give(this.#buffer);
    this.#reservation.release();
  }

  handOver(): void {
    this.#reservation.handOver();
  }
}
