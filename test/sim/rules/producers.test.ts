/** Idempotent producers: one copy of each batch, in order, whoever leads. */
import { ErrorCode, InitProducerId, Produce } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import type { BrokerNode } from '../index.ts';
import { ackedAt, refused, scenario, series, type Stage } from './stage.ts';

const stamp = (baseSequence: number, producerEpoch = 0) => ({ producerId: 7, producerEpoch, baseSequence });

async function newProducer({ sim }: Stage, broker: BrokerNode) {
  const request = { transactionalId: null, transactionTimeoutMs: 0 };
  const { errorCode, producerId, producerEpoch } = await sim.client.request(broker, InitProducerId, request);
  expect(errorCode).toBe(ErrorCode.NONE);
  return { producerId, producerEpoch, baseSequence: 0 };
}

describe('Five batches', () => {
  test(
    'five resent batches get their first offsets, and only once they are committed',
    scenario(async ({ sim, a, b, c, send, stall, expectEverywhere }) => {
      const values = series('m', 5);
      const stalled = stall(b, c);
      const sendAll = (connection) =>
        values.map((value, sequence) => send(connection, [value], stamp(sequence)));
      const broken = await sim.client.connect(a);
      sendAll(broken);
      await sim.until(() => a.log('t').logEndOffset === 5);
      broken.close();
      const retries = sendAll(await sim.client.connect(a));
      await sim.sleep(1_000);
      expect(retries.filter(({ reply }) => reply !== undefined)).toEqual([]);

      stalled.release();
      expect(await Promise.all(retries.map(({ done }) => done))).toEqual([0, 1, 2, 3, 4].map(ackedAt));
      await expectEverywhere(values);
    }),
  );

  test(
    'the next leader gives each of five committed batches its first offset',
    scenario(async ({ sim, a, b, send, write, untilLeader, expectEverywhere }) => {
      const values = series('m', 5);
      for (const [sequence, value] of values.entries()) await write(a, [value], stamp(sequence));
      a.kill();
      await untilLeader(b);
      const connection = await sim.client.connect(b);
      const retries = values.map((value, sequence) => send(connection, [value], stamp(sequence)).done);
      expect(await Promise.all(retries)).toEqual([0, 1, 2, 3, 4].map(ackedAt));
      a.start();
      await expectEverywhere(values);
    }),
  );

  test(
    "the old leader's last five are still known after many more have gone to the new one",
    scenario(async ({ a, b, send, write, untilLeader, expectEverywhere }) => {
      const values = series('m', 20);
      const resend = (sequence) => send(b, [values[sequence]], stamp(sequence)).done;
      for (const [sequence, value] of values.entries()) {
        if (sequence === 6) {
          a.kill();
          await untilLeader(b);
        }
        await write(sequence < 6 ? a : b, [value], stamp(sequence));
      }
      for (const sequence of [1, 5, 15, 19]) expect(await resend(sequence)).toEqual(ackedAt(sequence));
      for (const sequence of [0, 14])
        expect(await resend(sequence)).toEqual(refused(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER));
      a.start();
      await expectEverywhere(values);
    }),
  );

  test(
    'a gap in the sequence is refused, and so is an older producer epoch',
    scenario(async ({ a, send, write, expectEverywhere }) => {
      const outOfOrder = refused(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER);
      await write(a, ['first'], stamp(0));
      expect(await send(a, ['gap'], stamp(2)).done).toEqual(outOfOrder);
      expect(await send(a, ['new epoch, not from 0'], stamp(1, 1)).done).toEqual(outOfOrder);
      await write(a, ['second'], stamp(0, 1));
      expect(await send(a, ['old epoch'], stamp(1)).done).toEqual(refused(ErrorCode.INVALID_PRODUCER_EPOCH));
      await expectEverywhere(['first', 'second']);
    }),
  );
});

describe('Producers live in the log', () => {
  /** `m` is committed and its acknowledgement lost. After `mishap`, the retry must find it. */
  const retryingAfter = (mishap: (stage: Stage) => Promise<void>) =>
    scenario({ topicSettings: { 'segment.bytes': '1024' } }, async (stage) => {
      const { sim, cluster, a, send, write, expectEverywhere } = stage;
      const filler = 'x'.repeat(900);
      sim.network.drop({ api: Produce, kind: 'response', count: 1 });
      expect(await send(a, ['m'], stamp(0)).done).toEqual(refused(ErrorCode.NETWORK_EXCEPTION));
      await write(a, [filler]);
      await mishap(stage);
      await cluster.start();
      await expectEverywhere(['m', filler]);
      expect(await send(cluster.leader('t'), ['m'], stamp(0)).done).toEqual(ackedAt(0));
      await expectEverywhere(['m', filler]);
    });

  test(
    'a retry is recognised by the next leader',
    retryingAfter(async ({ a, b, untilLeader }) => {
      a.kill();
      await untilLeader(b);
    }),
  );

  test(
    'a retry is recognised after every broker has restarted',
    retryingAfter(async ({ cluster }) => {
      await Promise.all(cluster.brokers.map((broker) => broker.stop()));
    }),
  );

  test(
    'a retry is recognised when nothing but the segments is left',
    retryingAfter(async ({ cluster }) => {
      await Promise.all(cluster.brokers.map((broker) => broker.stop()));
      for (const broker of cluster.brokers) {
        const derived = (await broker.disk.list(broker.folder('t'))).filter((name) => !name.endsWith('.log'));
        expect(derived.join()).toMatch(/\.producers/);
        for (const name of derived) await broker.disk.remove(`${broker.folder('t')}/${name}`);
      }
    }),
  );

  test(
    'a producer outlives its records, until it has been idle for too long',
    scenario(
      {
        settings: { 'log.retention.check.interval.ms': '100', 'producer.id.expiration.ms': '5000' },
        topicSettings: { 'retention.ms': '1' },
      },
      async ({ sim, a, send, write }) => {
        await write(a, ['m'], stamp(0));
        await sim.sleep(1_000);
        expect(await a.values('t')).toEqual([]);
        expect(await send(a, ['m'], stamp(0)).done).toEqual(ackedAt(0));
        await sim.sleep(5_000);
        expect(await send(a, ['forgotten, so let through'], stamp(9)).done).toEqual(ackedAt(1));
      },
    ),
  );
});

describe('Start at zero', () => {
  const TRY_AGAIN = refused(ErrorCode.LEADER_NOT_AVAILABLE);

  test(
    'a second batch cannot overtake a first that was refused',
    scenario(async ({ a, b, send, write, expectEverywhere }) => {
      expect(await send(b, ['first'], stamp(0)).done).toEqual(refused(ErrorCode.NOT_LEADER_OR_FOLLOWER));
      expect(await send(a, ['second'], stamp(1)).done).toEqual(TRY_AGAIN);
      await write(a, ['first'], stamp(0));
      await write(a, ['second'], stamp(1));
      await expectEverywhere(['first', 'second']);
    }),
  );

  test(
    'a producer that goes on from a deleted topic starts with the batch that it retries first',
    scenario(async ({ a, b, send, write, expectEverywhere }) => {
      expect(await send(b, ['m7'], stamp(7)).done).toEqual(refused(ErrorCode.NOT_LEADER_OR_FOLLOWER));
      for (const next of [8, 9]) expect(await send(a, [`m${next}`], stamp(next)).done).toEqual(TRY_AGAIN);
      for (const next of [7, 8, 9]) await write(a, [`m${next}`], stamp(next));
      await expectEverywhere(['m7', 'm8', 'm9']);
    }),
  );

  test(
    'nor is that batch overtaken if it is refused for another reason, or by another leader',
    scenario({ topicSettings: { 'max.message.bytes': '200' } }, async ({ a, b, send, handTo }) => {
      expect(await send(a, ['m8'], stamp(8)).done).toEqual(TRY_AGAIN);
      expect(await send(a, ['m'.repeat(200)], stamp(7)).done).toEqual(refused(ErrorCode.MESSAGE_TOO_LARGE));
      expect(await send(a, ['m8'], stamp(8)).done).toEqual(TRY_AGAIN);

      await handTo(b);
      await handTo(a);
      expect(await send(a, ['m8'], stamp(8)).done).toEqual(TRY_AGAIN);
    }),
  );
});

describe('Unique producer ids', () => {
  test(
    "no producer's first batch is taken for another's, though the store and the clock go back",
    scenario(async (stage) => {
      const { cluster, controller, a, b, c, write, expectEverywhere } = stage;
      const backup = cluster.store.snapshot();
      const values: string[] = [];
      for (const round of ['before', 'after']) {
        await Promise.all([a.stop(), b.stop(), c.stop()]);
        controller.wipe();
        controller.host.clockSkewMs -= 60_000;
        cluster.store.rollback(backup);
        await cluster.start();
        await expectEverywhere(values);
        for (const broker of [a, a, b, c]) {
          values.push(`${round}${values.length}`);
          await write(cluster.leader('t'), values.slice(-1), await newProducer(stage, broker));
        }
      }
      await expectEverywhere(values);
    }),
  );
});

describe('Counters outlast a rollback', () => {
  test(
    'an id and an epoch that only a dead broker knows of are not issued again',
    scenario(async (stage) => {
      const { sim, cluster, controller, a, b, c } = stage;
      const restartAndAsk = async (broker: BrokerNode) => {
        broker.start();
        await sim.until(() => broker.isReady);
        const { brokerEpoch } = broker.service.metadata.cluster.brokers.get(broker.id);
        return { brokerEpoch, ...(await newProducer(stage, broker)) };
      };
      await Promise.all([a.stop(), b.stop(), c.stop()]);
      const backup = cluster.store.snapshot();
      const lost = await restartAndAsk(a);

      cluster.invariants.allow(['metadata-forked']);
      a.kill();
      controller.wipe();
      cluster.store.rollback(backup);
      controller.start();
      const issued = await restartAndAsk(b);
      expect(issued.brokerEpoch).toBeGreaterThan(lost.brokerEpoch);
      expect(issued.producerId).toBeGreaterThan(lost.producerId);
    }),
  );
});
