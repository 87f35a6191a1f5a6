import { expect, test } from 'vitest';
import type { Log } from '../src/index.ts';
import { MAX_PRODUCERS } from '../src/log/producers.ts';
import { BATCH_BYTES, batchOf, CHECKPOINT, fileOf, Rig, settle } from './fixtures.ts';

function send(log: Log, baseSequence: number, { producerId = 7, producerEpoch = 0, count = 1 } = {}) {
  const batch = batchOf({ producerId, producerEpoch, baseSequence }, Array(count).fill(1_000_000));
  const result = log.appendAsLeader(batch, 0);
  return result.kind === 'refused' ? result.error : `${result.kind} at ${result.baseOffset}`;
}

const OUT_OF_ORDER = 'OUT_OF_ORDER_SEQUENCE_NUMBER';

test('the last five batches are duplicates, and anything else but the next is out of order', async () => {
  const log = await new Rig().open();
  for (let sequence = 0; sequence < 6; sequence++) send(log, sequence);
  expect([1, 5, 0, 7].map((sequence) => send(log, sequence))).toEqual([
    'duplicate at 1',
    'duplicate at 5',
    OUT_OF_ORDER,
    OUT_OF_ORDER,
  ]);
  expect(send(log, 5, { count: 2 })).toBe(OUT_OF_ORDER);
  expect(send(log, 6)).toBe('appended at 6');
});

test('a higher epoch starts at 0 and fences the lower', async () => {
  const log = await new Rig().open();
  send(log, 0);
  expect(send(log, 1, { producerEpoch: 1 })).toBe(OUT_OF_ORDER);
  expect(send(log, 0, { producerEpoch: 1 })).toBe('appended at 1');
  expect(send(log, 0)).toBe('INVALID_PRODUCER_EPOCH');
});

test("an earlier leader's batches go after two more leaders, and before their sequences come round again", async () => {
  const copy = (log, leaderEpoch, baseSequence) =>
    log.appendAsFollower(
      batchOf(
        { producerId: 7, producerEpoch: 0, baseSequence, baseOffset: log.logEndOffset, leaderEpoch },
        [1],
      ),
      leaderEpoch,
    );
  const resend = (log, baseSequence) =>
    log.appendAsLeader(batchOf({ producerId: 7, producerEpoch: 0, baseSequence }, [1]), 9).kind;

  const log = await new Rig().open();
  for (let sequence = 0; sequence < 24; sequence++) copy(log, Math.floor(sequence / 6), sequence);
  expect([5, 7].map((sequence) => resend(log, sequence))).toEqual(['refused', 'duplicate']);

  const wrapped = await new Rig().open();
  copy(wrapped, 0, 0);
  for (let left = 6; left > 0; left--) copy(wrapped, 1, 2 ** 31 - left);
  expect(resend(wrapped, 0)).toBe('appended');
});

test('a follower takes any sequence, and as leader goes on from it across the wrap', async () => {
  const log = await new Rig().open();
  const producer = { producerId: 7, producerEpoch: 0, baseSequence: 2 ** 31 - 2 };
  log.appendAsFollower(batchOf({ ...producer, baseOffset: 0, leaderEpoch: 0 }, [1, 1]), 0);
  expect(send(log, 2 ** 31 - 2, { count: 2 })).toBe('duplicate at 0');
  expect(send(log, 0)).toBe('appended at 2');
});

test('an unknown producer is known to be new until the log has forgotten one', async () => {
  const rig = new Rig({}, { producerIdExpirationMs: 1000 });
  let log = await rig.open();
  send(log, 0);
  rig.clock.advance(600);
  send(log, 0, { producerId: 8 });
  await log.applyRetention();
  expect([8, 9].map((id) => log.isNewProducer(id))).toEqual([false, true]);
  rig.clock.advance(600);
  await log.applyRetention();
  log = await rig.restart();
  expect(log.isNewProducer(9)).toBe(false);
  expect(send(log, 5)).toBe('appended at 2');
  expect(send(log, 5, { producerId: 8 })).toBe(OUT_OF_ORDER);
});

test('the producer idle for longest gives way at the bound', async () => {
  const log = await new Rig().open();
  for (let producerId = 0; producerId < MAX_PRODUCERS; producerId++) send(log, 0, { producerId });
  send(log, 1, { producerId: 0 });
  send(log, 0, { producerId: MAX_PRODUCERS });
  expect(send(log, 0, { producerId: 0 })).toBe('duplicate at 0');
  expect(send(log, 0, { producerId: 2 })).toBe('duplicate at 2');
  expect(send(log, 0, { producerId: 1 })).toMatch(/^appended/);
});

test('producers outlive retention, even if the checkpoint is then lost', async () => {
  const rig = new Rig({ retentionBytes: 0 });
  const log = await rig.open();
  send(log, 0);
  log.setHighWatermark(1);
  await log.applyRetention();
  expect(log.sizeBytes).toBe(0);
  await rig.store.close();
  await rig.disk.remove(CHECKPOINT);
  expect(send(await rig.open(), 0)).toBe('duplicate at 0');
});

test.each(['intact', 'missing', 'damaged'])(
  'after truncation a cut batch is written again (%s snapshot)',
  async (state) => {
    const rig = new Rig({ segmentBytes: 4 * BATCH_BYTES });
    let log = await rig.open();
    for (let sequence = 0; sequence < 12; sequence++) send(log, sequence);
    log = await rig.restart();
    const snapshot = fileOf(8, 'producers');
    const original = await rig.disk.readFile(snapshot);
    if (state === 'missing') await rig.disk.remove(snapshot);
    if (state === 'damaged') rig.disk.flipBit(snapshot, 50);
    await log.truncateTo(9);
    expect([4, 10, 9].map((sequence) => send(log, sequence))).toEqual([
      'duplicate at 4',
      OUT_OF_ORDER,
      'appended at 9',
    ]);
    expect(await rig.disk.readFile(snapshot)).toEqual(original);
  },
);

test('a reset that a crash interrupted does not bring back the old producers', async () => {
  const rig = new Rig({ segmentBytes: 4 * BATCH_BYTES });
  let log = await rig.open();
  for (let sequence = 0; sequence < 6; sequence++) send(log, sequence);
  log = await rig.restart();
  rig.holds = (_, path) => path === fileOf(0, 'producers');
  await Promise.race([log.resetTo(4), settle()]);
  rig.holds = () => false;
  log = await rig.open();
  expect(send(log, 0)).toBe('appended at 4');
  await log.truncateTo(4);
  expect(send(log, 0)).toBe('appended at 4');
});
