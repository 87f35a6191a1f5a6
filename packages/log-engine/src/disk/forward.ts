/** Every call of a disk or a file as a plain function, for a wrapper that replaces a few and passes on the rest. */
import type { Disk, DiskFile } from './disk.ts';

export function callsOfDisk(disk: Disk): Disk {
  return {
    locksOpenFiles: disk.locksOpenFiles === true,
    open: (path, mode) => disk.open(path, mode),
    readFile: (path) => disk.readFile(path),
    writeFile: (path, bytes) => disk.writeFile(path, bytes),
    sizeOf: (path) => disk.sizeOf(path),
    list: (path) => disk.list(path),
    space: (path) => disk.space(path),
    mkdir: (path) => disk.mkdir(path),
    rename: (from, to) => disk.rename(from, to),
    remove: (path) => disk.remove(path),
    syncFolder: (path) => disk.syncFolder(path),
    lockFolder: (path) => disk.lockFolder(path),
  };
}

export function callsOfFile(file: DiskFile): DiskFile {
  return {
    fd: file.fd,
    write: (bytes, position) => file.write(bytes, position),
    tryRead: (target, position, isRecent) => file.tryRead(target, position, isRecent),
    read: (target, position) => file.read(target, position),
    truncate: (sizeBytes) => file.truncate(sizeBytes),
    truncateSync: (sizeBytes) => file.truncateSync(sizeBytes),
    sync: () => file.sync(),
    closeSync: () => file.closeSync(),
    close: () => file.close(),
  };
}
