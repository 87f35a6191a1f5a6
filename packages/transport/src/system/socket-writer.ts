import type { Socket } from 'node:net';
import type { FileRegion, FramePart } from '@highwater/protocol';
import type { BufferRecycler } from '@highwater/runtime/core';
import type { MemoryAccount } from '../memory/request-memory.ts';
import type { RegionTally } from '../net/network.ts';
import type { Sendfile } from './sendfile.ts';
import { descriptorOf, writeNow } from './socket-handle.ts';

/** Below this, copying a region into its neighbours' write is cheaper than two more system calls. */
const MIN_SENDFILE_BYTES = 16 * 1024;
/** How far ahead a region is checked for being cached, and so the most that one call sends. */
const MAX_SENDFILE_BYTES = 2 * 1024 * 1024;
/** The most file bytes that one connection holds in memory on the copying path. */
const MAX_COPIED_BYTES = 512 * 1024;
/** The same while memory is tight. */
const TIGHT_COPIED_BYTES = 32 * 1024;
/** About what a queued part takes on the heap. */
const PART_BYTES = 256;
/** While this much is read from a cold file, the kernel reads ahead, and what follows can go by sendfile. */
const COLD_COPY_BYTES = 128 * 1024;
/** Node cannot wait for a socket to become writable, except by writing to it, so this much is copied and written. */
const WAKE_UP_BYTES = 2 * 1024;

type OnSent = (sent: boolean) => void;

/** Buffers gathered for one write, and what to do once the socket is done with them. */
interface Write {
  readonly buffers: Buffer[];
  readonly recycled: Buffer[];
  readonly callbacks: OnSent[];
  copiedBytes: number;
  /** The socket is known to be full, so a direct write would only fail, which costs an exception. */
  isSocketFull: boolean;
}

const NO_BUFFERS: readonly Buffer[] = [];

const emptyWrite = (): Write => ({
  buffers: [],
  recycled: [],
  callbacks: [],
  copiedBytes: 0,
  isSocketFull: false,
});

/**
 * Sends frames in order. Everything queued in one tick leaves in one writev, except
 * cached file regions, which leave by sendfile. That bypasses Node's own write queue, so it is only called
 * while that queue is empty, and always on a descriptor fetched in the same tick.
 */
export class SocketWriter {
  readonly #socket: Socket;
  readonly #recycler: BufferRecycler;
  readonly #sendfile: Sendfile | undefined;
  readonly #onError: (error: Error) => void;
  readonly #tally: RegionTally;
  readonly #queue: (FramePart | OnSent)[] = [];
  #write = emptyWrite();
  /** What the socket has yet to take of the last write. */
  #blocked: readonly Buffer[] = NO_BUFFERS;
  #account: MemoryAccount | undefined;
  #heldBytes = 0;
  /** How much of the region at the head of the queue has been sent or copied. */
  #regionOffset = 0;
  #waitingFor: 'nothing' | 'socket' | 'disk' = 'nothing';
  #scheduled = false;
  #corked = false;
  #closed = false;

  constructor(
    socket: Socket,
    recycler: BufferRecycler,
    sendfile: Sendfile | undefined,
    onError: (error: Error) => void,
    tally: RegionTally = { zeroCopyBytes: 0, copiedBytes: 0 },
  ) {
    this.#socket = socket;
    this.#recycler = recycler;
    this.#sendfile = sendfile;
    this.#onError = onError;
    this.#tally = tally;
  }

  /** Counts what has to wait for the peer or the disk. What leaves at once costs nothing. */
  countIn(account: MemoryAccount): void {
    this.#account = account;
  }

  send(parts: readonly FramePart[], onSent?: OnSent): void {
    for (const part of parts) this.#queue.push(part);
    if (onSent !== undefined) this.#queue.push(onSent);
    if (this.#scheduled) return;
    this.#scheduled = true;
    process.nextTick(() => {
      this.#scheduled = false;
      if (this.#waitingFor === 'nothing') this.#resume();
      else this.#recount();
    });
  }

  /** Drops what is queued. Call it once the socket is destroyed. */
  close(): void {
    this.#closed = true;
    this.#recount();
    // A read in flight still uses the region's descriptor and a recycled buffer; its end drops the queue.
    if (this.#waitingFor !== 'disk') this.#drop();
  }

  readonly #resume = (): void => {
    this.#waitingFor = 'nothing';
    this.#blocked = NO_BUFFERS;
    try {
      while (this.#canAdvance() && this.#advance());
      this.#setCork(false);
    } catch (error) {
      this.#onError(error as Error);
    }
    if (this.#closed) this.close();
    else this.#recount();
  };

  #recount(): void {
    const account = this.#account;
    if (account === undefined) return;
    const heldBytes = this.#closed || this.#waitingFor === 'nothing' ? 0 : this.#measure();
    const addedBytes = heldBytes - this.#heldBytes;
    this.#heldBytes = heldBytes;
    if (addedBytes > 0) account.hold(addedBytes);
    else if (addedBytes < 0) account.free(-addedBytes);
  }

  /** A small buffer keeps the whole slab that it is a part of. TLS keeps an encrypted copy of what is blocked. */
  #measure(): number {
    const slabs = new Set<ArrayBufferLike>();
    for (const parts of [this.#blocked, this.#write.buffers, this.#queue]) {
      for (const part of parts) if (Buffer.isBuffer(part)) slabs.add(part.buffer);
    }
    let sizeBytes = this.#queue.length * PART_BYTES;
    for (const slab of slabs) sizeBytes += slab.byteLength;
    return 'encrypted' in this.#socket ? sizeBytes + this.#socket.writableLength : sizeBytes;
  }

  #canAdvance(): boolean {
    return !this.#closed && this.#waitingFor === 'nothing';
  }

  /** Works on the head of the queue, and returns false once there is nothing left to send. */
  #advance(): boolean {
    const next = this.#queue[0];
    if (next === undefined) {
      this.#flush();
      return this.#queue.length > 0;
    }
    if (typeof next === 'function') this.#write.callbacks.push(next);
    else if (Buffer.isBuffer(next)) this.#write.buffers.push(next);
    else if (!this.#advanceRegion(next)) return true;
    this.#queue.shift();
    return true;
  }

  /** Returns true once the region is used up and released. */
  #advanceRegion(region: FileRegion): boolean {
    if (region.isTruncated()) throw new Error('the log was truncated under a fetch response');
    const offset = this.#regionOffset;
    const leftBytes = region.sizeBytes - offset;
    if (leftBytes === 0) {
      this.#regionOffset = 0;
      region.release();
      return true;
    }
    const sendfile = this.#sendfile;
    const socketFd =
      sendfile && region.sizeBytes >= MIN_SENDFILE_BYTES ? descriptorOf(this.#socket) : undefined;
    const fileFd = region.fd;
    const maySendfile = sendfile !== undefined && socketFd !== undefined && fileFd !== undefined;
    const sizeBytes = maySendfile ? region.cachedBytes(offset, Math.min(leftBytes, MAX_SENDFILE_BYTES)) : 0;
    const maxCopiedBytes = this.#account?.isTight === true ? TIGHT_COPIED_BYTES : MAX_COPIED_BYTES;
    if (maySendfile && sizeBytes > 0) {
      if (this.#write.buffers.length > 0) this.#setCork(true);
      this.#flush();
      if (!this.#canAdvance()) return false;
      const sentBytes = sendfile.send(socketFd, fileFd, region.filePosition + offset, sizeBytes);
      this.#regionOffset += sentBytes;
      this.#tally.zeroCopyBytes += sentBytes;
      if (sentBytes === 0) {
        this.#write.isSocketFull = true;
        this.#copy(region, Math.min(leftBytes, WAKE_UP_BYTES));
      }
    } else if (this.#write.copiedBytes >= maxCopiedBytes) {
      this.#flush();
    } else {
      this.#copy(region, Math.min(leftBytes, maxCopiedBytes, maySendfile ? COLD_COPY_BYTES : Infinity));
    }
    return false;
  }

  /** Reads part of a region into the next write. It is checked for truncation again before that leaves. */
  #copy(region: FileRegion, sizeBytes: number): void {
    const recycled = this.#recycler.take(sizeBytes);
    const target = recycled.subarray(0, sizeBytes);
    const offset = this.#regionOffset;
    this.#regionOffset += sizeBytes;
    this.#write.recycled.push(recycled);
    this.#write.buffers.push(target);
    this.#write.copiedBytes += sizeBytes;
    this.#tally.copiedBytes += sizeBytes;
    if (region.tryReadInto(target, offset)) return;
    this.#waitingFor = 'disk';
    region.readInto(target, offset).then(this.#resume, (error: unknown) => {
      this.#onError(error as Error);
      this.#resume();
    });
  }

  #flush(): void {
    const write = this.#write;
    const socket = this.#socket;
    const isDirect = this.#sendfile !== undefined && write.buffers.length > 0 && !write.isSocketFull;
    const socketFd = isDirect ? descriptorOf(socket) : undefined;
    const buffers = socketFd === undefined ? write.buffers : writeNow(socketFd, write.buffers);
    const last = buffers.pop();
    this.#write = emptyWrite();
    if (last === undefined) return this.#finish(write, true);
    let finished = false;
    socket.cork();
    for (const buffer of buffers) socket.write(buffer);
    socket.write(last, (error) => {
      if (finished) return;
      if (error) this.#onError(error);
      this.#finish(write, !error && !this.#closed);
      this.#resume();
    });
    socket.uncork();
    finished = socket.writableLength === 0 && socket.errored === null && !socket.destroyed;
    if (finished) return this.#finish(write, true);
    this.#waitingFor = 'socket';
    this.#blocked = [...write.buffers, last];
  }

  #finish(write: Write, sent: boolean): void {
    for (const buffer of write.recycled) this.#recycler.give(buffer);
    for (const callback of write.callbacks) callback(sent);
  }

  #setCork(corked: boolean): void {
    if (this.#corked === corked) return;
    this.#corked = corked;
    const socketFd = descriptorOf(this.#socket);
    if (socketFd !== undefined) this.#sendfile?.setCork(socketFd, corked);
  }

  #drop(): void {
    const write = this.#write;
    this.#write = emptyWrite();
    for (const item of this.#queue.splice(0)) {
      if (typeof item === 'function') write.callbacks.push(item);
      else if (!Buffer.isBuffer(item)) item.release();
    }
    this.#finish(write, false);
  }
}
