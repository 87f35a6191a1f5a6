import { BufferRecycler, Semaphore } from '@highwater/runtime/core';
import { LRUCache } from 'lru-cache';
import type { Disk, DiskFile } from '../disk/disk.ts';

/** Small enough to stay in a core's own cache between the read and the checksum. */
export const READ_BUFFER_BYTES = 256 * 1024;
/** As many as libuv has threads. */
const MAX_READ_BUFFERS = 4;

/**
 * Bounds a store's open segment files by closing the least recently used. Pinned files are never closed,
 * so the count exceeds the bound only while more than that many are pinned.
 */
export class OpenFiles {
  readonly #disk: Disk;
  readonly #maxCount: number;
  /**
   * Open files, in the order of their last unpinning. Pinning leaves a file here, since every append pins one and
   * deleting from a large map is slow. The cache has no bound of its own: `#shrinkTo` evicts.
   */
  readonly #recent = new LRUCache<PooledFile, PooledFile>({
    maxSize: Number.MAX_SAFE_INTEGER,
    sizeCalculation: () => 1,
  });
  readonly #readers = new Semaphore(MAX_READ_BUFFERS);
  readonly #buffers = new BufferRecycler(MAX_READ_BUFFERS * READ_BUFFER_BYTES);
  count = 0;

  constructor(disk: Disk, maxCount: number) {
    this.#disk = disk;
    this.#maxCount = maxCount;
  }

  get locksOpenFiles(): boolean {
    return this.#disk.locksOpenFiles === true;
  }

  /** Lends a buffer to read a file through. There are only a few, so a reader may have to wait for one. */
  withReadBuffer<T>(task: (buffer: Buffer) => Promise<T>): Promise<T> {
    return this.#readers.run(async () => {
      const buffer = this.#buffers.take(READ_BUFFER_BYTES);
      try {
        return await task(buffer);
      } finally {
        this.#buffers.give(buffer);
      }
    });
  }

  open(path: string, mode: 'existing' | 'create'): DiskFile {
    this.#shrinkTo(this.#maxCount - 1);
    const file = this.#disk.open(path, mode);
    this.count++;
    return file;
  }

  onIdle(file: PooledFile): void {
    this.#recent.set(file, file);
    this.#shrinkTo(this.#maxCount);
  }

  onClosed(file: PooledFile): void {
    this.#recent.delete(file);
    this.count--;
  }

  #shrinkTo(count: number): void {
    while (this.count > count && this.#recent.size > 0) this.#recent.pop()?.closeIfIdle();
  }
}

/**
 * A file that is opened when needed. One that was closed with unsynced bytes is synced through a new
 * descriptor, which works because the kernel keeps dirty pages and write errors with the inode.
 */
export class PooledFile {
  readonly path: string;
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
   * On Windows an open file can be neither replaced nor removed, so a retired one is closed even while slices pin it.
   * The holder of a pin must check this before each use of the descriptor.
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
    this.#pins++;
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

  closeIfIdle(): void {
    if (this.#pins === 0) this.#close();
  }

  #close(): void {
    try {
      this.#detach()?.closeSync();
    } catch (error) {
      this.#onCloseError(error);
    }
  }

  #closeUnlessBusy(): void {
    if (this.#busyPins > 0) return;
    this.#close();
    for (const resolve of this.#onClosed.splice(0)) resolve();
  }

  #detach(): DiskFile | undefined {
    const file = this.#file;
    this.#file = undefined;
    if (file) this.#pool.onClosed(this);
    return file;
  }
}
