/** What reads do about bits that flip in a file while its log is open. */
import { describe, expect, test } from 'vitest';
import { buildBatch, Journal, type Log, type LogConfig, splitBatches } from '../src/index.ts';
import { READ_BUFFER_BYTES } from '../src/segment/open-files.ts';
import { TRUST_MS } from '../src/segment/trusted-ranges.ts';
import {
  allBatches,
  BATCH_BYTES,
  batchOf,
  bytesAt,
  fileOf,
  fill,
  FOLDER,
  newStore,
  Rig,
} from './fixtures.ts';
import { settle, sliceAt } from './fixtures.ts';

const DAMAGED = { code: 'LOG_DAMAGED' };
const IN_A_VALUE = 80;
const EVERYTHING = { offset: 0, maxOffset: Infinity, maxBytes: Infinity, minOneBatch: true };
/** The length, the magic byte and the last offset delta, without which the next batch cannot be found. */
const FRAMING_BYTES = [8, 9, 10, 11, 16, 23, 24, 25, 26];

function noteDamage(log: Log): number[] {
  const offsets: number[] = [];
  log.onDamaged = (offset) => void offsets.push(offset);
  return offsets;
}

/** Six batches in each of two epochs, of which every fourth is indexed. They are read as after a restart. */
async function storedLog(config: Partial<LogConfig> = {}) {
  const rig = new Rig({ indexIntervalBytes: 350, ...config });
  const written = await rig.open();
  const batches = [...fill(written, 6, 2), ...fill(written, 6, 4)];
  const log = await rig.restart();
  return { rig, log, batches, reports: noteDamage(log) };
}

/** More than is checked for being small, in a log that has just written it. */
async function freshLog(count = 400) {
  const rig = new Rig();
  const log = await rig.open();
  fill(log, count);
  return { rig, log, flip: () => rig.disk.flipBit(fileOf(0), 200 * BATCH_BYTES + IN_A_VALUE) };
}

async function servedCount(log: Log, request = {}): Promise<number> {
  const slice = await log.read({ ...EVERYTHING, ...request });
  slice?.release();
  return (slice?.sizeBytes ?? 0) / BATCH_BYTES;
}

describe.each([0, 4, 6, 11])('whichever bit flips in the batch at offset %i', (damaged) => {
  /** Every bit of the header, and one of each later byte. */
  async function forEachFlip(
    check: (stored: Awaited<ReturnType<typeof storedLog>>, byte: number) => Promise<void>,
  ) {
    const stored = await storedLog();
    for (let byte = 0; byte < BATCH_BYTES; byte++) {
      for (const bit of byte < 27 ? [0, 1, 2, 3, 4, 5, 6, 7] : [byte % 8]) {
        stored.reports.length = 0;
        stored.rig.disk.flipBit(fileOf(0), damaged * BATCH_BYTES + byte, bit);
        await check(stored, byte).catch((cause: unknown) => {
          throw new Error(`Byte ${byte}, bit ${bit}`, { cause });
        });
        stored.rig.disk.flipBit(fileOf(0), damaged * BATCH_BYTES + byte, bit);
      }
    }
  }

  test('a fetch gets the batches before it, then an error, and from any offset no wrong byte', () =>
    forEachFlip(async ({ log, batches, reports }, byte) => {
      if (damaged > 0)
        expect((await bytesAt(log, 0)).equals(Buffer.concat(batches.slice(0, damaged)))).toBe(true);
      await expect(bytesAt(log, damaged)).rejects.toMatchObject(DAMAGED);
      expect(Math.min(...reports)).toBeLessThanOrEqual(damaged);
      for (let offset = damaged + 1; offset < batches.length; offset++) {
        const bytes = await bytesAt(log, offset).catch(() => undefined);
        const mayBeHidden = FRAMING_BYTES.includes(byte) && offset >> 2 === damaged >> 2;
        expect(bytes?.equals(Buffer.concat(batches.slice(offset))) ?? mayBeHidden).toBe(true);
      }
    }));

  test('a replay and a lookup by time fail there, and report it', () =>
    forEachFlip(async ({ log, reports }) => {
      await expect(allBatches(log)).rejects.toMatchObject(DAMAGED);
      expect(reports.splice(0)).toHaveLength(1);
      await expect(log.offsetForTimestamp(1_000_000 + damaged)).rejects.toMatchObject(DAMAGED);
      expect(reports).toHaveLength(1);
    }));
});

test('a batch that the disk cannot read is reported', async () => {
  const { rig, log, reports } = await storedLog();
  await bytesAt(log, 0);
  rig.disk.failNext({ operation: 'read', code: 'EIO', path: /\.log$/ });
  await expect(log.offsetForTimestamp(0)).rejects.toThrow();
  expect(reports).toEqual([0]);
});

test('no read steps over a segment that is gone', async () => {
  const { rig } = await storedLog({ segmentBytes: 4 * BATCH_BYTES });
  await rig.store.close();
  await rig.disk.remove(fileOf(4));
  const log = await rig.open();
  await expect(bytesAt(log, 5)).rejects.toMatchObject(DAMAGED);
  await expect(allBatches(log)).rejects.toMatchObject(DAMAGED);
  await expect(log.offsetForTimestamp(1_000_005)).rejects.toMatchObject(DAMAGED);
  expect(await servedCount(log, { offset: 8 })).toBe(4);
});

test('a batch larger than the read buffer is checked to its last byte', async () => {
  const rig = new Rig();
  const written = await rig.open();
  const large = buildBatch([{ value: Buffer.alloc(2_500_000, 'v') }]);
  fill(written, 1);
  written.appendAsLeader(large, 0);
  fill(written, 1);
  expect(splitBatches(await bytesAt(await rig.restart(), 0))).toHaveLength(3);
  rig.disk.flipBit(fileOf(0), BATCH_BYTES + large.length - 1);
  expect(await servedCount(await rig.restart())).toBe(1);
});

test('one call for many checksums notices the same flip in two batches', async () => {
  const { rig, log, batches } = await storedLog();
  expect(await servedCount(log)).toBe(batches.length);
  for (const offset of [1, 2]) rig.disk.flipBit(fileOf(0), offset * BATCH_BYTES + IN_A_VALUE);
  expect([await servedCount(log), await servedCount(log, { offset: 3 })]).toEqual([1, batches.length - 3]);
});

test('a flip on either side of where a read ends is found in its own batch', async () => {
  const { rig, log } = await freshLog(6000);
  const last = Math.floor(READ_BUFFER_BYTES / BATCH_BYTES);
  for (const offset of [last - 1, last, last + 1, 2 * last, 2 * last + 1, 5999]) {
    for (const byte of [3, 15, 18, 30, BATCH_BYTES - 1]) {
      rig.disk.flipBit(fileOf(0), offset * BATCH_BYTES + byte);
      expect(await servedCount(log, { isSuspect: true }), `byte ${byte}`).toBe(offset);
      rig.disk.flipBit(fileOf(0), offset * BATCH_BYTES + byte);
    }
  }
  expect(await servedCount(log)).toBe(6000);
});

describe('what this process has written or checked', () => {
  test('is not read again just after its write', async () => {
    const { rig, log } = await freshLog(100);
    const { reads } = rig.disk.counts;
    expect([await servedCount(log), rig.disk.counts.reads]).toEqual([100, reads]);
  });

  test.each(['written', 'checked'])(
    'goes unchecked for a while after it was %s, and no longer',
    async (how) => {
      const { rig, log, flip } = await freshLog();
      if (how === 'checked') {
        rig.clock.advance(TRUST_MS);
        await servedCount(log);
      }
      flip();
      rig.clock.advance(TRUST_MS - 1);
      expect(await servedCount(log)).toBe(400);
      rig.clock.advance(1);
      expect(await servedCount(log)).toBe(200);
    },
  );

  test('grows old while the log is written to', async () => {
    const { rig, log, flip } = await freshLog();
    flip();
    for (let ms = 0; ms < TRUST_MS; ms += 500) {
      rig.clock.advance(500);
      fill(log, 1);
    }
    expect(await servedCount(log)).toBe(200);
  });

  test('is checked once it has left the page cache', async () => {
    const { rig, log, flip } = await freshLog();
    rig.clock.advance(1_000);
    flip();
    rig.disk.makeCold(fileOf(0), 0, 1);
    expect(await servedCount(log)).toBe(200);
  });

  test('is checked if reading what lies before it may have brought it back from the disk', async () => {
    const { rig, log } = await freshLog();
    rig.clock.advance(TRUST_MS);
    fill(log, 400);
    rig.clock.advance(TRUST_MS / 2);
    rig.disk.flipBit(fileOf(0), 600 * BATCH_BYTES + IN_A_VALUE);
    await servedCount(log, { maxOffset: 400, maxBytes: 400 * BATCH_BYTES });
    expect(await servedCount(log, { offset: 400 })).toBe(200);
  });

  test('is checked for a reader that doubts it, and then for all', async () => {
    const { log, flip } = await freshLog();
    flip();
    expect([await servedCount(log), await servedCount(log, { isSuspect: true })]).toEqual([400, 200]);
    expect(await servedCount(log)).toBe(200);
  });

  test.each(['has left the page cache', 'is old'])(
    'is checked in the middle of a fetch, if by then it %s',
    async (why) => {
      const { rig, log, flip } = await freshLog();
      const reports = noteDamage(log);
      const slice = await sliceAt(log, 0);
      flip();
      if (why === 'is old') rig.clock.advance(TRUST_MS);
      else rig.disk.makeCold(fileOf(0));
      const target = Buffer.alloc(slice.sizeBytes);
      expect(slice.tryReadInto(target, 0)).toBe(false);
      await expect(slice.readInto(target, 0)).rejects.toMatchObject(DAMAGED);
      expect(reports).toEqual([200]);
    },
  );
});

test('readers that are checked at once share a few buffers', async () => {
  const { rig, log } = await freshLog();
  rig.clock.advance(TRUST_MS);
  rig.holds = (operation) => operation === 'read';
  const counts = Promise.all(Array.from({ length: 20 }, () => servedCount(log)));
  await settle();
  expect(rig.held).toHaveLength(4);
  await rig.release();
  expect(new Set(await counts)).toEqual(new Set([400]));
});

test('a retry is never answered with an offset that a flipped bit made up', async () => {
  const rig = new Rig({ segmentBytes: 3 * BATCH_BYTES });
  const log = await rig.open();
  const reports = noteDamage(log);
  const send = (baseSequence: number) =>
    log.appendAsLeader(batchOf({ producerId: 1, producerEpoch: 0, baseSequence }), 0);
  for (let sequence = 0; sequence < 5; sequence++) send(sequence);
  await log.flush();
  await settle();
  await rig.disk.remove(fileOf(3, 'producers'));
  rig.disk.flipBit(fileOf(0), BATCH_BYTES + 7, 5);
  await log.truncateTo(4);
  expect([send(1).kind, send(2), reports]).toMatchObject([
    'refused',
    { kind: 'duplicate', baseOffset: 2 },
    [1],
  ]);
});

test('a journal knows of a flipped bit when it is opened', async () => {
  const { disk } = new Rig();
  const store = newStore(disk);
  await (await Journal.open(store, FOLDER)).append([Buffer.from('first'), Buffer.from('second')]);
  await store.close();
  disk.flipBit(fileOf(0), 70);
  expect((await Journal.open(newStore(disk), FOLDER)).isDamaged).toBe(true);
});

test('a journal knows of a flipped leader epoch in its last value after a crash', async () => {
  const { disk } = new Rig();
  await (await Journal.open(newStore(disk.forProcess()), FOLDER)).append([Buffer.from('only')]);
  disk.kill();
  disk.flipBit(fileOf(0), 15);
  expect((await Journal.open(newStore(disk), FOLDER)).isDamaged).toBe(true);
});

test('a reader that starts inside a damaged batch is not given the next, which another reader has checked', async () => {
  const records = Array.from({ length: 100 }, () => ({
    timestampMs: 1_000_000,
    value: Buffer.alloc(1000, 'v'),
  }));
  const rig = new Rig({ indexIntervalBytes: 4096 });
  const written = await rig.open();
  for (let count = 0; count < 10; count++) written.appendAsLeader(buildBatch(records), 0);
  const log = await rig.restart();
  // The batch of offsets 300 to 399 now says that it ends at 335.
  rig.disk.flipBit(fileOf(0), 3 * buildBatch(records).length + 26, 6);
  await bytesAt(log, 400, 2 ** 20);
  await expect(bytesAt(log, 350, 2 ** 20)).rejects.toMatchObject(DAMAGED);
});
