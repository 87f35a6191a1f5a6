/** An open file. It stays usable after its name has been removed. */
export interface DiskFile {
  /** The operating system's descriptor, or undefined on a simulated disk. */
  readonly fd: number | undefined;
  /** Copies `bytes` into the page cache. If it throws, any prefix of them may have been written. */
  write(bytes: Buffer, position: number): void;
  /**
   * Fills all of `target` without waiting for the device, or returns false. A disk that cannot tell what
   * is cached goes by `isRecent`, which says that these bytes were written moments ago.
   */
  tryRead(target: Buffer, position: number, isRecent: boolean): boolean;
  /** Waits for the device off the event loop. Resolves with the number of bytes read, which is short only at the end of the file. */
  read(target: Buffer, position: number): Promise<number>;
  truncate(sizeBytes: number): Promise<void>;
  /** Only for dropping a few blocks, so that a write which found no room can be undone or tried again at once. */
  truncateSync(sizeBytes: number): void;
  /** Makes the content and size durable, but not the name: that takes `Disk.syncFolder`. */
  sync(): Promise<void>;
  /** Only for a file that still has a name: the last close of a removed file frees its blocks, which is slow. */
  closeSync(): void;
  close(): Promise<void>;
}

export interface FolderLock {
  release(): Promise<void>;
}

/**
 * The file system. Production passes `systemDisk`; tests and the simulator pass a `MemoryDisk`.
 * Nothing survives a power cut until it has been synced. Errors carry Node's `code`, such as `ENOSPC`.
 */
export interface Disk {
  /** True on Windows, where a file that is open, and the folder around it, cannot be replaced, renamed or removed. */
  readonly locksOpenFiles?: boolean;
  /** Opens for reading and writing. `create` makes the file if it is missing, and never empties it. */
  open(path: string, mode: 'existing' | 'create'): DiskFile;
  /** Undefined if there is no such file. */
  readFile(path: string): Promise<Buffer | undefined>;
  /** Creates or overwrites a file and syncs its content. */
  writeFile(path: string, bytes: Buffer): Promise<void>;
  /** Undefined if there is no such file. */
  sizeOf(path: string): Promise<number | undefined>;
  /** The names in a folder, sorted, or undefined if there is no such folder. */
  list(path: string): Promise<string[] | undefined>;
  /** The size of the file system that holds `path`, and the room on it. Undefined if that cannot be told. */
  space(path: string): Promise<{ readonly totalBytes: number; readonly usableBytes: number } | undefined>;
  /** Creates a folder and its missing parents. */
  mkdir(path: string): Promise<void>;
  /** Renames within one folder, replacing a file of the new name. */
  rename(from: string, to: string): Promise<void>;
  /** Removes a file, or a folder with all that is in it. A missing path is no error. */
  remove(path: string): Promise<void>;
  /** Makes the creations, renames and removals in a folder durable. */
  syncFolder(path: string): Promise<void>;
  /** Undefined if anyone holds the lock, this process included. A lock ends with its process. */
  lockFolder(path: string): Promise<FolderLock | undefined>;
}
