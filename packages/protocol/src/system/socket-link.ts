import type { OnReadOpts, Socket } from 'node:net';
import type { Address } from '../net/address.ts';
import { BufferPool } from '../net/buffer-pool.ts';
import { FrameReader, FrameSizeError } from '../net/frame-reader.ts';
import type { FramePart, Link, LinkEvents, LinkOptions } from '../net/network.ts';
import type { Sendfile } from './sendfile.ts';
import { SocketWriter } from './socket-writer.ts';

const KEEP_ALIVE_DELAY_MS = 30_000;
const LARGE_FRAME_BYTES = 256 * 1024;

const pool = new BufferPool(16 * 1024 * 1024);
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
  /** Frames that were already read when the link was paused: at most one read's worth. */
  readonly #heldFrames: Buffer[] = [];
  #paused = true;
  /** The peer has sent its last byte. What it sent is still delivered. */
  #hasEnded = false;
  #closed: { readonly error: Error | undefined } | undefined;
  #readsDirectly = false;
  #lastFrameBytes = 0;

  /** `open` returns a paused socket that either reads through `onread` or emits 'data'. */
  constructor(options: LinkOptions, sendfile: Sendfile | undefined, open: (onread: OnReadOpts) => Socket) {
    const fail = (error: Error): void => this.close(error);
    this.#options = options;
    this.#reader = new FrameReader(options, pool, (frame) => this.#deliver(frame));
    this.socket = open({
      buffer: () => this.#nextReadTarget(),
      callback: (sizeBytes) => {
        this.#read(scratch, sizeBytes);
        return !this.#paused;
      },
    });
    this.#writer = new SocketWriter(this.socket, pool, sendfile, fail, options.sentRegions);
    this.socket
      .setNoDelay(true)
      .setKeepAlive(true, KEEP_ALIVE_DELAY_MS)
      .on('data', (chunk) => this.#read(chunk, chunk.length))
      .on('error', fail)
      .on('end', () => {
        this.#hasEnded = true;
        if (!this.#paused) this.close();
      })
      .on('close', () => this.close());
  }

  get remoteAddress(): Address {
    return { host: this.socket.remoteAddress ?? 'unknown', port: this.socket.remotePort ?? 0 };
  }

  start(events: LinkEvents): void {
    this.#events = events;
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
    this.#paused = true;
    this.socket.pause();
  }

  resume(): void {
    this.#paused = false;
    while (this.#isDelivering()) {
      const frame = this.#heldFrames.shift();
      if (frame === undefined) {
        if (this.#hasEnded) this.close();
        else this.socket.resume();
        return;
      }
      this.#events?.onFrame(frame);
    }
  }

  close(error?: Error): void {
    if (this.#closed !== undefined) return;
    this.#closed = { error };
    this.socket.destroy();
    this.#writer.close();
    this.#events?.onClose(error);
  }

  #isDelivering(): boolean {
    return !this.#paused && this.#closed === undefined;
  }

  #nextReadTarget(): Buffer {
    const direct = this.#reader.directTarget();
    this.#readsDirectly = direct !== undefined;
    return (
      direct ??
      (this.#options.lendFrames && this.#lastFrameBytes < LARGE_FRAME_BYTES ? scratch : shortScratch)
    );
  }

  #read(chunk: Buffer, sizeBytes: number): void {
    try {
      if (this.#readsDirectly) this.#reader.commit(sizeBytes);
      else this.#reader.consume(chunk, sizeBytes);
    } catch (error) {
      if (!(error instanceof FrameSizeError)) throw error;
      this.close(error);
    }
  }

  #deliver(frame: Buffer): void {
    this.#lastFrameBytes = frame.length;
    if (this.#isDelivering()) this.#events?.onFrame(frame);
    else if (this.#closed === undefined)
      this.#heldFrames.push(this.#options.lendFrames ? Buffer.from(frame) : frame);
  }
}
