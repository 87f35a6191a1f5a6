import { join } from 'node:path';
import { Mutex } from '@highwater/runtime/core';
import { errorCode, errorMessage, NewerFormatError } from '../errors.ts';
import type { Disk, FolderLock } from './disk.ts';
import { DiskSpace } from './disk-space.ts';
import { mkdirDurably, writeFileAtomically } from './durable.ts';
import { encodeVersioned, readVersioned } from './versioned-file.ts';

const META_FILE = 'highwater.meta';

export type DataFolderErrorCode =
  | 'DATA_FOLDER_LOCKED'
  | 'DATA_FOLDER_UNWRITABLE'
  | 'DATA_FOLDER_NOT_A_FOLDER'
  | 'DATA_FOLDER_NEWER_FORMAT'
  | 'DATA_FOLDER_DAMAGED'
  | 'DATA_FOLDER_OTHER_ROLE'
  | 'DATA_FOLDER_OTHER_NODE';

export class DataFolderError extends Error {
  override readonly name = 'DataFolderError';
  readonly code: DataFolderErrorCode;

  constructor(code: DataFolderErrorCode, path: string, problem: string, cause?: unknown) {
    super(`The data folder ${path} ${problem}`, cause === undefined ? undefined : { cause });
    this.code = code;
  }
}

export interface DataFolderOptions {
  readonly role: 'broker' | 'controller';
  readonly nodeId: number;
  /** Called if the folder is new. The id tells a wiped disk from the one that was there before. */
  readonly newDirectoryId: () => string;
}

/** A folder that belongs to one node and is locked by this process. */
export interface DataFolder {
  readonly path: string;
  readonly directoryId: string;
  /** The owner starts its checks with `watch`. Closing the folder stops them. */
  readonly space: DiskSpace;
  /** For the metadata's log. Its writes may use up the folder's reserve, so they work on a full disk. */
  readonly metadataDisk: Disk;
  get(name: string): string | undefined;
  /** Durably stores a value, or removes it. `get` returns the old one until this resolves. */
  set(name: string, value: string | undefined): Promise<void>;
  /** Waits for pending writes and releases the lock. */
  close(): Promise<void>;
}

interface Meta {
  readonly role: string;
  readonly nodeId: number;
  readonly directoryId: string;
  readonly values: Readonly<Record<string, string>>;
}

/** Creates the folder if need be, locks it and checks whose it is. Throws only `DataFolderError`. */
export async function openDataFolder(
  disk: Disk,
  path: string,
  options: DataFolderOptions,
): Promise<DataFolder> {
  let lock: FolderLock | undefined;
  try {
    await mkdirDurably(disk, path);
    lock = await disk.lockFolder(path);
    if (!lock) throw new DataFolderError('DATA_FOLDER_LOCKED', path, 'is locked: another node is using it');
    const meta = await readMeta(disk, path, options);
    const space = await DiskSpace.open(disk, path);
    const metadataDisk = space.diskFor(() => 'metadata');
    // Written even if unchanged, so that a read-only disk stops start-up and not the first append.
    await writeMeta(metadataDisk, path, meta);
    await space.check();
    return lockedFolder({ path, space, metadataDisk }, lock, meta);
  } catch (error) {
    await lock?.release();
    throw explain(path, error);
  }
}

async function readMeta(disk: Disk, path: string, options: DataFolderOptions): Promise<Meta> {
  const { role, nodeId } = options;
  const loaded = await readVersioned<Meta>(disk, join(path, META_FILE), 'meta');
  if (loaded.state === 'missing') return { role, nodeId, directoryId: options.newDirectoryId(), values: {} };
  if (loaded.state !== 'intact') {
    throw new DataFolderError('DATA_FOLDER_DAMAGED', path, `has a damaged ${META_FILE}`);
  }
  const meta = loaded.value;
  if (meta.role !== role) {
    throw new DataFolderError('DATA_FOLDER_OTHER_ROLE', path, `belongs to a ${meta.role}, not to a ${role}`);
  }
  if (meta.nodeId !== nodeId) {
    const problem = `belongs to ${role} ${meta.nodeId}, not to ${role} ${nodeId}`;
    throw new DataFolderError('DATA_FOLDER_OTHER_NODE', path, problem);
  }
  return meta;
}

function writeMeta(disk: Disk, path: string, meta: Meta): Promise<void> {
  return writeFileAtomically(disk, join(path, META_FILE), encodeVersioned('meta', meta));
}

function lockedFolder(
  parts: Pick<DataFolder, 'path' | 'space' | 'metadataDisk'>,
  lock: FolderLock,
  meta: Meta,
): DataFolder {
  const { path, space, metadataDisk: disk } = parts;
  const mutex = new Mutex();
  let values = new Map(Object.entries(meta.values));
  let closing: Promise<void> | undefined;

  async function store(name: string, value: string | undefined): Promise<void> {
    const changed = new Map(values);
    if (value === undefined) changed.delete(name);
    else changed.set(name, value);
    try {
      await writeMeta(disk, path, { ...meta, values: Object.fromEntries(changed) });
    } catch (error) {
      throw explain(path, error);
    }
    values = changed;
  }

  return {
    ...parts,
    directoryId: meta.directoryId,
    get: (name) => values.get(name),
    set: (name, value) =>
      closing
        ? Promise.reject(new Error(`The data folder ${path} is closed`))
        : mutex.run(() => store(name, value)),
    close: () => (closing ??= mutex.run(() => space.close().then(() => lock.release()))),
  };
}

function explain(path: string, error: unknown): DataFolderError {
  if (error instanceof DataFolderError) return error;
  const wrap = (code: DataFolderErrorCode, problem: string): DataFolderError =>
    new DataFolderError(code, path, problem, error);
  if (error instanceof NewerFormatError)
    return wrap('DATA_FOLDER_NEWER_FORMAT', `is of a newer format: ${error.message}`);
  if (errorCode(error) === 'ENOTDIR') return wrap('DATA_FOLDER_NOT_A_FOLDER', 'is not a folder');
  return wrap('DATA_FOLDER_UNWRITABLE', `is not writable: ${errorMessage(error)}`);
}
