import { describe, expect, test } from 'vitest';
import { baseOffset, type Log } from '../src/index.ts';
import {
  allBatches,
  BATCH_BYTES,
  batchOf,
  bytesAt,
  CHECKPOINT,
  fileOf,
  fill,
  Rig,
  settle,
} from './fixtures.ts';

const UNTOUCHED = {
  created: false,
  scannedBytes: 0,
  truncatedBytes: 0,
  rebuiltIndexes: 0,
  lostFlushedData: false,
  lostTail: false,
  damagedOffset: undefined,
};

/** A closed log of offsets 0 to 24, in segments that start at 0, 10 and 20. Epoch 3 starts at 15. */
async function closedLog() {
  const rig = new Rig({ segmentBytes: 10 * BATCH_BYTES });
  const log = await rig.open();
  const batches = [...fill(log, 15, 1), ...fill(log, 10, 3)];
  log.setHighWatermark(22);
  await rig.store.close();
  return { rig, batches };
}

/** The same log with offsets 25 to 34 appended and never checkpointed. The last segment starts at 30. */
async function crashedLog() {
  const { rig, batches } = await closedLog();
  const log = await rig.open();
  batches.push(...fill(log, 10, 4));
  rig.disk.kill();
  return { rig, batches };
}

const offsetsOf = async (log: Log, from?: number) =>
  (await allBatches(log, from)).map((batch) => baseOffset(batch));

describe('recovery', () => {
  test('no folder', async () => {
    const rig = new Rig();
    await rig.open();
    const before = rig.disk.counts;
    const log = await rig.store.open('/data/new-0', rig.config);
    log.assignEpoch(0);
    await log.flush();
    await log.close();
    expect(log.recovery).toEqual({ ...UNTOUCHED, created: true });
    expect(rig.disk.counts).toEqual(before);
    expect(await rig.disk.list(log.path)).toEqual([]);
  });

  test('files as the checkpoint lists them', async () => {
    const { rig, batches } = await closedLog();
    const before = rig.disk.counts;
    const log = await rig.open();
    expect(rig.disk.counts).toMatchObject({ reads: before.reads + 1, writes: before.writes, openFiles: 0 });
    expect(log.recovery).toEqual(UNTOUCHED);
    expect(log).toMatchObject({ logEndOffset: 25, highWatermark: 22, flushedOffset: 25, lastBatchEpoch: 3 });
    expect(await allBatches(log)).toEqual(batches);
  });

  test('bytes past the checkpoint', async () => {
    const { rig, batches } = await crashedLog();
    expect((await rig.open()).recovery).toEqual({ ...UNTOUCHED, scannedBytes: 10 * BATCH_BYTES });
    rig.disk.powerCut(() => 0);
    const log = await rig.open();
    expect(log.recovery).toEqual(UNTOUCHED);
    expect(await allBatches(log)).toEqual(batches);
    expect(log.endOffsetForEpoch(3)).toEqual({ leaderEpoch: 3, endOffset: 25 });
  });

  test('a bad batch past the checkpoint', async () => {
    const { rig, batches } = await crashedLog();
    rig.disk.flipBit(fileOf(20), 7 * BATCH_BYTES + 80);
    const log = await rig.open();
    expect(log.recovery).toEqual({
      ...UNTOUCHED,
      scannedBytes: 5 * BATCH_BYTES,
      truncatedBytes: 8 * BATCH_BYTES,
    });
    expect(await allBatches(log)).toEqual(batches.slice(0, 27));
    expect(await rig.disk.sizeOf(fileOf(30))).toBeUndefined();
  });

  test('a segment that ends before the next one starts', async () => {
    const { rig, batches } = await crashedLog();
    await rig.cutFile(fileOf(20), 8 * BATCH_BYTES);
    const log = await rig.open();
    expect(log.recovery).toMatchObject({ truncatedBytes: 5 * BATCH_BYTES, lostFlushedData: false });
    expect(await allBatches(log)).toEqual(batches.slice(0, 28));
  });

  test.each([
    ['truncation', (log: Log) => log.truncateTo(12), 0, 12, 20],
    ['retention', (log: Log) => log.applyRetention(), 20, 25, 0],
  ])('an unfinished %s', async (_, change, start, end, removedSegment) => {
    const { rig, batches } = await closedLog();
    const log = await rig.open();
    log.reconfigure({ ...rig.config, retentionBytes: 0 });
    rig.holds = (_, path) => path === fileOf(removedSegment, 'producers');
    await Promise.race([change(log), settle()]);
    expect(await rig.disk.sizeOf(fileOf(removedSegment))).toBeGreaterThan(0);
    rig.holds = () => false;
    const reopened = await rig.open();
    expect(await allBatches(reopened)).toEqual(batches.slice(start, end));
    expect(reopened.recovery.lostFlushedData).toBe(false);
    expect(await rig.disk.sizeOf(fileOf(removedSegment))).toBeUndefined();
  });

  test.each(['index', 'timeindex'] as const)('a missing or short index (%s)', async (kind) => {
    const { rig } = await closedLog();
    const originals = [await rig.disk.readFile(fileOf(0, kind)), await rig.disk.readFile(fileOf(20, kind))];
    await rig.disk.remove(fileOf(0, kind));
    await rig.cutFile(fileOf(20, kind), 5);
    const log = await rig.open();
    expect(log.recovery).toEqual({ ...UNTOUCHED, rebuiltIndexes: 2, scannedBytes: 15 * BATCH_BYTES });
    expect([await rig.disk.readFile(fileOf(0, kind)), await rig.disk.readFile(fileOf(20, kind))]).toEqual(
      originals,
    );
  });

  test.each(['index', 'timeindex'] as const)(
    'a damaged %s is rebuilt on first use, under appends',
    async (kind) => {
      const { rig, batches } = await closedLog();
      const original = await rig.disk.readFile(fileOf(20, kind));
      rig.disk.flipBit(fileOf(20, kind), 7, 3);
      const log = await rig.open();
      rig.holds = (operation, path) => operation === 'read' && path === fileOf(20);
      const found = log.offsetForTimestamp(1_000_023);
      await settle();
      batches.push(...fill(log, 3, 3));
      await rig.release();
      expect(await found).toEqual({ offset: 23, timestampMs: 1_000_023, leaderEpoch: 3 });
      const reopened = await rig.restart();
      for (let offset = 20; offset < 28; offset++)
        expect(await bytesAt(reopened, offset, 1)).toEqual(batches[offset]);
      expect((await rig.disk.readFile(fileOf(20, kind)))?.subarray(0, original?.length)).toEqual(original);
    },
  );

  test.each(['missing', 'damaged'])('a %s checkpoint', async (state) => {
    const { rig, batches } = await closedLog();
    if (state === 'missing') await rig.disk.remove(CHECKPOINT);
    else rig.disk.flipBit(CHECKPOINT, 60);
    const log = await rig.open();
    expect(log.recovery).toEqual({ ...UNTOUCHED, scannedBytes: 25 * BATCH_BYTES });
    expect(await allBatches(log)).toEqual(batches);
    expect(log.endOffsetForEpoch(2)).toEqual({ leaderEpoch: 1, endOffset: 15 });
    expect((await rig.restart()).recovery).toEqual(UNTOUCHED);
  });

  test.each([
    ['a bad batch past the checkpoint', crashedLog, 30, 34, false],
    ['a last segment shorter than listed', closedLog, 20, 24, true],
  ])('%s: the last batch cut at every byte', async (_, prepare, segment, end, lostFlushedData) => {
    for (let keptBytes = 0; keptBytes < BATCH_BYTES; keptBytes++) {
      const { rig, batches } = await prepare();
      await rig.cutFile(fileOf(segment), 4 * BATCH_BYTES + keptBytes);
      const log = await rig.open();
      expect(log.recovery).toMatchObject({
        truncatedBytes: keptBytes,
        lostFlushedData,
        damagedOffset: undefined,
      });
      const expected = [...batches.slice(0, end), ...fill(log, 1, 5)];
      const reopened = await rig.restart();
      expect(reopened.recovery).toEqual(UNTOUCHED);
      expect(Buffer.concat(await allBatches(reopened)).equals(Buffer.concat(expected))).toBe(true);
    }
  });

  test('a lost last batch is written again when its producer retries', async () => {
    const rig = new Rig();
    const send = (log: Log, baseSequence: number) =>
      log.appendAsLeader(batchOf({ producerId: 1, producerEpoch: 0, baseSequence }), 0);
    const log = await rig.open();
    for (const sequence of [0, 1]) send(log, sequence);
    log.setHighWatermark(2);
    await rig.store.close();
    await rig.cutFile(fileOf(0), BATCH_BYTES + 1);
    const reopened = await rig.open();
    expect(reopened.highWatermark).toBe(1);
    expect([send(reopened, 0).kind, send(reopened, 1).kind]).toEqual(['duplicate', 'appended']);
  });

  const flipWithout = (path: string, position: number) => async (rig: Rig) => {
    rig.disk.flipBit(fileOf(10), position, 6);
    await rig.disk.remove(path);
  };
  test.each([
    ['a short segment', 13, (rig: Rig) => rig.cutFile(fileOf(10), 3 * BATCH_BYTES + 9)],
    ['a missing segment', 10, (rig: Rig) => rig.disk.remove(fileOf(10))],
    ['a flipped bit and no index', 13, flipWithout(fileOf(10, 'index'), 3 * BATCH_BYTES + 80)],
    ['a flipped length and no index', 13, flipWithout(fileOf(10, 'index'), 3 * BATCH_BYTES + 8)],
    ['a flipped bit and no checkpoint', 13, flipWithout(CHECKPOINT, 3 * BATCH_BYTES + 80)],
    ['a flipped length and no checkpoint', 13, flipWithout(CHECKPOINT, 3 * BATCH_BYTES + 8)],
  ])('damage or a gap in flushed data, with more after: %s', async (_, damagedOffset, damage) => {
    const { rig, batches } = await closedLog();
    await damage(rig);
    expect((await rig.open()).recovery).toMatchObject({
      lostFlushedData: true,
      damagedOffset,
      truncatedBytes: 0,
    });

    const log = await rig.restart();
    expect(log.recovery).toEqual({ ...UNTOUCHED, lostFlushedData: true, damagedOffset });
    expect(await allBatches(log, 20)).toEqual(batches.slice(20));
    expect(await log.verify(10, Infinity)).toMatchObject({ nextOffset: 20, damagedOffset });

    await log.truncateTo(damagedOffset);
    log.appendAsFollower(Buffer.concat(batches.slice(damagedOffset)), 3);
    const repaired = await rig.restart();
    expect(repaired.recovery).toEqual(UNTOUCHED);
    expect(await allBatches(repaired)).toEqual(batches);
  });

  test.each([25, 30, 34])('a raised offset in batch %i, past the checkpoint, is cut off', async (offset) => {
    const { rig, batches } = await crashedLog();
    rig.disk.flipBit(fileOf(offset - (offset % 10)), (offset % 10) * BATCH_BYTES + 6);
    const log = await rig.open();
    expect([log.logEndOffset, await allBatches(log)]).toEqual([offset, batches.slice(0, offset)]);
  });

  /** Epoch 4 starts at offset 25, past the checkpoint. Its field is bytes 12 to 15 of a batch. */
  const flipEpoch = (rig: Rig, offset: number, byte: number, bit: number) =>
    rig.disk.flipBit(fileOf(offset - (offset % 10)), (offset % 10) * BATCH_BYTES + byte, bit);

  test.each([
    ['lowered', 25, 15, 2],
    ['lowered', 29, 15, 2],
    ['lowered', 34, 15, 2],
    ['negative', 34, 12, 7],
    ['raised', 25, 14, 0],
    ['raised', 33, 15, 0],
  ])('a %s leader epoch in batch %i, past the checkpoint, is damage', async (_, offset, byte, bit) => {
    const { rig, batches } = await crashedLog();
    flipEpoch(rig, offset, byte, bit);
    const log = await rig.open();
    expect(log.recovery).toMatchObject({ damagedOffset: offset, truncatedBytes: 0 });
    expect([0, 15, 26, 34].map((at) => log.epochOfOffset(at))).toEqual([1, 3, 4, 4]);
    expect(await bytesAt(log, 24, 1)).toEqual(batches[24]);
    await expect(bytesAt(log, offset)).rejects.toMatchObject({ code: 'LOG_DAMAGED' });

    await log.truncateTo(offset);
    log.appendAsFollower(Buffer.concat(batches.slice(offset)), 4);
    const repaired = await rig.restart();
    expect([repaired.recovery, await allBatches(repaired)]).toEqual([UNTOUCHED, batches]);
  });

  test('a damaged leader epoch is still reported after a truncation above it', async () => {
    const { rig } = await crashedLog();
    flipEpoch(rig, 31, 15, 2);
    await (await rig.open()).truncateTo(32);
    expect((await rig.restart()).recovery.damagedOffset).toBe(31);
  });

  test('a damaged leader epoch is still reported after a rebuilt index finds later damage', async () => {
    const { rig } = await crashedLog();
    flipEpoch(rig, 31, 15, 2);
    await rig.open();
    rig.disk.flipBit(fileOf(30), 4 * BATCH_BYTES - 1);
    await rig.disk.remove(fileOf(30, 'index'));
    expect((await rig.open()).recovery.damagedOffset).toBe(31);
  });

  test('a raised leader epoch in the last batch is damage once the current epoch is known', async () => {
    const { rig, batches } = await crashedLog();
    flipEpoch(rig, 34, 14, 0);
    await rig.open();
    const log = await rig.restart();
    const reports: number[] = [];
    log.onDamaged = (offset) => void reports.push(offset);
    await log.rejectEpochAbove(5);
    batches.push(...fill(log, 1, 5));
    const reopened = await rig.open();
    expect([reports, reopened.recovery.damagedOffset]).toEqual([[34], 34]);
    expect(reopened.endOffsetForEpoch(4)).toEqual({ leaderEpoch: 4, endOffset: 35 });
    expect(await allBatches(reopened, 35)).toEqual(batches.slice(35));
  });

  test('a leader epoch that several batches have is no damage, whatever the current one is', async () => {
    const { rig, batches } = await crashedLog();
    const log = await rig.open();
    await log.rejectEpochAbove(3);
    expect([log.lastBatchEpoch, await allBatches(log)]).toEqual([4, batches]);
  });

  test('records without timestamps past the checkpoint do not take on its age', async () => {
    const rig = new Rig({ retentionMs: 1000 });
    (await rig.open()).appendAsLeader(batchOf({}, [-1]), 0);
    const idle = await rig.restart();
    rig.clock.advance(2000);
    idle.appendAsLeader(batchOf({}, [-1]), 0);
    const log = await rig.open();
    log.setHighWatermark(2);
    await log.applyRetention();
    expect(log.logStartOffset).toBe(0);
  });

  test.each(['stop', 'crash'])(
    "a lowered offset in a log's first batch is found after a %s",
    async (ending) => {
      const rig = new Rig();
      const before = await rig.open();
      await before.resetTo(11);
      for (let count = 0; count < 3; count++) before.appendAsLeader(batchOf({}, [1, 2, 3]), 0);
      if (ending === 'stop') await rig.store.close();
      else rig.disk.kill();
      rig.disk.flipBit(fileOf(11), 7);
      const log = await rig.open();
      if (ending === 'stop') expect((await log.verify(11, Infinity)).damagedOffset).toBe(11);
      else expect([log.logEndOffset, await allBatches(log)]).toEqual([11, []]);
    },
  );

  test('a short last listed segment keeps the segments started after the checkpoint', async () => {
    const { rig } = await crashedLog();
    await rig.cutFile(fileOf(20), 2 * BATCH_BYTES);
    const log = await rig.open();
    expect(log.recovery).toMatchObject({ lostFlushedData: true, damagedOffset: 22 });
    await expect(offsetsOf(log, 20)).rejects.toMatchObject({ code: 'LOG_DAMAGED', offset: 22 });
    expect(await offsetsOf(log, 30)).toEqual([30, 31, 32, 33, 34]);
  });

  test('kill -9 at any step of a truncation, then a flush, then a power cut loses nothing', async () => {
    for (let steps = 0, isDone = false; !isDone; steps++) {
      const { rig, batches } = await closedLog();
      const killed = await rig.open();
      let calls = 0;
      rig.holds = () => calls++ >= steps;
      isDone = Boolean(await Promise.race([killed.truncateTo(12).then(() => true), settle()]));
      rig.holds = () => false;
      const log = await rig.open();
      expect(isDone ? [12] : [12, 25]).toContain(log.logEndOffset);
      const expected = [...batches.slice(0, log.logEndOffset), ...fill(log, 1, 4)];
      await log.flush();
      rig.disk.powerCut(() => 0);
      expect(await allBatches(await rig.open())).toEqual(expected);
    }
  });

  test('a newer format', async () => {
    const { rig } = await closedLog();
    await rig.disk.writeFile(CHECKPOINT, Buffer.from('highwater-checkpoint 3 and whatever comes then'));
    const { writes } = rig.disk.counts;
    await expect(rig.open()).rejects.toMatchObject({
      code: 'NEWER_FORMAT',
      message: expect.stringContaining(CHECKPOINT),
    });
    expect(rig.disk.counts.writes).toBe(writes);
  });
});

describe('verify', () => {
  test('finds a flip in any byte of a batch, and truncating to its answer removes it', async () => {
    for (let byte = 0; byte < BATCH_BYTES; byte++) {
      const { rig, batches } = await closedLog();
      rig.disk.flipBit(fileOf(10), 3 * BATCH_BYTES + byte, byte % 8);
      const log = await rig.open();
      let result = await log.verify(0, 1);
      while (result.damagedOffset === undefined && result.nextOffset < 25)
        result = await log.verify(result.nextOffset, 1);
      expect(result, `byte ${byte}`).toMatchObject({ nextOffset: 20, damagedOffset: 13 });
      await log.truncateTo(13);
      expect(await allBatches(log)).toEqual(batches.slice(0, 13));
    }
  });

  test('a replay that meets damage rejects, and leaves the log usable', async () => {
    const { rig, batches } = await closedLog();
    rig.disk.flipBit(fileOf(10), 80);
    const log = await rig.open();
    await expect(allBatches(log)).rejects.toMatchObject({ code: 'LOG_DAMAGED' });
    expect(await allBatches(log, 11)).toEqual(batches.slice(11));
  });
});
