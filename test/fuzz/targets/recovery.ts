/** A log's folder after a clean stop or a crash, with some of its files damaged or gone. */
import { deepEqual, equal, ok } from 'node:assert/strict';
import {
  buildBatch,
  type Disk,
  type Log,
  type LogConfig,
  LogDamagedError,
  LogStore,
  NewerFormatError,
} from '@highwater/log-engine';
import { MemoryDisk } from '@highwater/log-engine/testing';
import { mutate } from '../mutate.ts';
import { type Attempt, refusal, REFUSED } from '../target.ts';

const FOLDER = '/orders-0';
const BATCH_COUNT = 14;
const RECORDS_PER_BATCH = 2;
const END_OFFSET = BATCH_COUNT * RECORDS_PER_BATCH;
const BATCHES_PER_EPOCH = 5;

const config: LogConfig = {
  segmentBytes: 500,
  indexIntervalBytes: 100,
  segmentMs: Infinity,
  retentionMs: Infinity,
  retentionBytes: Infinity,
  flushMessages: Infinity,
  flushMs: Infinity,
};
const clock = { nowMs: () => 0, monotonicMs: () => 0, schedule: () => ({ cancel() {} }) };

function open(disk: Disk): Promise<Log> {
  const limits = { maxOpenFiles: 10, maxUnflushedBytes: Infinity };
  return new LogStore({ disk, clock, ...limits, onLogFailure() {} }).open(FOLDER, config);
}

/** A record's time is its offset. */
function append(log: Log, index: number): Buffer {
  const baseSequence = index * RECORDS_PER_BATCH;
  const records = [0, 1].map((delta) => ({ timestampMs: baseSequence + delta, value: `record ${index}` }));
  const batch = buildBatch(records, { producerId: 7, producerEpoch: 0, baseSequence });
  equal(log.appendAsLeader(batch, Math.floor(index / BATCHES_PER_EPOCH)).kind, 'appended');
  return batch;
}

/** The files of a log that was closed after `closedCount` batches, and killed after the rest. */
async function written(closedCount: number): Promise<{ files: [string, Buffer][]; batches: Buffer[] }> {
  const disk = new MemoryDisk();
  let log = await open(disk.forProcess());
  const batches: Buffer[] = [];
  while (batches.length < BATCH_COUNT) {
    batches.push(append(log, batches.length));
    if (batches.length !== closedCount) continue;
    await log.close();
    log = await open(disk.forProcess());
  }
  disk.kill();
  const files: [string, Buffer][] = [];
  for (const name of (await disk.list(FOLDER)) ?? [])
    files.push([name, (await disk.readFile(`${FOLDER}/${name}`)) ?? Buffer.alloc(0)]);
  return { files, batches };
}

/** Where a replica would cut the log before it fetches the rest again. */
async function firstDamagedOffset(log: Log): Promise<number | undefined> {
  for (let offset = log.logStartOffset; offset < log.logEndOffset;) {
    const { nextOffset, damagedOffset } = await log.verify(offset, Infinity);
    if (damagedOffset !== undefined) return damagedOffset;
    ok(nextOffset > offset, 'The check of the log makes no progress');
    offset = nextOffset;
  }
  return undefined;
}

async function readAll(log: Log): Promise<Buffer[]> {
  const batches: Buffer[] = [];
  for await (const batch of log.readBatches(log.logStartOffset)) batches.push(batch);
  return batches;
}

/** Without the leader epoch, which no checksum covers, and of which a lost checkpoint leaves no other record. */
function comparable(batch: Buffer): string {
  return batch.toString('hex', 0, 12) + batch.toString('hex', 16);
}

export async function recovery(): Promise<Attempt> {
  const samples = await Promise.all([0, 6, BATCH_COUNT].map(written));
  return async (dice) => {
    const { files, batches } = dice.pick(samples);
    const victims = dice.shuffled(files.map(([name]) => name)).slice(0, dice.int(1, 3));
    const disk = new MemoryDisk();
    await disk.mkdir(FOLDER);
    for (const [name, bytes] of files) {
      if (!victims.includes(name)) await disk.writeFile(`${FOLDER}/${name}`, bytes);
      else if (dice.chance(0.9)) await disk.writeFile(`${FOLDER}/${name}`, mutate(dice, bytes));
    }
    const log = await open(disk).catch((error) => refusal(error, NewerFormatError));
    if (log === REFUSED) return false;
    ok(log.logStartOffset <= log.highWatermark && log.highWatermark <= log.logEndOffset);
    await log.offsetForTimestamp(dice.int(0, END_OFFSET)).catch((error) => refusal(error, LogDamagedError));
    await readAll(log).catch((error) => refusal(error, LogDamagedError));

    // Once the damage that it reports is cut off, the log holds a stretch of what was written, and nothing else.
    const damagedOffset = log.recovery.damagedOffset ?? (await firstDamagedOffset(log));
    if (damagedOffset !== undefined) await log.truncateTo(damagedOffset);
    for (let offset; (offset = await firstDamagedOffset(log)) !== undefined;) await log.truncateTo(offset);
    const { logStartOffset, logEndOffset } = log;
    const expected = batches.slice(logStartOffset / RECORDS_PER_BATCH, logEndOffset / RECORDS_PER_BATCH);
    deepEqual((await readAll(log)).map(comparable), expected.map(comparable));
    equal(logEndOffset - logStartOffset, expected.length * RECORDS_PER_BATCH);
    const isWhole = expected.length === BATCH_COUNT;
    ok(isWhole || victims.some((name) => name.endsWith('.log')), 'Damage to a derived file lost records');

    await log.close();
    const reopened = await open(disk);
    deepEqual([reopened.logEndOffset, reopened.recovery.damagedOffset], [logEndOffset, undefined]);
    await reopened.close();
    return isWhole;
  };
}
