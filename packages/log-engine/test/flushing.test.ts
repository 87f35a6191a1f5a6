import { describe, expect, test } from 'vitest';
import { allBatches, BATCH_BYTES, fill, Rig, settle } from './fixtures.ts';

describe('flushing', () => {
  test('callers share a sync, and one that comes during it waits for the next', async () => {
    const rig = new Rig();
    const log = await rig.open();
    fill(log, 1);
    await log.flush();
    const { syncs } = rig.disk.counts;
    rig.holds = (operation) => operation === 'sync';
    fill(log, 1);
    const early = [log.flush(), log.flush()];
    await settle();
    early.push(log.flush());
    const late = [1, 2, 3].map(() => (fill(log, 1), log.flush()));
    rig.held.shift()?.();
    await Promise.all(early);
    expect(log.flushedOffset).toBe(2);
    await rig.release();
    await Promise.all(late);
    expect([log.flushedOffset, rig.disk.counts.syncs - syncs]).toEqual([5, 2]);
  });

  test('a power cut keeps what was flushed, in new files and folders too, and can lose the rest', async () => {
    const rig = new Rig();
    const log = await rig.open();
    const flushed = fill(log, 3);
    await log.flush();
    fill(log, 3);
    rig.disk.powerCut(() => 0);
    expect(await allBatches(await rig.open())).toEqual(flushed);
  });

  test.each([
    [1, [0, 0, 0, 0]],
    [3, [1, 2, 2, 2]],
  ])('with flush.messages=%i the durable end holds back until the sync', async (flushMessages, expected) => {
    const rig = new Rig({ flushMessages });
    const log = await rig.open();
    const reported: number[] = [];
    log.onFlushed = () => reported.push(log.durableEndOffset);
    rig.holds = (operation) => operation === 'sync';
    expect(expected.map(() => (fill(log, 1), log.durableEndOffset))).toEqual(expected);
    await settle();
    expect(reported).toEqual([]);
    await rig.release();
    expect([reported, log.flushedOffset]).toEqual([[4], 4]);
  });

  test('flush.ms flushes that long after the first unflushed append', async () => {
    const rig = new Rig({ flushMs: 100 });
    const log = await rig.open();
    const flushedOffsets = [];
    for (const ms of [60, 39, 1]) {
      fill(log, 1);
      rig.clock.advance(ms);
      await settle();
      flushedOffsets.push(log.flushedOffset);
    }
    expect(flushedOffsets).toEqual([0, 0, 3]);
  });

  test('a stricter setting applies to what is already unflushed', async () => {
    const rig = new Rig();
    const log = await rig.open();
    fill(log, 2);
    log.reconfigure({ ...rig.config, flushMessages: 1 });
    await settle();
    expect(log.flushedOffset).toBe(2);
  });

  test('a changed log gets a checkpoint, and an idle one no timer', async () => {
    const rig = new Rig({ flushMs: 5000 }, { checkpointIntervalMs: 1000 });
    const log = await rig.open();
    expect(rig.clock.timers.size).toBe(0);
    fill(log, 4);
    log.setHighWatermark(3);
    rig.clock.advance(1000);
    await settle();
    expect(rig.clock.timers.size).toBe(0);
    rig.disk.powerCut(() => 0);
    expect(await rig.open()).toMatchObject({
      logEndOffset: 4,
      highWatermark: 3,
      recovery: { scannedBytes: 0 },
    });
  });
});

describe('back-pressure', () => {
  test('flushing starts at a quarter of the bound, and writers wait at the bound', async () => {
    const rig = new Rig({}, { maxUnflushedBytes: 20 * BATCH_BYTES });
    const log = await rig.open();
    rig.holds = (operation) => operation === 'sync';
    const progress = [];
    for (const count of [4, 1, 14, 1]) {
      fill(log, count);
      await settle();
      progress.push([rig.held.length, rig.store.isWritable]);
    }
    expect(progress).toEqual([
      [0, true],
      [1, true],
      [1, true],
      [1, false],
    ]);
    const writable = rig.store.whenWritable().then(() => 'writable');
    expect(await Promise.race([writable, settle()])).toBeUndefined();
    await rig.release();
    expect([await writable, rig.store.unflushedBytes]).toEqual(['writable', 0]);
  });

  test('no more than two syncs run at once', async () => {
    const rig = new Rig({ flushMessages: 1 });
    await rig.open();
    const logs = await Promise.all(
      [1, 2, 3, 4, 5].map((i) => rig.store.open(`/data/other-${i}`, rig.config)),
    );
    rig.holds = (operation) => operation === 'sync';
    for (const log of logs) fill(log, 1);
    await settle();
    expect(rig.held).toHaveLength(2);
    await rig.release();
    expect(logs.map((log) => log.flushedOffset)).toEqual([1, 1, 1, 1, 1]);
  });

  test('a log that fails frees the writers that it held up', async () => {
    const rig = new Rig({}, { maxUnflushedBytes: BATCH_BYTES });
    const log = await rig.open();
    rig.disk.failNext({ operation: 'sync', code: 'EIO' });
    fill(log, 2);
    await rig.store.whenWritable();
    expect([log.failure?.code, rig.store.unflushedBytes]).toEqual(['LOG_FAILED', 0]);
  });
});

test('a store is stalled for as long as calls are under way and none of them ends', async () => {
  const rig = new Rig({ flushMessages: 1 });
  const logs = [await rig.open(), await rig.store.open('/data/other', rig.config)];
  const after = async (ms: number) => (await settle(), rig.clock.advance(ms), rig.store.stalledForMs);
  expect(await after(500)).toBe(0);
  rig.holds = (operation) => operation === 'sync';
  for (const log of logs) fill(log, 1);
  expect([await after(300), await after(400)]).toEqual([300, 700]);
  rig.held.shift()?.();
  expect(await after(100)).toBe(100);
  await rig.release();
  expect(await after(100)).toBe(0);
});

describe('disk errors', () => {
  test('a short write fails the log, shows nothing, and is cut at the next start', async () => {
    const rig = new Rig();
    const log = await rig.open();
    const batches = fill(log, 2);
    rig.disk.failNext({ operation: 'write', code: 'ENOSPC', writtenBytes: 70 });
    const failure = { code: 'LOG_FAILED', cause: expect.objectContaining({ code: 'ENOSPC' }) };
    expect(() => fill(log, 1)).toThrow(expect.objectContaining(failure));
    expect(() => fill(log, 1)).toThrow(expect.objectContaining(failure));
    expect(log.logEndOffset).toBe(2);
    await expect(rig.store.close()).rejects.toMatchObject(failure);
    expect([rig.failures.length, rig.disk.counts.openFiles]).toEqual([1, 0]);
    const reopened = await rig.open();
    expect([reopened.recovery.truncatedBytes, await allBatches(reopened)]).toEqual([70, batches]);
  });

  test('a failed sync fails everyone who waits, counts for nothing and is never tried again', async () => {
    const rig = new Rig({ flushMessages: 1 });
    const log = await rig.open();
    rig.holds = (operation) => operation === 'sync';
    rig.disk.failNext({ operation: 'sync', code: 'EIO' });
    const { syncs } = rig.disk.counts;
    fill(log, 1);
    const first = log.flush();
    await settle();
    fill(log, 1);
    const outcomes = Promise.allSettled([first, log.flush()]);
    await rig.release();
    expect((await outcomes).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
    await expect(log.flush()).rejects.toMatchObject({ code: 'LOG_FAILED' });
    await expect(log.close()).rejects.toMatchObject({ code: 'LOG_FAILED' });
    expect([log.durableEndOffset, rig.disk.counts.syncs - syncs, rig.failures.length]).toEqual([0, 1, 1]);
  });

  test.each([/\.index$/, /\.producers$/, /checkpoint/])(
    'a full disk while writing %s fails the log and loses nothing',
    async (path) => {
      const rig = new Rig({ segmentBytes: 5 * BATCH_BYTES });
      const log = await rig.open();
      rig.disk.failNext({ operation: 'write', code: 'ENOSPC', path });
      const batches = fill(log, 8);
      await settle();
      expect(rig.failures).toEqual([log.failure]);
      rig.disk.powerCut(() => 0);
      expect(await allBatches(await rig.open())).toEqual(batches);
    },
  );

  test('a read error fails that read only', async () => {
    const rig = new Rig();
    const log = await rig.open();
    const batches = fill(log, 2);
    rig.disk.failNext({ operation: 'read', code: 'EIO' });
    await expect(allBatches(log)).rejects.toMatchObject({ code: 'EIO' });
    expect(await allBatches(log)).toEqual(batches);
  });
});
