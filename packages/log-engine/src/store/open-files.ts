import { Semaphore } from '@highwater/runtime/core';
import type { Disk, DiskFile } from '../disk/disk.ts';
import { Link, RecencyList } from './recency-list.ts';

/** A fetch takes this much of a partition by default, so that one read serves it. */
const READ_BUFFER_BYTES = 1024 * 1024;
/** As many as libuv has threads. */
const MAX_READ_BUFFERS = 4;

/**
 * Bounds a store's open segment files by closing the least recently used. Pinned files are never closed,
 * so the count exceeds the bound only while more than that many are pinned.
 */
export class OpenFiles {
  readonly #disk: Disk;
  readonly #maxCount: number;
  /** Open and unpinned, least recently used first. */
  readonly #idle = new RecencyList<PooledFile>();
  readonly #readers = new Semaphore(MAX_READ_BUFFERS);
  readonly #spareBuffers: Buffer[] = [];
  #count = 0;

  constructor(disk: Disk, maxCount: number) {
    this.#disk = disk;
    this.#maxCount = maxCount;
  }

  get count(): number {
    return this.#count;
  }

  get locksOpenFiles(): boolean {
    return this.#disk.locksOpenFiles === true;
  }

  /** Lends a buffer to read a file through. However many readers there are, they share a few, in turn. */
  withReadBuffer<T>(task: (buffer: Buffer) => Promise<T>): Promise<T> {
    return this.#readers.run(async () => {
      const buffer = this.#spareBuffers.pop() ?? Buffer.allocUnsafeSlow(READ_BUFFER_BYTES);
      try {
        return await task(buffer);
      } finally {
        this.#spareBuffers.push(buffer);
      }
    });
  }

  open(path: string, mode: 'existing' | 'create'): DiskFile {
    this.#shrinkTo(this.#maxCount - 1);
    const file = this.#disk.open(path, mode);
    this.#count++;
    return file;
  }

  onPinned(file: PooledFile): void {
    this.#idle.remove(file.link);
  }

  onIdle(file: PooledFile): void {
    this.#idle.makeNewest(file.link);
    if (this.#count > this.#maxCount) this.#shrinkTo(this.#maxCount);
  }

  onClosed(file: PooledFile): void {
    this.#idle.remove(file.link);
    this.#count--;
  }

  #shrinkTo(count: number): void {
    while (this.#count > count && this.#idle.oldest) this.#idle.oldest.evict();
  }
}

/**
 * A file that is opened when needed. One that was closed with unsynced bytes is synced through a new
 * descriptor, which works because the kernel keeps dirty pages and write errors with the inode.
 */
export class PooledFile {
  readonly path: string;
  readonly link = new Link<PooledFile>(this);
  readonly #pool: OpenFiles;
  readonly #onCloseError: (error: unknown) => void;
  #exists: boolean;
  #file: DiskFile | undefined;
  #pins = 0;
  /** The pins under which a thread may be using the descriptor. A slice's own pin only keeps it open. */
  #busyPins = 0;
  #isRetired = false;
  #onClosed: (() => void)[] = [];

  constructor(pool: OpenFiles, path: string, exists: boolean, onCloseError: (error: unknown) => void) {
    this.#pool = pool;
    this.path = path;
    this.#exists = exists;
    this.#onCloseError = onCloseError;
  }

  /**
   * Where an open file can be neither replaced nor removed, one that is retired does not wait for slow readers.
   * Those who hold a pin must ask this before each use of the descriptor.
   */
  get isRevoked(): boolean {
    return this.#isRetired && this.#pool.locksOpenFiles;
  }

  /** Keeps the descriptor open until the matching `unpin`, unless it `isRevoked`. */
  pin(): DiskFile {
    if (!this.#file) {
      if (this.#isRetired) throw new Error(`${this.path} was used after it was closed`);
      // A file that vanishes must give an error, not start again empty.
      this.#file = this.#pool.open(this.path, this.#exists ? 'existing' : 'create');
      this.#exists = true;
    }
    if (this.#pins++ === 0) this.#pool.onPinned(this);
    return this.#file;
  }

  unpin(): void {
    this.#pins--;
    if (this.isRevoked) return this.#closeUnlessBusy();
    if (this.#pins > 0) return;
    if (this.#isRetired) this.#detach()?.close().catch(this.#onCloseError);
    else this.#pool.onIdle(this);
  }

  async whilePinned<T>(task: (file: DiskFile) => Promise<T>): Promise<T> {
    const file = this.pin();
    this.#busyPins++;
    try {
      return await task(file);
    } finally {
      this.#busyPins--;
      this.unpin();
    }
  }

  /** Closes the file for good: now, or at the last `unpin`. */
  retire(): void {
    this.#isRetired = true;
    if (this.#pins === 0 || this.isRevoked) this.#closeUnlessBusy();
  }

  /** After `retire`: resolves once the file is no obstacle to changing its name, or its folder's. */
  async whenUnlocked(): Promise<void> {
    if (this.isRevoked && this.#file) await new Promise<void>((resolve) => this.#onClosed.push(resolve));
  }

  evict(): void {
    try {
      this.#detach()?.closeSync();
    } catch (error) {
      this.#onCloseError(error);
    }
  }

  #closeUnlessBusy(): void {
    if (this.#busyPins > 0) return;
    this.evict();
    for (const resolve of this.#onClosed.splice(0)) resolve();
  }

  #detach(): DiskFile | undefined {
    const file = this.#file;
    this.#file = undefined;
    if (file) this.#pool.onClosed(this);
    return file;
  }
}
