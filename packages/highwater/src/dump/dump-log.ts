import { type FileHandle, open, readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { CorruptBatchError, parseSegmentFileName, readRecords } from '@highwater/log-engine';
import type { JsonFlags } from '../flags/common.ts';
import { CommandError, ExitCode, usageError } from '../terminal/failure.ts';
import { toJson, writeOut } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { batchEntry, describeEntry, type Entry, recordEntry, type Summary } from './entries.ts';
import { readSegment } from './read-segment.ts';

const FLUSH_CHARS = 64 * 1024;
/** A record of that size still fits in one string, escaped. */
const READ_LIMITS = { maxDecompressedBytes: 64 * 1024 * 1024 };
const WHAT_TO_GIVE =
  "Give a segment's .log file, or a partition's folder such as data/broker-1/partitions/TOPIC-0.ID";

export type DumpFlags = JsonFlags & { readonly records?: boolean };

/** Prints the log at `path`. It opens files for reading only and takes no lock, so a broker may be using them. */
export async function dumpLog(path: string, flags: DumpFlags): Promise<void> {
  const dump = new Dump(flags);
  try {
    const files = await segmentsAt(path);
    // On a terminal the lines are progress enough.
    if (!process.stdout.isTTY) dump.showProgress(files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0));
    for (const { file } of files) {
      const handle = await open(file, 'r').catch(unlessRemoved);
      if (handle !== undefined) await dump.addSegment(file, handle).finally(() => handle.close());
    }
    await dump.addSummary();
  } catch (error) {
    if (!(error instanceof Error && 'syscall' in error)) throw error;
    throw new CommandError('FAILED', `Cannot read ${path}: ${error.message}`, WHAT_TO_GIVE);
  } finally {
    await dump.end();
  }
}

async function segmentsAt(path: string): Promise<{ file: string; sizeBytes: number }[]> {
  const stats = await stat(path);
  const kind = parseSegmentFileName(basename(path))?.kind ?? 'log';
  if (stats.isFile() && kind === 'log') return [{ file: path, sizeBytes: stats.size }];
  const names = stats.isDirectory() ? await readdir(path) : [];
  const segments = [];
  for (const name of names.filter((each) => parseSegmentFileName(each)?.kind === 'log').sort()) {
    const file = join(path, name);
    const found = await stat(file).catch(unlessRemoved);
    if (found?.isFile() === true) segments.push({ file, sizeBytes: found.size });
  }
  if (segments.length > 0) return segments;
  throw usageError(`${path} ${stats.isDirectory() ? 'holds no segment' : 'is no segment'}`, WHAT_TO_GIVE);
}

/** Retention or compaction may take a segment away at any time. */
function unlessRemoved(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
  throw error;
}

class Dump {
  readonly #flags: DumpFlags;
  readonly #summary: Summary = {
    type: 'summary',
    segmentCount: 0,
    batchCount: 0,
    recordCount: 0,
    sizeBytes: 0,
    damageCount: 0,
  };
  #progress: Progress | undefined;
  #text = '';

  constructor(flags: DumpFlags) {
    this.#flags = flags;
  }

  showProgress(totalBytes: number): void {
    this.#progress = new Progress({ label: 'Reading', unit: 'batches', totalBytes });
  }

  /** Offsets are checked within each file only: beside a compaction, one file may for a moment overlap the next. */
  async addSegment(file: string, handle: FileHandle): Promise<void> {
    const { size: sizeBytes } = await handle.stat();
    const summary = this.#summary;
    summary.segmentCount++;
    await this.#add({ type: 'segment', file, sizeBytes });
    let nextOffset = parseSegmentFileName(basename(file))?.baseOffset ?? 0;
    for await (const piece of readSegment(handle, sizeBytes)) {
      const damaged = (message: string): Promise<void> => this.#addDamage(file, piece.position, message);
      if ('unreadable' in piece) return damaged(piece.unreadable);
      const entry = batchEntry(piece.batch, piece.position);
      summary.batchCount++;
      summary.sizeBytes += entry.sizeBytes;
      if (this.#progress)
        Object.assign(this.#progress, { count: summary.batchCount, bytes: summary.sizeBytes });
      await this.#add(entry);
      if (!entry.isCrcValid) {
        await damaged('The batch fails its CRC check');
        continue;
      }
      // The CRC does not cover the base offset.
      if (entry.baseOffset < nextOffset)
        await damaged(`The batch starts at offset ${entry.baseOffset}, where ${nextOffset} or more is due`);
      nextOffset = entry.lastOffset + 1;
      // A marker's one record is no producer's, and its line has said all that it holds.
      if (entry.coordinatorEpoch !== null) continue;
      summary.recordCount += entry.recordCount;
      if (this.#flags.records === true) await this.#addRecords(piece.batch, damaged);
    }
  }

  addSummary(): Promise<void> {
    return this.#add(this.#summary);
  }

  async end(): Promise<void> {
    this.#progress?.end();
    await this.#flush();
  }

  async #addRecords(batch: Buffer, damaged: (message: string) => Promise<void>): Promise<void> {
    try {
      for (const record of await readRecords(batch, READ_LIMITS)) await this.#add(recordEntry(record));
    } catch (error) {
      if (!(error instanceof CorruptBatchError)) throw error;
      if (error.code === 'BATCH_TOO_LARGE')
        throw new CommandError('FAILED', error.message, 'Leave out --records.');
      await damaged(error.message);
    }
  }

  #addDamage(file: string, position: number, message: string): Promise<void> {
    this.#summary.damageCount++;
    process.exitCode = ExitCode.FOUND_PROBLEM;
    return this.#add({ type: 'damage', file, position, message });
  }

  async #add(entry: Entry): Promise<void> {
    this.#text += `${this.#flags.json === true ? toJson(entry) : describeEntry(entry)}\n`;
    if (this.#text.length >= FLUSH_CHARS) await this.#flush();
  }

  async #flush(): Promise<void> {
    const text = this.#text;
    this.#text = '';
    this.#progress?.clear();
    if (text !== '') await writeOut(text);
  }
}
