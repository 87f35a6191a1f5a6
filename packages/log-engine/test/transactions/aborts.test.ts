import { describe, expect, test } from 'vitest';
import { isTransactional, type Log, readMarker } from '../../src/index.ts';
import { newRig, OPTIONS, roll } from '../compaction/fixtures.ts';
import { allBatches, bytesAt, CHECKPOINT, fileOf, Rig, settle, sliceAt } from '../fixtures.ts';
import { consume, fetchCommitted, play } from './fixtures.ts';

const DAMAGED = { code: 'LOG_DAMAGED' };
/** Segments hold three batches. */
const SMALL = { segmentBytes: 240 };

const abortedAt = async (log: Log, offset: number, maxBytes = 1) =>
  (await fetchCommitted(log, offset, maxBytes))?.aborted.map((it) => `${it.producerId}@${it.firstOffset}`);

describe('the index of aborted transactions', () => {
  test('lists those that overlap a read, whichever segments they start and end in', async () => {
    const log = await new Rig(SMALL).open();
    play(log, 'x=0 1:a=1 2:b=1 x=1 2:abort x=2 x=3 3:c=1 3:commit 1:abort x=4');
    expect(log.segmentCount).toBe(4);
    const listed = await Promise.all([0, 1, 3, 5, 9, 10].map((offset) => abortedAt(log, offset)));
    expect(listed).toEqual([[], ['1@1'], ['1@1', '2@2'], ['1@1'], ['1@1'], []]);
    expect((await sliceAt(log, 1)).abortedTransactions).toEqual([]);
  });

  test("has Kafka's entries, each of which starts with its version", async () => {
    const rig = new Rig();
    const log = await rig.open();
    play(log, 'x=0 7:a=1 8:b=1 7:abort');
    await log.close();
    const fields = [7, 1, 3, 2].map((field) => field.toString(16).padStart(16, '0'));
    expect((await rig.disk.readFile(fileOf(0, 'txnindex')))?.toString('hex')).toBe(`0000${fields.join('')}`);
  });

  test('goes to the disk as it grows, and is read a page at a time', async () => {
    const rig = new Rig({}, { maxIndexBytes: 0 });
    const log = await rig.open();
    for (let count = 0; count < 8000; count++) play(log, '1:a=1 1:abort');
    await settle();
    expect(await rig.disk.sizeOf(fileOf(0, 'txnindex'))).toBe(8000 * 34);
    play(log, '1:a=2 1:abort 1:a=3 1:commit');
    const { reads } = rig.disk.counts;
    expect(await abortedAt(log, 9000)).toEqual(['1@9000']);
    // The index has 89 pages, and the count includes the reads of the segment.
    expect(rig.disk.counts.reads - reads).toBeLessThan(15);
    expect(await abortedAt(log, 0, Infinity)).toHaveLength(8001);
    expect(await consume(log, 0, 10_000)).toEqual(['16002:a=3']);
  });

  test.each(['missing', 'flipped', 'short'])(
    'is rebuilt if it is %s, even without snapshots',
    async (fault) => {
      const rig = new Rig(SMALL);
      play(await rig.open(), '1:a=1 x=0 x=1 x=2 2:b=1 2:commit 1:abort');
      const log = await rig.restart();
      const path = fileOf(6, 'txnindex');
      const bytes = await rig.disk.readFile(path);
      for (const offset of [3, 6]) await rig.disk.remove(fileOf(offset, 'producers'));
      if (fault === 'missing') await rig.disk.remove(path);
      else if (fault === 'flipped') rig.disk.flipBit(path, 9);
      else await rig.cutFile(path, 20);
      expect(await consume(log)).toEqual(['1:x=0', '2:x=1', '3:x=2', '4:b=1']);
      expect(await rig.disk.readFile(path)).toEqual(bytes);
    },
  );

  test('keeps the aborts that arrive while it is rebuilt', async () => {
    const rig = new Rig();
    play(await rig.open(), '1:a=1 1:abort x=0');
    const log = await rig.restart();
    await rig.disk.remove(fileOf(0, 'txnindex'));
    rig.holds = (operation, path) => operation === 'read' && path.endsWith('.producers');
    const reading = abortedAt(log, 0);
    await settle();
    play(log, '2:b=1 2:abort');
    rig.holds = (operation, path) => operation === 'read' && path.endsWith('.log');
    rig.held.splice(0)[0]();
    await settle();
    expect(rig.held).toHaveLength(1);
    play(log, '3:c=1 3:abort');
    await rig.release();
    expect(await reading).toEqual(['1@0']);
    expect(await abortedAt(log, 0, Infinity)).toEqual(['1@0', '2@3', '3@5']);
  });

  test.each([
    ['the index', fileOf(3, 'txnindex')],
    ['the checkpoint', CHECKPOINT],
  ])('fails a read rather than guess, if a marker is lost along with %s', async (_, path) => {
    const rig = new Rig(SMALL);
    play(await rig.open(), 'x=0 1:a=1 x=1 1:abort 1:a=2 1:commit x=2');
    await rig.store.close();
    await rig.disk.remove(path);
    rig.disk.flipBit(fileOf(3), 70);
    const log = await rig.open();
    log.setHighWatermark(7);
    expect((await fetchCommitted(log, 0))?.batches).toHaveLength(1);
    await expect(fetchCommitted(log, 1)).rejects.toMatchObject(DAMAGED);
    expect([log.lastStableOffset, await consume(log, 4)]).toEqual([7, ['4:a=2', '6:x=2']]);
    await log.truncateTo(3);
    play(log, '1:abort');
    expect(await consume(log)).toEqual(['0:x=0', '2:x=1']);
  });
});

describe('compaction', () => {
  const markersOf = async (log: Log) => (await allBatches(log)).filter((batch) => readMarker(batch)).length;

  async function compact(rig: Rig, log: Log) {
    await roll(log, rig.config);
    return (await log.compact(OPTIONS)).kind;
  }

  test('stops at the last stable offset, and lets no aborted record or tombstone hide a value', async () => {
    const rig = newRig();
    const log = await rig.open();
    play(log, 'a=0 a=1 b=1 1:a=2 1:b b=2 c=1');
    await compact(rig, log);
    expect([log.cleanedOffset, await consume(log)]).toEqual([3, ['1:a=1', '2:b=1']]);
    play(log, '2:c 1:abort 2:abort');
    await compact(rig, log);
    expect(await consume(log)).toEqual(['1:a=1', '5:b=2', '6:c=1']);
    const batches = await allBatches(log);
    expect(batches.filter((batch) => isTransactional(batch) && !readMarker(batch))).toEqual([]);
  });

  test("removes a marker only below the horizon and after delete.retention.ms, and keeps a producer's last", async () => {
    const rig = newRig();
    const log = await rig.open();
    play(log, '1:a=1 1:commit 1:a=2 1:abort 1:b=1 1:commit');
    await compact(rig, log);
    log.setTombstoneHorizon(2);
    expect([await compact(rig, log), await markersOf(log)]).toEqual(['idle', 3]);
    rig.clock.advance(1000);
    expect([await compact(rig, log), await markersOf(log)]).toEqual(['cleaned', 2]);
    log.setTombstoneHorizon(6);
    expect([await compact(rig, log), await markersOf(log)]).toEqual(['cleaned', 1]);

    const copy = await new Rig().open();
    while (copy.logEndOffset < 6) copy.appendAsFollower(await bytesAt(log, copy.logEndOffset), 0);
    copy.setHighWatermark(6);
    for (const each of [log, copy]) expect(await consume(each)).toEqual(['0:a=1', '4:b=1']);
    expect(copy.producer(1)?.coordinatorEpoch).toBe(0);
  });

  test('leaves no transaction open in a log that is cut back to before a marker that has gone', async () => {
    const rig = newRig();
    let log = await rig.open();
    play(log, '1:a=1 b=1 c=1 d=1 1:commit e=1');
    await compact(rig, log);
    log = await rig.open();
    await log.truncateTo(4);
    log.setHighWatermark(4);
    expect([log.lastStableOffset, log.openTransactionCount]).toEqual([4, 0]);
  });

  test.each([
    ['commit', ['0:a=1', '1:b=1', '2:c=1', '3:d=1', '5:e=1']],
    ['abort', ['1:b=1', '2:c=1', '5:e=1']],
  ])('lets a follower that holds the start of a transaction take its compacted %s', async (outcome, seen) => {
    const [rig, followerRig] = [newRig(), newRig()];
    const log = await rig.open();
    let follower = await followerRig.open();
    const catchUp = async (): Promise<void> => {
      while (follower.logEndOffset < log.logEndOffset)
        follower.appendAsFollower(await bytesAt(log, follower.logEndOffset), 0);
      follower.setHighWatermark(log.highWatermark);
    };
    play(log, '1:a=1 b=1');
    await catchUp();
    play(log, `c=1 1:d=1 1:${outcome} e=1`);
    expect(await compact(rig, log)).toBe('cleaned');
    await catchUp();
    expect(await consume(follower, 0, 1)).toEqual(await consume(log));
    expect((await consume(follower)).slice(0, seen.length)).toEqual(seen);

    await follower.truncateTo(4);
    follower = await followerRig.restart();
    expect(follower.lastStableOffset).toBe(0);
    await catchUp();
    expect(follower.lastStableOffset).toBe(log.logEndOffset);
    expect(await consume(follower)).toEqual(await consume(log));
  });

  test('does not show aborted records to a read that it overtakes', async () => {
    const rig = newRig({}, {}, { maxIndexBytes: 0 });
    const log = await rig.open();
    play(log, '1:a=1 2:b=1 c=1 2:abort d=1 e=1 1:f=1 1:abort');
    await roll(log, rig.config);
    await settle();
    rig.holds = (operation, path) => operation === 'write' && path.endsWith('swap.tmp');
    const compacting = log.compact(OPTIONS);
    await settle();
    // The read takes the old first segment, and then waits at the index of the second, which stays as it is.
    rig.holds = (operation, path) => operation === 'read' && path === fileOf(3, 'txnindex');
    const reading = consume(log);
    await settle();
    expect(rig.held).toHaveLength(2);
    rig.held.splice(0, 1)[0]();
    expect((await compacting).kind).toBe('cleaned');
    await rig.release();
    expect(await reading).toEqual(['2:c=1', '4:d=1', '5:e=1']);
  });
});
