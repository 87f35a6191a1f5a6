import { describe, expect, test } from 'vitest';
import { buildBatch } from '../src/index.ts';
import { buildFiller } from '../src/records/empty-batch.ts';
import { allBatches, BATCH_BYTES, batchOf, bytesAt, fileOf, fill, Rig, settle, sliceAt } from './fixtures.ts';

const replicated = (baseOffset: number, leaderEpoch = 0, count = 1) =>
  batchOf({ baseOffset, leaderEpoch }, Array(count).fill(1));

describe('appends', () => {
  test('each takes one write, and the indexes none', async () => {
    const rig = new Rig({ indexIntervalBytes: 0 });
    const log = await rig.open();
    fill(log, 20);
    log.appendAsFollower(Buffer.concat([replicated(20), replicated(21), replicated(22)]), 0);
    expect(rig.disk.counts.writes).toBe(21);
  });

  test('a leader refuses a batch larger than a segment', async () => {
    const log = await new Rig({ segmentBytes: BATCH_BYTES - 1 }).open();
    expect(log.appendAsLeader(batchOf(), 0)).toMatchObject({
      kind: 'refused',
      error: 'RECORD_LIST_TOO_LARGE',
    });
    expect(log.logEndOffset).toBe(0);
  });

  test('a follower stops before a later epoch or an incomplete batch', async () => {
    const log = await new Rig().open();
    expect(log.appendAsFollower(Buffer.concat([replicated(0, 1), replicated(1, 3)]), 2)).toEqual({
      kind: 'appended',
      sizeBytes: BATCH_BYTES,
    });
    log.appendAsFollower(Buffer.concat([replicated(1, 2), replicated(2, 2).subarray(0, 70)]), 2);
    expect(log).toMatchObject({ logEndOffset: 2, latestEpoch: 2 });
  });

  test.each([
    ['checksum', replicated(1, 1).fill(7, 90, 91)],
    ['cannot come next', replicated(0, 1)],
    ['cannot come next', replicated(2, 1)],
    ['cannot come next', replicated(1, 1).fill(0x7f, 0, 1)],
    ['leader epoch 0 after epoch 1', replicated(1, 0)],
  ])('a follower takes nothing of a bad reply: %s', async (problem, bad) => {
    const log = await new Rig().open();
    const result = log.appendAsFollower(Buffer.concat([replicated(0, 1), bad]), 1);
    expect(result).toEqual({
      kind: 'refused',
      error: 'CORRUPT_MESSAGE',
      message: expect.stringContaining(problem),
    });
    expect(log.logEndOffset).toBe(0);
  });

  test('a follower that restarts in the middle of a batch takes all of it', async () => {
    const rig = new Rig();
    const log = await rig.open();
    await log.resetTo(11);
    log.appendAsFollower(replicated(10, 4, 3), 4);
    const reopened = await rig.open();
    expect(reopened).toMatchObject({ logStartOffset: 11, logEndOffset: 13, lastBatchEpoch: 4 });
    expect(await bytesAt(reopened, 11)).toEqual(replicated(10, 4, 3));
    expect(await reopened.verify(0, Infinity)).toEqual({ nextOffset: 13, checkedBytes: reopened.sizeBytes });
  });

  test('offsets beyond 32 bits, and fillers that span as many, survive a crash', async () => {
    const rig = new Rig({ indexIntervalBytes: 0 });
    const fillers = [0, 1, 2, 3].map((index) => buildFiller(index * 2 ** 31, (index + 1) * 2 ** 31, 0));
    const batches = [...fillers, ...[0, 1, 2].map((delta) => replicated(2 ** 33 + delta))];
    (await rig.open()).appendAsFollower(Buffer.concat(batches), 0);
    const log = await rig.open();
    expect(await allBatches(log)).toEqual(batches);
    expect(await bytesAt(log, 2 ** 33 + 2)).toEqual(batches[6]);
  });

  test('a segment rolls by the span of its timestamps, or by the clock if it has none', async () => {
    const timed = await new Rig({ segmentMs: 100 }).open();
    const counts = [5, 105, 106].map(
      (ms) => (timed.appendAsLeader(batchOf({}, [ms]), 0), timed.segmentCount),
    );
    expect(counts).toEqual([1, 1, 2]);
    const rig = new Rig({ segmentMs: 100 });
    const untimed = await rig.open();
    untimed.appendAsLeader(batchOf({}, [-1]), 0);
    rig.clock.advance(101);
    untimed.appendAsLeader(batchOf({}, [-1]), 0);
    expect(untimed.segmentCount).toBe(2);
    expect(await untimed.offsetOfMaxTimestamp()).toBeUndefined();
  });

  test('batches larger than a scan chunk are recovered and replayed', async () => {
    const rig = new Rig();
    const log = await rig.open();
    const batches = [10, 3_000_000, 10].map((sizeBytes) =>
      buildBatch([{ value: Buffer.alloc(sizeBytes, 1) }]),
    );
    for (const batch of batches) log.appendAsLeader(batch, 0);
    expect(Buffer.concat(await allBatches(await rig.open())).equals(Buffer.concat(batches))).toBe(true);
  });
});

describe('reads', () => {
  test('near the end they touch no file, and further back they use the index', async () => {
    const rig = new Rig();
    const log = await rig.open();
    const batches = fill(log, 1000);
    const slice = await log.read({ offset: 900, maxOffset: 990, maxBytes: 2 ** 20, minOneBatch: true });
    expect(slice).toMatchObject({
      filePosition: 900 * BATCH_BYTES,
      sizeBytes: 90 * BATCH_BYTES,
      reachesLimit: true,
    });
    expect(slice?.cachedBytes(0, slice.sizeBytes)).toBe(slice?.sizeBytes ?? NaN);
    expect(rig.disk.counts.reads).toBe(0);
    await sliceAt(log, 500);
    expect(rig.disk.counts.reads).toBe(1);
    for (let offset = 0; offset < 1000; offset += 7) {
      expect((await bytesAt(log, offset, 350)).equals(Buffer.concat(batches.slice(offset, offset + 3)))).toBe(
        true,
      );
    }
  });

  test('cold bytes are reported, and read off the loop', async () => {
    const rig = new Rig();
    const batches = fill(await rig.open(), 50);
    const log = await rig.restart();
    rig.disk.makeCold(fileOf(0), 0, 20 * BATCH_BYTES);
    const slice = await sliceAt(log, 10);
    const target = Buffer.alloc(BATCH_BYTES);
    expect([slice.cachedBytes(0, 100), slice.cachedBytes(1000, 3000), slice.tryReadInto(target, 0)]).toEqual([
      0,
      3000,
      false,
    ]);
    await slice.readInto(target, 0);
    expect(target).toEqual(batches[10]);
  });

  test('the cached start of a range stops short of its first cold byte', async () => {
    const rig = new Rig();
    const count = Math.ceil(2 ** 19 / BATCH_BYTES);
    fill(await rig.open(), count);
    const log = await rig.restart();
    rig.disk.makeCold(fileOf(0), 300_000, count * BATCH_BYTES);
    const slice = await sliceAt(log, 0);
    expect([300_000, 300_001, 500_000].map((sizeBytes) => slice.cachedBytes(0, sizeBytes))).toEqual([
      300_000,
      2 ** 18,
      2 ** 18,
    ]);
  });

  test('a slice knows when a truncation has reached it, even once the range is filled again', async () => {
    const log = await new Rig({ segmentBytes: 10 * BATCH_BYTES }).open();
    fill(log, 15);
    const slices = [await sliceAt(log, 0, 5 * BATCH_BYTES), await sliceAt(log, 5), await sliceAt(log, 10)];
    const truncation = log.truncateTo(5);
    expect(() => fill(log, 1)).toThrow('during a truncation');
    expect(await log.read({ offset: 0, maxOffset: 5, maxBytes: 1000, minOneBatch: true })).toBeUndefined();
    await truncation;
    fill(log, 10, 1);
    expect(slices.map((slice) => slice.isTruncated())).toEqual([false, true, true]);
    await expect(slices[1].readInto(Buffer.alloc(10), 0)).rejects.toMatchObject({ code: 'LOG_TRUNCATED' });
    await log.truncateTo(4);
    expect(slices[0].isTruncated()).toBe(true);
  });

  test('a read that waits for the disk outlasts the deletion of its segment', async () => {
    const rig = new Rig({ segmentBytes: 10 * BATCH_BYTES, retentionBytes: 0 });
    const batches = fill(await rig.open(), 15);
    const log = await rig.restart();
    log.setHighWatermark(15);
    rig.holds = (operation) => operation === 'read';
    const work = Promise.all([sliceAt(log, 9), log.applyRetention()]);
    await settle();
    await rig.release();
    const [slice] = await work;
    const bytes = Buffer.alloc(BATCH_BYTES);
    await slice.readInto(bytes, 0);
    expect([bytes, await rig.disk.sizeOf(fileOf(0))]).toEqual([batches[9], undefined]);
  });
});

describe('leader epochs', () => {
  test('end offsets follow KIP-279', async () => {
    const log = await new Rig().open();
    fill(log, 21, 1);
    log.assignEpoch(2);
    fill(log, 10, 3);
    log.assignEpoch(5);
    const ends = [0, 1, 2, 3, 4, 5, 6].map((epoch) => Object.values(log.endOffsetForEpoch(epoch) ?? {}));
    expect(ends).toEqual([[0, 0], [1, 21], [1, 21], [3, 31], [3, 31], [5, 31], []]);
    expect([20, 21, 31, 32].map((offset) => log.epochOfOffset(offset))).toEqual([1, 3, 5, undefined]);
    expect(log).toMatchObject({ latestEpoch: 5, lastBatchEpoch: 3 });
    expect(() => log.assignEpoch(2)).toThrow('cannot follow');
  });

  test('an epoch in which nothing was written gives way to truncation and to older batches', async () => {
    const rig = new Rig();
    let log = await rig.open();
    fill(log, 5, 1);
    log.assignEpoch(3);
    log = await rig.restart();
    await log.truncateTo(5);
    rig.disk.powerCut(() => 0);
    log = await rig.open();
    expect(log.latestEpoch).toBe(1);
    log.assignEpoch(4);
    log.appendAsFollower(replicated(5, 1), 5);
    expect([log.epochOfOffset(0), log.endOffsetForEpoch(1)]).toEqual([1, { leaderEpoch: 1, endOffset: 6 }]);
  });
});

describe('retention', () => {
  test.each([
    ['nothing without a limit', {}, 25, 0],
    ['down to the size, never below it', { retentionBytes: 15 * BATCH_BYTES }, 25, 10],
    ['nothing that would take it below the size', { retentionBytes: 15 * BATCH_BYTES + 1 }, 25, 0],
    ['segments whose latest record has expired', { retentionMs: 981 }, 25, 10],
    ['nothing above the high watermark', { retentionMs: 1 }, 19, 10],
    ['an expired active segment', { retentionMs: 1 }, 25, 25],
  ])('deletes %s', async (_, config, highWatermark, start) => {
    const rig = new Rig({ segmentBytes: 10 * BATCH_BYTES, ...config });
    const log = await rig.open();
    fill(log, 25);
    log.setHighWatermark(highWatermark);
    rig.clock.advance(1000);
    await log.applyRetention();
    rig.disk.powerCut(() => (start === 0 ? 0.3 : 0));
    const expected = { logStartOffset: start, logEndOffset: 25, sizeBytes: (25 - start) * BATCH_BYTES };
    expect(await rig.open()).toMatchObject(expected);
  });

  test('the log start moves durably, up to the high watermark, and takes whole segments with it', async () => {
    const rig = new Rig({ segmentBytes: 10 * BATCH_BYTES });
    let log = await rig.open();
    fill(log, 25);
    log.setHighWatermark(13);
    await expect(log.advanceLogStartOffset(14)).rejects.toThrow('above the high watermark');
    await log.advanceLogStartOffset(13);
    rig.disk.powerCut(() => 0);
    log = await rig.open();
    expect(await log.read({ offset: 12, maxOffset: 25, maxBytes: 1000, minOneBatch: true })).toBeUndefined();
    await log.applyRetention();
    expect(log).toMatchObject({ logStartOffset: 13, segmentCount: 2 });
  });
});
