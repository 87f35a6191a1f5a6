import { dirname } from 'node:path';
import { errorCode } from '../errors.ts';
import type { Disk } from './disk.ts';

const TEMPORARY_SUFFIX = '.tmp';

/** After a crash the file is the old one or the new one. Calls for one path must not overlap. */
export async function writeFileAtomically(disk: Disk, path: string, bytes: Buffer): Promise<void> {
  await disk.writeFile(path + TEMPORARY_SUFFIX, bytes);
  await disk.rename(path + TEMPORARY_SUFFIX, path);
  await disk.syncFolder(dirname(path));
}

/** Creates a folder and its missing parents so that they survive a power cut. */
export async function mkdirDurably(disk: Disk, path: string): Promise<void> {
  const names = await disk.list(path);
  if (names?.length) return;
  if (!names) {
    await mkdirDurably(disk, dirname(path));
    await disk.mkdir(path);
  }
  try {
    // Also for an empty folder that was there: its maker may have been killed before this step.
    await disk.syncFolder(dirname(path));
  } catch (error) {
    // An operator may hand us a folder inside one that we cannot read.
    if (!names || errorCode(error) !== 'EACCES') throw error;
  }
}
