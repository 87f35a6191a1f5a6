export * from './records/index.ts';

export { DataFolderError, openDataFolder } from './disk/data-folder.ts';
export type { DataFolder, DataFolderErrorCode, DataFolderOptions } from './disk/data-folder.ts';
export type { Disk, DiskFile, FolderLock } from './disk/disk.ts';
export type { DiskSpace } from './disk/disk-space.ts';
export { mkdirDurably, writeFileAtomically } from './disk/durable.ts';
export { LogClosedError, LogDamagedError, LogFailedError, NewerFormatError } from './errors.ts';
export type {
  CompactionConfig,
  CompactionOptions,
  CompactionResult,
  EpochEnd,
  FollowerAppendResult,
  LeaderAppendResult,
  Log,
  LogConfig,
  LogSlice,
  ReadRequest,
  RecoveryReport,
  TimestampedOffset,
  VerifyResult,
} from './log.ts';
export { parseSegmentFileName } from './disk/file-names.ts';
export { scanBatches } from './segment/scan.ts';
export { LogStore } from './store/log-store.ts';
export type { LogStoreOptions } from './store/log-store.ts';
export { defaultMaxUnflushedBytes } from './system/memory.ts';
export { systemDisk } from './system/system-disk.ts';
export { Journal } from './journal.ts';
