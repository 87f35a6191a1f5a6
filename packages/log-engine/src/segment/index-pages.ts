import { BufferRecycler } from '@highwater/runtime/core';
import { crc32c } from '@node-rs/crc32';
import type { Disk, DiskFile } from '../disk/disk.ts';
import { errorCode } from '../errors.ts';

/** A page holds as many whole entries as fit in this. */
const MAX_PAGE_BYTES = 3 * 1024;
const CHECKSUM_BYTES = 4;
const PAGES_PER_CHUNK = 64;
const CHUNK_BYTES = PAGES_PER_CHUNK * MAX_PAGE_BYTES;

export const NO_ENTRIES = Buffer.alloc(0);

/** Without reuse, checking a long log's indexes would leave their size in garbage. */
const chunks = new BufferRecycler(CHUNK_BYTES);

/** The part of an index file that a checkpoint vouches for. Kafka's format has no checksum of its own. */
export interface SavedIndex {
  readonly sizeBytes: number;
  readonly checksum: number;
}

/** True for the entries up to some point, and false for all after it. */
export type EntryTest = (entries: Buffer, at: number) => boolean;

/** What a lookup gives if the index file is missing or damaged. */
export const DAMAGED = Symbol('damaged');

/**
 * Searches an index file without holding it. Memory has the first entry and the checksum of each page, which
 * is about a hundredth of the file, and the page last used, on which a reader in order finds its next entries.
 */
export class IndexPages {
  readonly #entryBytes: number;
  readonly #pageBytes: number;
  readonly #slotBytes: number;
  /** For each page, its first entry and then its checksum. */
  #slots: Buffer = NO_ENTRIES;
  #sizeBytes = 0;
  #lastPage: { readonly position: number; readonly entries: Buffer } | undefined;

  constructor(entryBytes: number) {
    this.#entryBytes = entryBytes;
    this.#pageBytes = MAX_PAGE_BYTES - (MAX_PAGE_BYTES % entryBytes);
    this.#slotBytes = entryBytes + CHECKSUM_BYTES;
  }

  /** Reads a file through once, to check it and note its pages. */
  static async of(
    disk: Disk,
    path: string,
    entryBytes: number,
    saved: SavedIndex,
  ): Promise<IndexPages | typeof DAMAGED> {
    const file = openIndex(disk, path);
    if (!file) return DAMAGED;
    const pages = new IndexPages(entryBytes);
    const chunkBytes = PAGES_PER_CHUNK * pages.#pageBytes;
    const buffer = chunks.takeExact(CHUNK_BYTES);
    try {
      let checksum = 0;
      for (let position = 0; position < saved.sizeBytes; position += chunkBytes) {
        const chunk = buffer.subarray(0, Math.min(chunkBytes, saved.sizeBytes - position));
        if ((await file.read(chunk, position)) < chunk.length) return DAMAGED;
        checksum = crc32c(chunk, checksum);
        pages.extend(chunk);
        if (saved.sizeBytes <= pages.#pageBytes) pages.#lastPage = { position, entries: copyOf(chunk) };
      }
      return checksum === saved.checksum ? pages : DAMAGED;
    } finally {
      chunks.give(buffer);
      await file.close();
    }
  }

  get heldBytes(): number {
    return this.#slots.length + (this.#lastPage?.entries.length ?? 0);
  }

  /** Notes entries that the file has gained. */
  extend(entries: Buffer): void {
    const pageCount = Math.ceil((this.#sizeBytes + entries.length) / this.#pageBytes);
    const slots = (this.#slots = copyOf(this.#slots, pageCount * this.#slotBytes));
    for (let at = 0; at < entries.length;) {
      const usedBytes = this.#sizeBytes % this.#pageBytes;
      const added = entries.subarray(at, at + this.#pageBytes - usedBytes);
      const slotAt = Math.floor(this.#sizeBytes / this.#pageBytes) * this.#slotBytes;
      const checksumAt = slotAt + this.#entryBytes;
      if (usedBytes === 0) added.copy(slots, slotAt, 0, this.#entryBytes);
      slots.writeUInt32BE(crc32c(added, usedBytes === 0 ? 0 : slots.readUInt32BE(checksumAt)), checksumAt);
      at += added.length;
      this.#sizeBytes += added.length;
    }
  }

  async findLast(test: EntryTest, disk: Disk, path: string): Promise<Buffer | undefined | typeof DAMAGED> {
    const pageNumber = countPassing(this.#slots, this.#slotBytes, test) - 1;
    if (pageNumber < 0) return undefined;
    const entries = await this.#page(pageNumber, disk, path);
    return entries === DAMAGED ? DAMAGED : lastPassing(entries, this.#entryBytes, test);
  }

  /** The first entry that fails `test`, and the rest of its page. */
  async findAfter(test: EntryTest, disk: Disk, path: string): Promise<Buffer | typeof DAMAGED> {
    const firstPage = Math.max(0, countPassing(this.#slots, this.#slotBytes, test) - 1);
    for (let pageNumber = firstPage; pageNumber * this.#pageBytes < this.#sizeBytes; pageNumber++) {
      const entries = await this.#page(pageNumber, disk, path);
      if (entries === DAMAGED) return DAMAGED;
      const at = countPassing(entries, this.#entryBytes, test) * this.#entryBytes;
      if (at < entries.length) return entries.subarray(at);
    }
    return NO_ENTRIES;
  }

  async #page(pageNumber: number, disk: Disk, path: string): Promise<Buffer | typeof DAMAGED> {
    const position = pageNumber * this.#pageBytes;
    const sizeBytes = Math.min(this.#pageBytes, this.#sizeBytes - position);
    if (this.#lastPage?.position !== position || this.#lastPage.entries.length !== sizeBytes) {
      const checksum = this.#slots.readUInt32BE(pageNumber * this.#slotBytes + this.#entryBytes);
      const entries = Buffer.allocUnsafeSlow(sizeBytes);
      if (!(await readPage(disk, path, entries, position)) || crc32c(entries) !== checksum) return DAMAGED;
      this.#lastPage = { position, entries };
    }
    return this.#lastPage.entries;
  }
}

/** For one use only: a descriptor kept for each index would triple the open files of a log that is read. */
function openIndex(disk: Disk, path: string): DiskFile | undefined {
  try {
    return disk.open(path, 'existing');
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** From the page cache if it can. False if the file is missing or short. */
async function readPage(disk: Disk, path: string, page: Buffer, position: number): Promise<boolean> {
  const file = openIndex(disk, path);
  if (!file) return false;
  if (file.tryRead(page, position, false)) {
    file.closeSync();
    return true;
  }
  try {
    return (await file.read(page, position)) === page.length;
  } finally {
    await file.close();
  }
}

export function countPassing(entries: Buffer, strideBytes: number, test: EntryTest): number {
  let low = 0;
  let high = entries.length / strideBytes;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(entries, middle * strideBytes)) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function lastPassing(entries: Buffer, entryBytes: number, test: EntryTest): Buffer | undefined {
  const end = countPassing(entries, entryBytes, test) * entryBytes;
  return end === 0 ? undefined : entries.subarray(end - entryBytes, end);
}

/** Never from Node's shared pool, where a small long-lived buffer would hold on to a whole slab. */
export function copyOf(bytes: Buffer, capacityBytes = bytes.length): Buffer {
  if (capacityBytes === 0) return NO_ENTRIES;
  const copy = Buffer.allocUnsafeSlow(capacityBytes);
  bytes.copy(copy);
  return copy;
}
