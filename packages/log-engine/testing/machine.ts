import { posix } from 'node:path';
import type { DiskFile } from '../src/disk/disk.ts';
import { MemoryFile, MemoryFolder, type MemoryNode } from './memory-nodes.ts';

export type DiskOperation = 'read' | 'write' | 'sync' | 'other';

/** Decides when an asynchronous call takes effect, by calling `run` once. */
export type DiskScheduler = (run: () => void, operation: DiskOperation, path: string) => void;

export interface DiskFault {
  readonly operation: 'read' | 'write' | 'sync';
  readonly code: 'ENOSPC' | 'EIO' | 'EMFILE';
  /** Limits the fault to the paths that match. */
  readonly path?: RegExp;
  /** How much of a failing write reaches the file. The default is half. */
  readonly writtenBytes?: number;
}

/** What a machine's processes share. */
export class Machine {
  readonly root = new MemoryFolder();
  readonly faults: DiskFault[] = [];
  readonly locked = new Set<MemoryFolder>();
  readonly counts = { writes: 0, syncs: 0, reads: 0 };
  /** One entry for each descriptor. */
  readonly descriptors = new Set<{ readonly file: MemoryFile }>();
  locksOpenFiles = false;
  capacityBytes = Infinity;
  /** What other programs hold of the capacity. */
  foreignBytes = 0;
  /** Rises whenever the process dies. */
  life = 0;
  readonly schedule: DiskScheduler;

  constructor(schedule: DiskScheduler) {
    this.schedule = schedule;
  }

  get usableBytes(): number {
    if (this.capacityBytes === Infinity) return Infinity;
    return Math.max(0, this.capacityBytes - this.foreignBytes - sizeOf(this.root));
  }

  find(path: string): MemoryNode | undefined {
    let node: MemoryNode | undefined = this.root;
    for (const name of namesOf(path)) {
      if (node instanceof MemoryFile) throw systemError('ENOTDIR', path);
      node = node?.entries.get(name);
    }
    return node;
  }

  folder(path: string): MemoryFolder {
    const node = this.find(path);
    if (node instanceof MemoryFolder) return node;
    throw systemError(node ? 'ENOTDIR' : 'ENOENT', path);
  }

  file(path: string, mode: 'existing' | 'create'): MemoryFile {
    const node = this.find(path);
    if (node instanceof MemoryFile) return node;
    if (node || mode === 'existing') throw systemError(node ? 'EISDIR' : 'ENOENT', path);
    const file = new MemoryFile();
    this.folder(posix.dirname(path)).change([posix.basename(path), file]);
    return file;
  }

  /** Under Windows's rule, throws if the file at `path`, or any below it, is open. */
  assertUnlocked(path: string): void {
    const node = this.locksOpenFiles ? this.find(path) : undefined;
    if (node instanceof MemoryFolder) {
      for (const name of node.entries.keys()) this.assertUnlocked(posix.join(path, name));
    } else if (node && [...this.descriptors].some(({ file }) => file === node))
      throw systemError('EPERM', path);
  }

  write(file: MemoryFile, path: string, bytes: Buffer, position: number): void {
    this.counts.writes++;
    const fault = this.#takeFault('write', path);
    const fittingBytes = Math.max(0, file.bytes.length + this.usableBytes - position);
    const writtenBytes = Math.min(
      fittingBytes,
      fault ? (fault.writtenBytes ?? bytes.length >>> 1) : Infinity,
    );
    file.change({ position, bytes: Buffer.from(bytes.subarray(0, writtenBytes)) });
    if (fault || writtenBytes < bytes.length) throw systemError(fault?.code ?? 'ENOSPC', path);
  }

  read(file: MemoryFile, path: string): Buffer {
    this.counts.reads++;
    const fault = this.#takeFault('read', path);
    if (fault) throw systemError(fault.code, path);
    return file.bytes;
  }

  /** As on Linux, a failed sync leaves the data readable but never writes it, and the next one succeeds. */
  sync(node: MemoryNode, path: string, mark: number): void {
    this.counts.syncs++;
    const fault = this.#takeFault('sync', path);
    if (!fault) return node.sync(mark);
    if (node instanceof MemoryFile) node.unsynced.take(mark);
    throw systemError(fault.code, path);
  }

  /** A call whose process has died has no effect and never returns. */
  later<T>(life: number, operation: DiskOperation, path: string, effect: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = (): void => {
        if (life !== this.life) return;
        try {
          resolve(effect());
        } catch (error) {
          reject(error instanceof Error ? error : new Error(String(error)));
        }
      };
      if (life === this.life) this.schedule(run, operation, path);
    });
  }

  #takeFault(operation: DiskFault['operation'], path: string): DiskFault | undefined {
    const at = this.faults.findIndex(
      (fault) => fault.operation === operation && fault.path?.test(path) !== false,
    );
    return at < 0 ? undefined : this.faults.splice(at, 1)[0];
  }
}

export function openFile(machine: Machine, life: number, path: string, file: MemoryFile): DiskFile {
  const descriptor = { file };
  let isOpen = true;
  const assertOpen = (): void => {
    if (!isOpen || life !== machine.life) throw systemError('EBADF', path);
  };
  const later = <T>(operation: DiskOperation, effect: () => T): Promise<T> =>
    machine.later(life, operation, path, () => {
      assertOpen();
      return effect();
    });
  const copy = (target: Buffer, position: number): number =>
    machine
      .read(file, path)
      .subarray(position, position + target.length)
      .copy(target);
  const closeSync = (): void => {
    assertOpen();
    isOpen = false;
    machine.descriptors.delete(descriptor);
  };
  machine.descriptors.add(descriptor);
  return {
    fd: undefined,
    write(bytes, position) {
      assertOpen();
      machine.write(file, path, bytes, position);
    },
    tryRead(target, position) {
      assertOpen();
      const end = position + target.length;
      if (file.coldRanges.some((cold) => cold.start < end && position < cold.end)) return false;
      if (machine.faults.some((fault) => fault.operation === 'read')) return false;
      return copy(target, position) === target.length;
    },
    read: (target, position) => later('read', () => copy(target, position)),
    truncate: (sizeBytes) => later('write', () => file.change({ sizeBytes })),
    truncateSync(sizeBytes) {
      assertOpen();
      file.change({ sizeBytes });
    },
    sync() {
      const { mark } = file.unsynced;
      return later('sync', () => machine.sync(file, path, mark));
    },
    closeSync,
    close: () => later('other', closeSync),
  };
}

function sizeOf(node: MemoryNode): number {
  if (node instanceof MemoryFile) return node.bytes.length;
  return [...node.entries.values()].reduce((sum, child) => sum + sizeOf(child), 0);
}

export function namesOf(path: string): string[] {
  return posix.resolve('/', path).split('/').filter(Boolean);
}

export function systemError(code: string, path: string): Error {
  return Object.assign(new Error(`${code}: ${path}`), { code });
}
