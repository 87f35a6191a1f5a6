import fs from 'node:fs';
import { mkdir, open, readdir, readFile, rename, rm, stat, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Disk, DiskFile } from '../disk/disk.ts';
import { errorCode } from '../errors.ts';
import { lockFolder } from './folder-lock.ts';
import { loadLibc, type Libc } from './libc.ts';

const read = promisify(fs.read);
const ftruncate = promisify(fs.ftruncate);
const fdatasync = promisify(fs.fdatasync);
const close = promisify(fs.close);

/**
 * `read` copies cached bytes on the event loop, because a trip to the thread pool costs as much CPU as copying
 * a MiB. All files together copy less than twice this much before sockets and timers get to run.
 */
const LOOP_READ_BYTES = 1024 * 1024;
let loopBytesLeft = LOOP_READ_BYTES;
let nextIteration: Promise<void> | undefined;

function startIteration(): void {
  loopBytesLeft = LOOP_READ_BYTES;
  nextIteration = undefined;
}

class SystemFile implements DiskFile {
  readonly fd: number;
  readonly #libc: () => Libc;
  #canProbe = true;

  constructor(fd: number, libc: () => Libc) {
    this.fd = fd;
    this.#libc = libc;
  }

  write(bytes: Buffer, position: number): void {
    // After a short write, the next call either finishes or reports the cause.
    for (let done = 0; done < bytes.length;) {
      const writtenBytes = fs.writeSync(this.fd, bytes, done, bytes.length - done, position + done);
      if (writtenBytes === 0) throw Object.assign(new Error('EIO: the disk took no bytes'), { code: 'EIO' });
      done += writtenBytes;
    }
  }

  tryRead(target: Buffer, position: number, isRecent: boolean): boolean {
    const cachedBytes = this.#readCached(target, position);
    if (cachedBytes !== undefined) return cachedBytes === target.length;
    try {
      return isRecent && fs.readSync(this.fd, target, 0, target.length, position) === target.length;
    } catch {
      // The caller now reads off the loop, which meets the error again and reports it.
      return false;
    }
  }

  async read(target: Buffer, position: number): Promise<number> {
    let done = 0;
    if (target.length <= LOOP_READ_BYTES) {
      while (loopBytesLeft <= 0) await (nextIteration ??= setImmediate().then(startIteration));
      done = this.#readCached(target, position) ?? 0;
      loopBytesLeft -= done;
    }
    while (done < target.length) {
      const { bytesRead } = await read(this.fd, target, done, target.length - done, position + done);
      if (bytesRead === 0) break;
      done += bytesRead;
    }
    return done;
  }

  truncate(sizeBytes: number): Promise<void> {
    return ftruncate(this.fd, sizeBytes);
  }

  truncateSync(sizeBytes: number): void {
    fs.ftruncateSync(this.fd, sizeBytes);
  }

  sync(): Promise<void> {
    return fdatasync(this.fd);
  }

  closeSync(): void {
    fs.closeSync(this.fd);
  }

  close(): Promise<void> {
    return close(this.fd);
  }

  /** Undefined if this file system cannot tell what is cached. */
  #readCached(target: Buffer, position: number): number | undefined {
    const readBytes = this.#canProbe ? this.#libc().readCached(this.fd, target, position) : 'unsupported';
    if (readBytes !== 'unsupported') return readBytes;
    this.#canProbe = false;
    return undefined;
  }
}

async function unlessMissing<T>(result: Promise<T>): Promise<T | undefined> {
  try {
    return await result;
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

async function writeFile(path: string, bytes: Buffer): Promise<void> {
  const file = await open(path, 'w');
  try {
    await file.writeFile(bytes);
    await file.datasync();
  } finally {
    await file.close();
  }
}

/** Node's own `recursive` never returns where a folder that exists refuses children with ENOENT, as /proc does. */
async function makeFolders(path: string, hasParent = false): Promise<void> {
  try {
    await mkdir(path);
  } catch (error) {
    if (errorCode(error) === 'EEXIST' && (await stat(path)).isDirectory()) return;
    if (errorCode(error) !== 'ENOENT' || hasParent || dirname(path) === path) throw error;
    await makeFolders(dirname(path));
    await makeFolders(path, true);
  }
}

async function syncFolder(path: string): Promise<void> {
  // Windows has no call for this.
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

export function createSystemDisk(libc: () => Libc): Disk {
  const { O_RDWR, O_CREAT } = fs.constants;
  return {
    locksOpenFiles: process.platform === 'win32',
    open: (path, mode) =>
      new SystemFile(fs.openSync(path, mode === 'create' ? O_RDWR | O_CREAT : O_RDWR), libc),
    readFile: (path) => unlessMissing(readFile(path)),
    writeFile,
    sizeOf: async (path) => (await unlessMissing(stat(path)))?.size,
    list: async (path) => (await unlessMissing(readdir(path)))?.sort(),
    async space(path) {
      const stats = await statfs(path).catch(() => undefined);
      // Some network file systems claim more than a number can count.
      const bytesOf = (blocks: number): number =>
        Math.min(blocks * (stats?.bsize ?? 0), Number.MAX_SAFE_INTEGER);
      return stats && { totalBytes: bytesOf(stats.blocks), usableBytes: bytesOf(stats.bavail) };
    },
    mkdir: makeFolders,
    rename,
    remove: (path) => rm(path, { recursive: true, force: true }),
    syncFolder,
    lockFolder: (path) => lockFolder(libc(), path),
  };
}

export const systemDisk: Disk = createSystemDisk(loadLibc);
