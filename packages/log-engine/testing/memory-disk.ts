import { posix } from 'node:path';
import type { Disk, DiskFile, FolderLock } from '../src/disk/disk.ts';
import { Machine, namesOf, openFile, systemError } from './machine.ts';
import type { DiskFault, DiskOperation, DiskScheduler } from './machine.ts';
import { MemoryFile, MemoryFolder, type Random } from './memory-nodes.ts';

class ProcessDisk implements Disk {
  readonly #machine: Machine;
  readonly #life: () => number;

  constructor(machine: Machine, life: () => number) {
    this.#machine = machine;
    this.#life = life;
  }

  get locksOpenFiles(): boolean {
    return this.#machine.locksOpenFiles;
  }

  open(path: string, mode: 'existing' | 'create'): DiskFile {
    if (this.#life() !== this.#machine.life) throw systemError('EIO', path);
    return openFile(this.#machine, this.#life(), path, this.#machine.file(path, mode));
  }

  readFile(path: string): Promise<Buffer | undefined> {
    return this.#later('read', path, (machine) => {
      return machine.find(path) && Buffer.from(machine.read(machine.file(path, 'existing'), path));
    });
  }

  async writeFile(path: string, bytes: Buffer): Promise<void> {
    const file = await this.#later('write', path, (machine) => {
      const emptied = machine.file(path, 'create');
      emptied.change({ sizeBytes: 0 });
      machine.write(emptied, path, bytes, 0);
      return emptied;
    });
    await this.#later('sync', path, (machine) => machine.sync(file, path, file.unsynced.mark));
  }

  sizeOf(path: string): Promise<number | undefined> {
    return this.#later(
      'other',
      path,
      (machine) => machine.find(path) && machine.file(path, 'existing').bytes.length,
    );
  }

  space(): ReturnType<Disk['space']> {
    const { capacityBytes: totalBytes, usableBytes } = this.#machine;
    return Promise.resolve(totalBytes === Infinity ? undefined : { totalBytes, usableBytes });
  }

  list(path: string): Promise<string[] | undefined> {
    return this.#later(
      'other',
      path,
      (machine) => machine.find(path) && [...machine.folder(path).entries.keys()].sort(),
    );
  }

  mkdir(path: string): Promise<void> {
    return this.#later('other', path, (machine) => {
      let folder = machine.root;
      for (const name of namesOf(path)) {
        const node = folder.entries.get(name) ?? new MemoryFolder();
        if (node instanceof MemoryFile) throw systemError('ENOTDIR', path);
        if (!folder.entries.has(name)) folder.change([name, node]);
        folder = node;
      }
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.#later('other', from, (machine) => {
      const folder = machine.folder(posix.dirname(from));
      const node = machine.find(from);
      const replaced = machine.find(to);
      if (!node) throw systemError('ENOENT', from);
      if (folder !== machine.folder(posix.dirname(to))) throw systemError('EXDEV', to);
      if (replaced instanceof MemoryFolder && replaced.entries.size > 0) throw systemError('ENOTEMPTY', to);
      for (const path of [from, to]) machine.assertUnlocked(path);
      folder.change([posix.basename(from), undefined], [posix.basename(to), node]);
    });
  }

  async remove(path: string): Promise<void> {
    const node = await this.#later('other', path, (machine) => machine.find(path));
    if (!node) return;
    // Entry by entry, so that a crash can leave a folder half removed.
    if (node instanceof MemoryFolder) {
      for (const name of [...node.entries.keys()]) await this.remove(posix.join(path, name));
    }
    await this.#later('other', path, (machine) => {
      machine.assertUnlocked(path);
      if (machine.find(path)) machine.folder(posix.dirname(path)).change([posix.basename(path), undefined]);
    });
  }

  async syncFolder(path: string): Promise<void> {
    const folder = await this.#later('other', path, (machine) => machine.folder(path));
    const { mark } = folder.unsynced;
    await this.#later('sync', path, (machine) => machine.sync(folder, path, mark));
  }

  lockFolder(path: string): Promise<FolderLock | undefined> {
    const life = this.#life();
    return this.#later('other', path, (machine) => {
      const folder = machine.folder(path);
      if (machine.locked.has(folder)) return undefined;
      machine.locked.add(folder);
      const unlock = (): void => {
        machine.locked.delete(folder);
      };
      return { release: () => machine.later(life, 'other', path, unlock) };
    });
  }

  #later<T>(operation: DiskOperation, path: string, effect: (machine: Machine) => T): Promise<T> {
    return this.#machine.later(this.#life(), operation, path, () => effect(this.#machine));
  }
}

/** One machine's disk, in memory and deterministic, with the faults of a real one. */
export class MemoryDisk extends ProcessDisk {
  readonly #machine: Machine;

  /** Without a scheduler, asynchronous calls take effect in a microtask. */
  constructor(options: { readonly schedule?: DiskScheduler } = {}) {
    const machine = new Machine(options.schedule ?? ((run) => queueMicrotask(run)));
    super(machine, () => machine.life);
    this.#machine = machine;
  }

  get counts(): Readonly<Machine['counts'] & { openFiles: number }> {
    return { ...this.#machine.counts, openFiles: this.#machine.descriptors.size };
  }

  /**
   * The disk as the process that runs now sees it. After `kill` or `powerCut` this view is dead for good,
   * so that code left over from that process cannot touch the files of the next.
   */
  forProcess(): Disk {
    const { life } = this.#machine;
    return new ProcessDisk(this.#machine, () => life);
  }

  /** kill -9: ends open files, locks and calls under way, and keeps the page cache. */
  kill(): void {
    this.#machine.life++;
    this.#machine.locked.clear();
    this.#machine.descriptors.clear();
  }

  /** `kill`, and then drops, tears or keeps each thing that was not synced. `() => 0` drops all of it. */
  powerCut(random: Random): void {
    this.kill();
    this.#machine.root.powerCut(random);
  }

  /** Gives the disk a size, before a process starts on it. A write takes what fits, and then fails with ENOSPC. */
  setCapacity(sizeBytes: number): void {
    this.#machine.capacityBytes = sizeBytes;
  }

  /** Another program takes all but `leftBytes` of the room that is left now. The disk must have a size. */
  fill(leftBytes = 0): void {
    if (this.#machine.capacityBytes === Infinity) throw new Error('A disk without a size cannot be filled');
    this.#machine.foreignBytes += Math.max(0, this.#machine.usableBytes - leftBytes);
  }

  /** Gives back all that `fill` took. */
  free(): void {
    this.#machine.foreignBytes = 0;
  }

  /**
   * Turns on Windows's rule, in its strictest form, before a process starts on the disk: a file that is open, and the
   * folders around it, cannot be replaced, renamed or removed.
   */
  lockOpenFiles(): void {
    this.#machine.locksOpenFiles = true;
  }

  failNext(fault: DiskFault): void {
    this.#machine.faults.push(fault);
  }

  /** Drops the faults that have not struck yet. */
  heal(): void {
    this.#machine.faults.length = 0;
  }

  flipBit(path: string, position: number, bit = 0): void {
    const file = this.#machine.file(path, 'existing');
    if (position >= file.bytes.length) throw new RangeError(`${path} has no byte ${position}`);
    file.flipBit(position, bit);
  }

  /** Makes `tryRead` refuse these bytes until the next power cut. */
  makeCold(path: string, start = 0, end = Infinity): void {
    this.#machine.file(path, 'existing').coldRanges.push({ start, end });
  }
}
