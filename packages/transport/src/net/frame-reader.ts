import { type BufferRecycler, recycledSize } from '@highwater/runtime/core';
import { MAX_SMALL_FRAME_BYTES, type MemoryAccount } from '../memory/request-memory.ts';
import type { Claim } from '../memory/room.ts';
import type { FrameLoan, LinkOptions } from './network.ts';

const PREFIX_BYTES = 4;

/** Below this, reading the rest of a frame on its own costs more in system calls than copying it. */
const MIN_DIRECT_READ_BYTES = 32 * 1024;

/** A larger frame gets its buffer only once it has filled a trial one, so four bytes cannot claim 100 MiB. */
const MAX_TRUSTED_BYTES = 2 * 1024 * 1024;
const TRIAL_BYTES = 128 * 1024;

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
  /** How much of `buffer` is to be filled: the frame's size, or the trial's. */
  wantedBytes: number;
  readonly sizeBytes: number;
  filledBytes: number;
  /** What `buffer` counts for in the account, unless the claim covers it. */
  heldBytes: number;
  claim: Claim | undefined;
}

/**
 * Cuts a byte stream into length-prefixed frames. A frame that arrives whole is lent in place; one that
 * spans reads is assembled in a buffer of its own, which the socket can fill directly.
 */
export class FrameReader {
  /** While set, `consume` takes nothing more. */
  isPaused = false;
  readonly #options: LinkOptions;
  readonly #pool: BufferRecycler;
  readonly #onFrame: (frame: Buffer, loan?: FrameLoan) => void;
  #budget: { readonly account: MemoryAccount; readonly onRoom: () => void } | undefined;
  #maxFrameBytes: number;
  #prefix = 0;
  #prefixBytes = 0;
  #partial: PartialFrame | undefined;
  #lacksRoom = false;

  constructor(
    options: LinkOptions,
    pool: BufferRecycler,
    onFrame: (frame: Buffer, loan?: FrameLoan) => void,
  ) {
    this.#options = options;
    this.#maxFrameBytes = options.maxFrameBytes;
    this.#pool = pool;
    this.#onFrame = onFrame;
  }

  /** Neither paused nor waiting for room. */
  get isReady(): boolean {
    return !this.isPaused && !this.#lacksRoom;
  }

  /** Counts frames that span reads in `account`. `onRoom` runs when one that had to wait can go on. */
  countIn(account: MemoryAccount, onRoom: () => void): void {
    this.#budget = { account, onRoom };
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
    partial.claim?.advance(sizeBytes / partial.sizeBytes);
    if (partial.filledBytes < partial.wantedBytes) return;
    if (partial.wantedBytes < partial.sizeBytes) return this.#seekRoom(partial);
    this.#partial = undefined;
    const loan = partial.claim && new Loan(partial.buffer, partial.claim, this.#pool);
    this.#onFrame(partial.buffer.subarray(0, partial.sizeBytes), loan);
    if (loan === undefined) this.#giveBack(partial);
    else loan.release();
  }

  /** Drops a half-read frame. Nothing may be reading into it. */
  close(): void {
    const partial = this.#partial;
    this.#partial = undefined;
    if (partial === undefined) return;
    partial.claim?.release();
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
      claim: undefined,
    };
    this.#partial = partial;
    if (sizeBytes <= MAX_SMALL_FRAME_BYTES) this.#grow(partial, sizeBytes);
    else if (sizeBytes > MAX_TRUSTED_BYTES) this.#grow(partial, TRIAL_BYTES);
    else this.#seekRoom(partial);
    return position;
  }

  #seekRoom(partial: PartialFrame): void {
    const budget = this.#budget;
    partial.claim = budget?.account.claim(recycledSize(partial.sizeBytes), () => {
      this.#lacksRoom = false;
      this.#grow(partial, partial.sizeBytes);
      budget.onRoom();
    });
    this.#lacksRoom = partial.claim?.isGranted === false;
    if (!this.#lacksRoom) this.#grow(partial, partial.sizeBytes);
  }

  #grow(partial: PartialFrame, wantedBytes: number): void {
    const buffer = this.#options.lendFrames ? this.#pool.take(wantedBytes) : Buffer.allocUnsafe(wantedBytes);
    if (partial.filledBytes > 0) partial.buffer.copy(buffer, 0, 0, partial.filledBytes);
    this.#giveBack(partial);
    partial.buffer = buffer;
    partial.wantedBytes = wantedBytes;
    partial.heldBytes = partial.claim === undefined ? buffer.length : 0;
    if (partial.heldBytes > 0) this.#budget?.account.hold(partial.heldBytes);
  }

  #giveBack({ buffer, heldBytes }: PartialFrame): void {
    this.#budget?.account.free(heldBytes);
    if (this.#options.lendFrames && buffer !== NO_BUFFER) this.#pool.give(buffer);
  }
}

class Loan implements FrameLoan {
  readonly #buffer: Buffer;
  readonly #claim: Claim;
  readonly #pool: BufferRecycler;
  #references = 1;

  constructor(buffer: Buffer, claim: Claim, pool: BufferRecycler) {
    this.#buffer = buffer;
    this.#claim = claim;
    this.#pool = pool;
  }

  retain(): void {
    this.#references++;
  }

  release(): void {
    if (--this.#references !== 0) return;
    this.#pool.give(this.#buffer);
    this.#claim.release();
  }

  handOver(): void {
    this.#claim.handOver();
  }
}
