import type { Disk, DiskFile } from '../disk/disk.ts';
import { Link, RecencyList } from './recency-list.ts';

/**
 * Bounds a store's open segment files by closing the least recently used. Pinned files are never closed,
 * so the count exceeds the bound only while more than that many are pinned.
 */
export class OpenFiles {
  readonly #disk: Disk;
  readonly #maxCount: number;
  /** Open and unpinned, least recently used first. */
  readonly #idle = new RecencyList<PooledFile>();
  #count = 0;

  constructor(disk: Disk, maxCount: number) {
    this.#disk = disk;
    this.#maxCount = maxCount;
  }

  get count(): number {
    return this.#count;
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
  #isRetired = false;

  constructor(pool: OpenFiles, path: string, exists: boolean, onCloseError: (error: unknown) => void) {
    this.#pool = pool;
    this.path = path;
    this.#exists = exists;
    this.#onCloseError = onCloseError;
  }

  /** Keeps the descriptor open until the matching `unpin`. */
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
    if (--this.#pins > 0) return;
    if (this.#isRetired) this.#detach()?.close().catch(this.#onCloseError);
    else this.#pool.onIdle(this);
  }

  async whilePinned<T>(task: (file: DiskFile) => Promise<T>): Promise<T> {
    const file = this.pin();
    try {
      return await task(file);
    } finally {
      this.unpin();
    }
  }

  /** Closes the file for good: now, or at the last `unpin`. */
  retire(): void {
    this.#isRetired = true;
    if (this.#pins === 0) this.evict();
  }

  evict(): void {
    try {
      this.#detach()?.closeSync();
    } catch (error) {
      this.#onCloseError(error);
    }
  }

  #detach(): DiskFile | undefined {
    const file = this.#file;
    this.#file = undefined;
    if (file) this.#pool.onClosed(this);
    return file;
  }
}
