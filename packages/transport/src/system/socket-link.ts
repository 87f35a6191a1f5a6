import type { OnReadOpts, Socket } from 'node:net';
import type { FramePart } from '@highwater/protocol';
import { BufferRecycler } from '@highwater/runtime/core';
import type { Address } from '../net/address.ts';
import { FrameReader, FrameSizeError } from '../net/frame-reader.ts';
import type { FrameLoan, Link, LinkEvents, LinkOptions } from '../net/network.ts';
import { UnreadBytes } from '../net/unread-bytes.ts';
import { discard } from './discard.ts';
import type { Sendfile } from './sendfile.ts';
import { SocketWriter } from './socket-writer.ts';

const KEEP_ALIVE_DELAY_MS = 30_000;
const LARGE_FRAME_BYTES = 256 * 1024;
/** A paused stream goes on reading into Node's own buffer: up to its high-water mark, and one read more. */
const STREAM_READ_AHEAD_BYTES = 128 * 1024;
/** To avoid that, a stream is paused only once this much is unread, which a peer with a few small requests never reaches. */
const MAX_FLOWING_UNREAD_BYTES = 16 * 1024;

const recycler = new BufferRecycler(16 * 1024 * 1024, discard);
/** Every socket of the process reads into this, since a read is used up before the next one starts. */
const scratch = Buffer.allocUnsafeSlow(1024 * 1024);
/** For when the bytes will be copied out anyway: enough to learn a frame's size, and cheap to copy. */
const shortScratch = scratch.subarray(0, 32 * 1024);

/** A `Link` over a TCP socket. */
export class SocketLink implements Link {
  readonly socket: Socket;
  readonly #options: LinkOptions;
  readonly #reader: FrameReader;
  readonly #writer: SocketWriter;
  #events: LinkEvents | undefined;
  readonly #unread = new UnreadBytes(recycler);
  /** What `#unread` and the socket's own buffer count for in the account. */
  #heldBytes = 0;
  #isFlowing = false;
  #readsByEvents = false;
  /** The reader is at work, further up the stack, and its buffers are in use. */
  #isFeeding = false;
  /** The peer has sent its last byte. What it sent is still delivered. */
  #hasEnded = false;
  #closed: { readonly error: Error | undefined } | undefined;
  #readsDirectly = false;
  #lastFrameBytes = 0;

  /** `open` returns a paused socket that either reads through `onread` or emits 'data'. */
  constructor(options: LinkOptions, sendfile: Sendfile | undefined, open: (onread: OnReadOpts) => Socket) {
    const fail = (error: Error): void => this.close(error);
    this.#options = options;
    this.#reader = new FrameReader(options, recycler, (frame, loan) => this.#deliver(frame, loan));
    this.#reader.isPaused = true;
    this.socket = open({
      buffer: () => this.#nextReadTarget(),
      callback: (sizeBytes) => {
        this.#read(scratch, sizeBytes);
        return this.#isFlowing;
      },
    });
    this.#writer = new SocketWriter(this.socket, recycler, sendfile, fail, options.sentRegions);
    this.socket
      .setNoDelay(true)
      .setKeepAlive(true, KEEP_ALIVE_DELAY_MS)
      .on('data', (chunk) => {
        this.#readsByEvents = true;
        this.#read(chunk, chunk.length);
      })
      .on('error', fail)
      .on('end', () => {
        this.#hasEnded = true;
        this.#syncFlow();
      })
      .on('close', () => this.close());
  }

  get remoteAddress(): Address {
    return { host: this.socket.remoteAddress ?? 'unknown', port: this.socket.remotePort ?? 0 };
  }

  start(events: LinkEvents): void {
    this.#events = events;
    if (events.account !== undefined) {
      this.#reader.countIn(events.account, () => this.#readUnread());
      this.#writer.countIn(events.account);
    }
    if (this.#closed === undefined) this.resume();
    else events.onClose(this.#closed.error);
  }

  send(parts: readonly FramePart[], onSent?: (sent: boolean) => void): void {
    this.#writer.send(parts, onSent);
  }

  limitFrames(maxFrameBytes: number): void {
    this.#reader.limitFrames(maxFrameBytes);
  }

  pause(): void {
    this.#reader.isPaused = true;
    this.#syncFlow();
  }

  resume(): void {
    if (this.#closed !== undefined) return;
    this.#reader.isPaused = false;
    this.#readUnread();
  }

  close(error?: Error): void {
    if (this.#closed !== undefined) return;
    this.#closed = { error };
    this.#reader.isPaused = true;
    this.socket.destroy();
    this.#writer.close();
    this.#syncFlow();
    this.#events?.onClose(error);
  }

  #nextReadTarget(): Buffer {
    const direct = this.#unread.sizeBytes === 0 ? this.#reader.directTarget() : undefined;
    this.#readsDirectly = direct !== undefined;
    if (direct !== undefined) return direct;
    const mayReadFar =
      this.#options.lendFrames &&
      this.#lastFrameBytes < LARGE_FRAME_BYTES &&
      this.#events !== undefined &&
      this.#events.account?.isTight !== true;
    return mayReadFar ? scratch : shortScratch;
  }

  #read(chunk: Buffer, sizeBytes: number): void {
    const takenBytes = this.#unread.sizeBytes === 0 ? this.#feed(chunk, sizeBytes, this.#readsDirectly) : 0;
    if (takenBytes < sizeBytes && this.#closed === undefined)
      this.#unread.append(chunk.subarray(takenBytes, sizeBytes));
    this.#syncFlow();
  }

  #readUnread(): void {
    if (this.#isFeeding) return;
    const unread = this.#unread.peek();
    if (unread !== undefined) this.#unread.skip(this.#feed(unread, unread.length, false));
    this.#syncFlow();
  }

  /** Returns how many of the bytes the reader took. */
  #feed(chunk: Buffer, sizeBytes: number, isDirect: boolean): number {
    this.#isFeeding = true;
    try {
      if (!isDirect) return this.#reader.consume(chunk, sizeBytes);
      this.#reader.commit(sizeBytes);
    } catch (error) {
      if (!(error instanceof FrameSizeError)) throw error;
      this.close(error);
    } finally {
      this.#isFeeding = false;
    }
    return sizeBytes;
  }

  /** Brings the socket and the account in line with what the reader can take. */
  #syncFlow(): void {
    if (this.#isFeeding) return;
    const unread = this.#unread;
    if (this.#closed !== undefined) {
      this.#reader.close();
      unread.skip(unread.sizeBytes);
      return this.#count(0);
    }
    const { isReady } = this.#reader;
    if (isReady && this.#hasEnded) return this.close();
    const shouldFlow = isReady || (this.#readsByEvents && unread.sizeBytes < MAX_FLOWING_UNREAD_BYTES);
    if (shouldFlow !== this.#isFlowing) {
      this.#isFlowing = shouldFlow;
      if (shouldFlow) this.socket.resume();
      else this.socket.pause();
    }
    this.#count(unread.heldBytes + (this.#readsByEvents && !shouldFlow ? STREAM_READ_AHEAD_BYTES : 0));
  }

  #count(heldBytes: number): void {
    const addedBytes = heldBytes - this.#heldBytes;
    this.#heldBytes = heldBytes;
    if (addedBytes > 0) this.#events?.account?.hold(addedBytes);
    else if (addedBytes < 0) this.#events?.account?.free(-addedBytes);
  }

  #deliver(frame: Buffer, loan: FrameLoan | undefined): void {
    this.#lastFrameBytes = frame.length;
    this.#events?.onFrame(frame, loan);
  }
}
