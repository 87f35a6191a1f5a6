import { describe, expect, test } from 'vitest';
import { MAX_PRODUCERS } from '../../src/log/producers.ts';
import { MAX_OPEN_TRANSACTIONS } from '../../src/log/transactions.ts';
import { batchOf, bytesAt, CHECKPOINT, fileOf, fill, Rig } from '../fixtures.ts';
import { consume, end, outcomeOf, play, send } from './fixtures.ts';

describe('a marker', () => {
  test('takes one offset, and ends only the transaction of its producer', async () => {
    const log = await new Rig().open();
    play(log, '1:a=1 2:b=1');
    end(log, 2, 'commit', { coordinatorEpoch: 4 });
    expect([log.logEndOffset, log.openTransactionCount]).toEqual([3, 1]);
    expect(log.producers()).toMatchObject([
      { producerId: 1, coordinatorEpoch: -1, transactionStartOffset: 0 },
      { producerId: 2, coordinatorEpoch: 4, transactionStartOffset: undefined },
    ]);
  });

  test('of a deposed coordinator or an old producer epoch is refused, also after a crash', async () => {
    const rig = new Rig();
    let log = await rig.open();
    end(log, 1, 'commit', { coordinatorEpoch: 5 });
    send(log, 1, 'a=1', { producerEpoch: 1 });
    for (let life = 0; life < 2; life++, log = await rig.open()) {
      expect(end(log, 1, 'abort', { producerEpoch: 1, coordinatorEpoch: 4 })).toBe(
        'TRANSACTION_COORDINATOR_FENCED',
      );
      expect(end(log, 1, 'abort', { producerEpoch: 0, coordinatorEpoch: 5 })).toBe('INVALID_PRODUCER_EPOCH');
      expect(log.producer(1)?.transactionStartOffset).toBe(1);
    }
  });

  test('of version 2 fences its epoch, restarts the sequence, and ends no later transaction if repeated', async () => {
    const log = await new Rig().open();
    const first = { producerEpoch: 1, transactionVersion: 2 };
    send(log, 1, 'a=1', { baseSequence: 0 });
    expect([end(log, 1, 'abort', first), end(log, 1, 'abort', first)]).toEqual(['appended', 'appended']);
    expect(send(log, 1, 'a=2', { baseSequence: 1 })).toBe('INVALID_PRODUCER_EPOCH');
    expect(send(log, 1, 'a=2')).toBe('INVALID_PRODUCER_EPOCH');
    expect(send(log, 1, 'a=2', { producerEpoch: 1, baseSequence: 1 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
    expect(send(log, 1, 'a=2', { producerEpoch: 1, baseSequence: 0 })).toBe('appended');
    expect(end(log, 1, 'abort', first)).toBe('INVALID_PRODUCER_EPOCH');
    expect(end(log, 1, 'commit', { ...first, producerEpoch: 2 })).toBe('appended');
    log.setHighWatermark(log.logEndOffset);
    expect(await consume(log)).toEqual(['3:a=2']);
  });

  test('of the old protocol leaves the sequence as it is', async () => {
    const log = await new Rig().open();
    send(log, 1, 'a=1', { baseSequence: 0 });
    end(log, 1, 'commit');
    const outcomes = [0, 2, 1].map((baseSequence) => send(log, 1, 'a=1', { baseSequence }));
    expect(outcomes).toEqual(['duplicate', 'OUT_OF_ORDER_SEQUENCE_NUMBER', 'appended']);
  });
});

describe('the last stable offset', () => {
  test('stays at the oldest transaction until its marker is committed, also after a restart', async () => {
    const rig = new Rig();
    let log = await rig.open();
    play(log, 'x=0 1:a=1 2:b=1 2:commit x=1');
    end(log, 1, 'commit');
    expect([log.lastStableOffset, log.openTransactionCount]).toEqual([1, 0]);
    log = await rig.restart();
    expect([log.lastStableOffset, await consume(log)]).toEqual([1, ['0:x=0']]);
    log.setHighWatermark(6);
    expect(log.lastStableOffset).toBe(6);
  });

  test('passes no uncommitted marker however many wait, of which only some are kept', async () => {
    const rig = new Rig();
    const log = await rig.open();
    for (let count = 0; count < 5000; count++) {
      send(log, 1, 'a=1');
      end(log, 1, 'commit');
    }
    for (let offset = 1; offset < 10_000; offset += 2) {
      log.setHighWatermark(offset);
      expect(log.lastStableOffset).toBeLessThan(offset);
    }
    log.setHighWatermark(10_000);
    expect(log.lastStableOffset).toBe(10_000);
    await log.close();
    expect(await rig.disk.sizeOf(CHECKPOINT)).toBeLessThan(20_000);
  });

  test('goes back when truncation takes a marker', async () => {
    const log = await new Rig({ segmentBytes: 160 }).open();
    play(log, 'x=0 1:a=1 x=1 x=2 1:commit');
    await log.truncateTo(4);
    expect([log.lastStableOffset, log.openTransactionCount]).toEqual([1, 1]);
    play(log, '1:abort');
    expect(await consume(log)).toEqual(['0:x=0', '2:x=1', '3:x=2']);
  });

  test("follows the log start past a transaction's first batch, and moves on with its marker", async () => {
    const rig = new Rig({ segmentBytes: 160 });
    let log = await rig.open();
    play(log, '1:a=1 x=0 x=1 1:a=2 x=2');
    await log.advanceLogStartOffset(2);
    await log.applyRetention();
    log = await rig.restart();
    expect(log.lastStableOffset).toBe(2);
    play(log, '1:abort');
    expect([log.lastStableOffset, await consume(log)]).toEqual([6, ['2:x=1', '4:x=2']]);
  });

  test('of a follower that starts again inside transactions covers what it holds of them', async () => {
    const [leader, follower] = [await new Rig().open(), await new Rig().open()];
    send(leader, 2, 'b=1', { baseSequence: 0 });
    play(leader, '1:a=1 x=0 1:a=2 2:commit');
    await follower.resetTo(2);
    follower.appendAsFollower(await bytesAt(leader, 2), 0);
    follower.setHighWatermark(5);
    expect(follower.lastStableOffset).toBe(3);
    expect(send(follower, 2, 'b=2', { baseSequence: 1 })).toBe('appended');
    play(follower, '1:abort 2:commit');
    expect(await consume(follower)).toEqual(['2:x=0', '5:b=2']);
  });
});

describe('a producer with an open transaction', () => {
  test('cannot write outside it', async () => {
    const log = await new Rig().open();
    send(log, 1, 'a=1', { baseSequence: 0 });
    const plain = () =>
      outcomeOf(log.appendAsLeader(batchOf({ producerId: 1, producerEpoch: 0, baseSequence: 1 }), 0));
    expect([plain(), end(log, 1, 'commit'), plain()]).toEqual(['INVALID_TXN_STATE', 'appended', 'appended']);
  });

  test('is neither evicted nor expired', async () => {
    const rig = new Rig({}, { producerIdExpirationMs: 1000 });
    const log = await rig.open();
    send(log, 0, 'a=1');
    for (let producerId = 1; producerId <= MAX_PRODUCERS; producerId++)
      log.appendAsLeader(batchOf({ producerId, producerEpoch: 0, baseSequence: 0 }), 0);
    expect([log.producers().length, log.producer(0)?.producerId, log.producer(1)]).toEqual([
      MAX_PRODUCERS,
      0,
      undefined,
    ]);
    rig.clock.advance(2000);
    await log.applyRetention();
    expect(log.producers()).toMatchObject([{ producerId: 0, transactionStartOffset: 0 }]);
  });

  test('is one of a bounded number, and the others go on while a new one is refused', async () => {
    const log = await new Rig().open();
    for (let id = 1; id <= MAX_OPEN_TRANSACTIONS; id++) send(log, id, 'a=1');
    expect([send(log, 0, 'a=1'), send(log, 1, 'a=2')]).toEqual(['POLICY_VIOLATION', 'appended']);
    expect([end(log, 1, 'abort'), send(log, 0, 'a=1')]).toEqual(['appended', 'appended']);
  });
});

test('files keep version 1 until the log holds a transaction', async () => {
  const rig = new Rig({ segmentBytes: 200 });
  let log = await rig.open();
  const headerOf = async (path: string) =>
    String(await rig.disk.readFile(path))
      .split(' ', 2)
      .join(' ');
  fill(log, 3);
  log = await rig.restart();
  expect(await headerOf(CHECKPOINT)).toBe('highwater-checkpoint 1');
  play(log, '1:a=1 1:abort');
  await log.close();
  expect(
    await Promise.all([CHECKPOINT, fileOf(2, 'producers'), fileOf(4, 'producers')].map(headerOf)),
  ).toEqual(['highwater-checkpoint 2', 'highwater-producers 1', 'highwater-producers 2']);
});
