export * from './records/index.ts';

export { type DataFolder, DataFolderError, openDataFolder } from './disk/data-folder.ts';
export type { Disk, DiskFile, FolderLock } from './disk/disk.ts';
export type { DiskSpace } from './disk/disk-space.ts';
export { writeFileAtomically } from './disk/durable.ts';
export { parseSegmentFileName } from './disk/file-names.ts';
export { LogClosedError, LogDamagedError, LogFailedError, NewerFormatError } from './errors.ts';
export type * from './log.ts';
export { scanBatches } from './segment/scan.ts';
export { Journal } from './store/journal.ts';
export { LogStore, type LogStoreOptions } from './store/log-store.ts';
export { defaultMaxUnflushedBytes } from './system/memory.ts';
export { systemDisk } from './system/system-disk.ts';
