/** What it costs to check batches that come back from the disk: `node --import tsx bench/cold-reads.ts [MiB]`. */
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { systemClock } from '@highwater/runtime/core';
import { crc32c } from '@node-rs/crc32';
import { buildBatch, type Log, LogStore, systemDisk } from '@highwater/log-engine';
import { markdownTable } from '../test/support/table.ts';

const MIB = 2 ** 20;
const MAX_CPU_SECONDS_PER_GIB = 0.5;
const VALUE_SIZES = [100, 1024, 16 * 1024, 300 * 1024, 600 * 1024, 3 * MIB];
/** What clients ask of a partition by default. */
const FETCH_BYTES = MIB;
/** A pass of so few fetches would mostly measure V8's compiler. Thousands of smaller ones first give it its work. */
const WARM_UP_FETCH_BYTES = 32 * 1024;
const ROUNDS = 5;
const CONFIG = {
  segmentBytes: 2 ** 30,
  segmentMs: Infinity,
  indexIntervalBytes: 4096,
  retentionMs: Infinity,
  retentionBytes: Infinity,
  flushMessages: Infinity,
  flushMs: Infinity,
};

/** Opens the log anew, so that nothing in it is taken on trust. */
async function withLog<T>(folder: string, use: (log: Log) => Promise<T>): Promise<T> {
  const limits = { maxOpenFiles: 16, maxUnflushedBytes: Infinity };
  const store = new LogStore({
    disk: systemDisk,
    clock: systemClock,
    ...limits,
    onLogFailure: () => undefined,
  });
  try {
    return await use(await store.open(folder, CONFIG));
  } finally {
    await store.close();
  }
}

/**
 * Slices the whole log as a consumer's fetches would, and sends nothing. Returns CPU seconds per GiB, of all threads.
 * That includes the lookups in the index, which an unchecked fetch needs too.
 */
async function checkAll(log: Log, recordsPerByte: number, maxBytes = FETCH_BYTES): Promise<number> {
  const before = process.cpuUsage();
  for (let offset = 0; offset < log.logEndOffset;) {
    const slice = await log.read({ offset, maxOffset: Infinity, maxBytes, minOneBatch: true });
    if (slice === undefined) throw new Error(`Nothing to read at offset ${offset}`);
    offset += Math.round(slice.sizeBytes * recordsPerByte);
    slice.release();
  }
  return costSince(before, log.sizeBytes);
}

/** The least that any check can cost on this machine: to read the file once, and checksum it as one piece. */
async function readAndChecksum(folder: string): Promise<number> {
  const buffer = Buffer.alloc(FETCH_BYTES);
  const file = systemDisk.open(join(folder, `${'0'.repeat(20)}.log`), 'existing');
  const before = process.cpuUsage();
  let position = 0;
  for (let readBytes = buffer.length; readBytes === buffer.length; position += readBytes) {
    readBytes = await file.read(buffer, position);
    crc32c(buffer);
  }
  file.closeSync();
  return costSince(before, position);
}

function costSince(before: NodeJS.CpuUsage, sizeBytes: number): number {
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6 / (sizeBytes / 2 ** 30);
}

function dropFromPageCache(folder: string): void {
  for (const name of readdirSync(folder))
    execFileSync('dd', [`if=${join(folder, name)}`, 'iflag=nocache', 'count=0', 'status=none']);
}

/** Returns the size of a batch, and the costs of: the check, the check of evicted data, a bare read and CRC. */
async function measure(folder: string, valueBytes: number, sizeBytes: number): Promise<number[]> {
  const batch = buildBatch([{ value: randomBytes(valueBytes) }]);
  await withLog(folder, async (log) => {
    for (let written = 0; written < sizeBytes; written += batch.length) log.appendAsLeader(batch, 0);
    await log.flush();
  });
  const check = (maxBytes?: number): Promise<number> =>
    withLog(folder, (log) => checkAll(log, 1 / batch.length, maxBytes));
  await check(WARM_UP_FETCH_BYTES);
  await check();
  const cached = await medianOf(check);
  const floor = await medianOf(() => readAndChecksum(folder));
  const evicted = await medianOf(() => {
    dropFromPageCache(folder);
    return check();
  });
  return [batch.length, cached, evicted, floor];
}

async function medianOf(measureOnce: () => Promise<number>): Promise<number> {
  const costs: number[] = [];
  while (costs.length < ROUNDS) costs.push(await measureOnce());
  return costs.sort((a, b) => a - b)[ROUNDS >> 1] ?? NaN;
}

const sizeMiB = Number(process.argv[2] ?? 512);
if (!(sizeMiB >= 16 && sizeMiB <= 1000)) throw new Error('Give the size of each log in MiB, from 16 to 1000');
const root = mkdtempSync(join(tmpdir(), 'highwater-cold-reads-'));
try {
  const rows: string[][] = [];
  for (const valueBytes of VALUE_SIZES) {
    const folder = join(root, String(valueBytes));
    const [batchBytes, ...costs] = await measure(folder, valueBytes, sizeMiB * MIB);
    rmSync(folder, { recursive: true });
    rows.push([String(batchBytes), ...costs.map((cost) => cost.toFixed(2))]);
    // The second figure includes the kernel's work of reading from the device, which a fetch costs in any case.
    if ((costs[0] ?? Infinity) > MAX_CPU_SECONDS_PER_GIB) process.exitCode = 1;
  }
  console.log(
    markdownTable(
      ['Batch, bytes', 'Check, CPU s/GiB', 'With the read from the disk', 'A bare read and CRC'],
      rows,
    ),
  );
} finally {
  rmSync(root, { recursive: true, force: true });
}
