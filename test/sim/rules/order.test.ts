/** Batches that must wait, for the disk or for their validation, before they are appended. */
import { buildBatch } from '@highwater/log-engine';
import { ErrorCode, Produce } from '@highwater/protocol';
import { describe, expect, test, vi } from 'vitest';
import * as eventLoop from '../../../packages/log-engine/src/records/system/yield.ts';
import { ackedAt, refused, scenario, series, SHORT_LAG, type Stage } from './stage.ts';

// Validating a large batch yields to the real event loop. Here the script says when it goes on.
const yieldToEventLoop = vi.spyOn(eventLoop, 'yieldToEventLoop').mockResolvedValue();

const FILLER = 'f'.repeat(4_096);
const SMALL_BACKLOG = {
  settings: { 'log.max.unflushed.bytes': String(FILLER.length), 'message.max.bytes': '4000000' },
};

/** Until the result is released, A's disk is so far behind that producers must wait. */
async function clogDisk({ a, write }: Stage) {
  const syncs = a.holdDisk({ operation: 'sync', path: /partitions/ });
  await write(a, [FILLER]);
  return syncs;
}

describe('Arrival order', () => {
  test(
    'pipelined batches that wait for the disk are stored in the order sent',
    scenario(SMALL_BACKLOG, async (stage) => {
      const { sim, cluster, a, send, expectEverywhere } = stage;
      await cluster.createTopic('other');
      const syncs = await clogDisk(stage);
      const connection = await sim.client.connect(a);
      // The first request has more to do than those behind it, so they could overtake it.
      const topicData = ['other', 't'].map((name) => ({
        name,
        partitionData: [{ index: 0, records: buildBatch([{ value: 'first' }]) }],
      }));
      const first = sim.client.request(connection, Produce, { acks: -1, timeoutMs: 30_000, topicData });
      const later = series('later', 4).map((value) => send(connection, [value]).done);
      await sim.sleep(500);
      expect(await a.values('t')).toEqual([FILLER]);

      syncs.release();
      await first;
      expect(await Promise.all(later)).toEqual([2, 3, 4, 5].map(ackedAt));
      await expectEverywhere([FILLER, 'first', ...series('later', 4)]);
    }),
  );

  test(
    'a batch whose leader is deposed while it is validated is not appended',
    scenario(SMALL_BACKLOG, async (stage) => {
      const { sim, a, b, send, handTo, expectEverywhere } = stage;
      const syncs = await clogDisk(stage);
      let finishValidation;
      yieldToEventLoop.mockImplementationOnce(() => new Promise((resolve) => (finishValidation = resolve)));
      const large = send(a, Array(3).fill('x'.repeat(600_000)), { acks: 1 });
      await sim.sleep(100);
      syncs.release();
      await sim.until(() => finishValidation);
      await handTo(b);
      await sim.until(() => a.replica('t').following);

      finishValidation();
      expect(await large.done).toEqual(refused(ErrorCode.NOT_LEADER_OR_FOLLOWER));
      await expectEverywhere([FILLER]);
    }),
  );
});

describe('Back-pressure', () => {
  const ONE_BATCH_A_FETCH = { settings: { 'replica.fetch.max.bytes': '1' } };

  /** Until `done` settles, the followers get about two batches a second. */
  async function replicateSlowly<T>({ sim, b, c, stall }: Stage, done: Promise<T>): Promise<T> {
    let isDone = false;
    const result = done.finally(() => (isDone = true));
    while (!isDone) {
      const hold = stall(b, c);
      await sim.sleep(250);
      hold.release();
    }
    return result;
  }

  test(
    'a producer that outruns replication is slowed down, and its followers stay in sync',
    scenario({ settings: { ...ONE_BATCH_A_FETCH.settings, ...SHORT_LAG.settings } }, async (stage) => {
      const { sim, a, send, partition, expectEverywhere } = stage;
      const values = series('v'.repeat(100_000), 20);
      const { partitionEpoch } = partition();
      const connection = await sim.client.connect(a);
      const replies = values.map((value) => send(connection, [value], { timeoutMs: 5_000 }).done);

      expect(await replicateSlowly(stage, Promise.all(replies))).toEqual([...values.keys()].map(ackedAt));
      expect(partition().partitionEpoch).toBe(partitionEpoch);
      await expectEverywhere(values);
    }),
  );

  test(
    "a request's timeout does not count its wait behind earlier ones",
    scenario(ONE_BATCH_A_FETCH, async (stage) => {
      const { sim, a, b, c, send, stall } = stage;
      const connection = await sim.client.connect(a);
      const sendAll = (values: string[]) =>
        Promise.all(values.map((value) => send(connection, [value], { timeoutMs: 2_000 }).done));
      const values = series('v', 12);
      expect(await replicateSlowly(stage, sendAll(values))).toEqual([...values.keys()].map(ackedAt));

      stall(b, c);
      const timedOut = refused(ErrorCode.REQUEST_TIMED_OUT);
      expect(await sendAll(['w0', 'w1'])).toEqual([timedOut, timedOut]);
    }),
  );
});
