import { crc32c } from '@node-rs/crc32';
import type { Disk } from '../disk/disk.ts';
import {
  copyOf,
  countPassing,
  DAMAGED,
  type EntryTest,
  IndexPages,
  lastPassing,
  NO_ENTRIES,
  type SavedIndex,
} from './index-pages.ts';

const MIN_CAPACITY_ENTRIES = 16;

export interface IndexSave {
  readonly saved: SavedIndex;
  /** Undefined if the file is up to date. */
  readonly write: ((disk: Disk, path: string) => Promise<void>) | undefined;
}

/**
 * Sorted entries of one size. New entries stay in memory until a checkpoint saves them. Saved ones are read
 * from the file a page at a time, so neither memory nor the time of a lookup grows with the log.
 */
export class IndexFile {
  readonly #entryBytes: number;
  /** Undefined while the file, if there is one, is not ours. */
  #saved: SavedIndex | undefined;
  /** Covers all that is saved. Undefined until the file has been checked. */
  #pages: IndexPages | undefined;
  #checking: Promise<boolean> | undefined;
  /** The entries after the saved ones, with room for more. */
  #unsaved: Buffer = NO_ENTRIES;
  #unsavedBytes = 0;

  constructor(entryBytes: number, saved?: SavedIndex) {
    this.#entryBytes = entryBytes;
    this.#saved = saved;
  }

  get heldBytes(): number {
    return this.#unsaved.length + (this.#pages?.heldBytes ?? 0);
  }

  get unsavedBytes(): number {
    return this.#unsavedBytes;
  }

  /** Appends an entry of two or three unsigned 32-bit words. */
  append(first: number, second: number, third?: number): void {
    const at = this.#addEntry();
    this.#unsaved.writeUInt32BE(first, at);
    this.#unsaved.writeUInt32BE(second, at + 4);
    if (third !== undefined) this.#unsaved.writeUInt32BE(third, at + 8);
  }

  appendBytes(entry: Buffer): void {
    const at = this.#addEntry();
    entry.copy(this.#unsaved, at);
  }

  async findLast(test: EntryTest, disk: Disk, path: string): Promise<Buffer | undefined | typeof DAMAGED> {
    for (;;) {
      const entry = this.findLastUnsaved(test);
      const saved = this.#saved;
      if (entry || !saved?.sizeBytes) return entry;
      if (this.#pages) return this.#pages.findLast(test, disk, path);
      if (!(await this.#checkOnce(saved, disk, path))) return DAMAGED;
    }
  }

  /** The first entry that fails `test`, and some of those after it. It is empty if all pass. */
  async findAfter(test: EntryTest, disk: Disk, path: string): Promise<Buffer | typeof DAMAGED> {
    for (;;) {
      const unsaved = this.#unsavedEntries();
      const passingCount = countPassing(unsaved, this.#entryBytes, test);
      const saved = this.#saved;
      if (passingCount > 0 || !saved?.sizeBytes) return unsaved.subarray(passingCount * this.#entryBytes);
      if (this.#pages) {
        const entries = await this.#pages.findAfter(test, disk, path);
        return entries === DAMAGED || entries.length > 0 ? entries : unsaved;
      }
      if (!(await this.#checkOnce(saved, disk, path))) return DAMAGED;
    }
  }

  findLastUnsaved(test: EntryTest): Buffer | undefined {
    return lastPassing(this.#unsavedEntries(), this.#entryBytes, test);
  }

  /** A copy of the unsaved entries that pass. */
  unsavedPrefix(test: EntryTest): IndexFile {
    const count = countPassing(this.#unsavedEntries(), this.#entryBytes, test);
    return this.#holding(this.#unsaved.subarray(0, count * this.#entryBytes));
  }

  /** A copy of the whole index in which every entry is unsaved. */
  async readAll(disk: Disk, path: string): Promise<IndexFile | typeof DAMAGED> {
    const saved = this.#saved;
    const unsaved = this.#unsavedEntries();
    if (!saved?.sizeBytes) return this.#holding(unsaved);
    const bytes = (await disk.readFile(path))?.subarray(0, saved.sizeBytes);
    if (bytes?.length !== saved.sizeBytes || crc32c(bytes) !== saved.checksum) return DAMAGED;
    return this.#holding(Buffer.concat([bytes, unsaved]));
  }

  /** The next lookup among the saved entries checks the whole file again. */
  unload(): void {
    this.#pages = undefined;
  }

  /** Fixes what to save as of now. Appends may go on while it is written, but no other save. */
  prepareSave(): IndexSave {
    const previous = this.#saved;
    if (previous && this.#unsavedBytes === 0) return { saved: previous, write: undefined };
    const position = previous?.sizeBytes ?? 0;
    const entries = this.#unsavedEntries();
    const saved = { sizeBytes: position + entries.length, checksum: crc32c(entries, previous?.checksum) };
    const write = async (disk: Disk, path: string): Promise<void> => {
      const file = disk.open(path, 'create');
      try {
        file.write(entries, position);
        await file.truncate(saved.sizeBytes);
        if (entries.length > 0) await file.sync();
      } finally {
        await file.close();
      }
      this.#saved = saved;
      if (position === 0) this.#pages = new IndexPages(this.#entryBytes);
      this.#pages?.extend(entries);
      this.#unsaved = copyOf(this.#unsavedEntries().subarray(entries.length));
      this.#unsavedBytes = this.#unsaved.length;
    };
    return { saved, write };
  }

  /** Returns where the new entry goes in `#unsaved`. */
  #addEntry(): number {
    const at = this.#unsavedBytes;
    if (at === this.#unsaved.length) {
      this.#unsaved = copyOf(this.#unsaved, Math.max(2 * at, MIN_CAPACITY_ENTRIES * this.#entryBytes));
    }
    this.#unsavedBytes += this.#entryBytes;
    return at;
  }

  /** Lookups that come during a check share it. */
  #checkOnce(saved: SavedIndex, disk: Disk, path: string): Promise<boolean> {
    return (this.#checking ??= this.#check(saved, disk, path).finally(() => (this.#checking = undefined)));
  }

  /** False if the file is missing or damaged. If more was saved meanwhile, it has to be called again. */
  async #check(saved: SavedIndex, disk: Disk, path: string): Promise<boolean> {
    const pages = await IndexPages.of(disk, path, this.#entryBytes, saved);
    if (pages === DAMAGED) return false;
    if (this.#saved === saved) this.#pages = pages;
    return true;
  }

  #unsavedEntries(): Buffer {
    return this.#unsaved.subarray(0, this.#unsavedBytes);
  }

  #holding(entries: Buffer): IndexFile {
    const index = new IndexFile(this.#entryBytes);
    index.#unsaved = copyOf(entries);
    index.#unsavedBytes = entries.length;
    return index;
  }
}
