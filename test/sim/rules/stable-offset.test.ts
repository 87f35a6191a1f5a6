import { isControl, lastOffset, splitBatches } from '@highwater/log-engine';
import { DeleteRecords, DescribeProducers, ErrorCode, Fetch, ListOffsets } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { visibleIn } from '../../../packages/log-engine/test/transactions/fixtures.ts';
import type { BrokerNode } from '../index.ts';
import { PROTOCOLS, RawProducer, untilStable, withTransactions } from '../transactions/raw-producer.ts';
import { LAG_MS, type Setup, type Stage } from './stage.ts';

const READ_UNCOMMITTED = 0;
const READ_COMMITTED = 1;
const LATEST = -1;
const DELETE_RETENTION_MS = 1_000;

async function fetch({ sim }: Stage, leader: BrokerNode, fetchOffset: number, options = {}) {
  const topics = [{ topic: 't', partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 2 ** 20 }] }];
  const request = { isolationLevel: READ_COMMITTED, maxWaitMs: 0, minBytes: 1, topics, ...options };
  const [fetched] = (await sim.client.request(leader, Fetch, request, { version: 12 })).responses[0]
    .partitions;
  expect(fetched.errorCode).toBe(ErrorCode.NONE);
  const batches = splitBatches(fetched.records ?? Buffer.alloc(0));
  const records = await visibleIn(batches, fetched.abortedTransactions ?? []);
  return { ...fetched, batches, values: records.map(({ value }) => String(value)) };
}

/** What a read_committed consumer gets, from the start of the log. */
async function consume(stage: Stage, leader: BrokerNode) {
  const all: string[] = [];
  for (let offset = leader.log('t')?.logStartOffset ?? 0; ;) {
    const { batches, values } = await fetch(stage, leader, offset);
    const last = batches.at(-1);
    if (last === undefined) return all;
    all.push(...values);
    offset = lastOffset(last) + 1;
  }
}

async function listOffset({ sim }: Stage, leader: BrokerNode, isolationLevel: number, timestamp: number) {
  const topics = [{ name: 't', partitions: [{ partitionIndex: 0, timestamp }] }];
  const response = await sim.client.request(leader, ListOffsets, { replicaId: -1, isolationLevel, topics });
  return response.topics[0].partitions[0].offset;
}

describe('read_committed', () => {
  test(
    'fetches and lookups stop at an open transaction, and those of others do not',
    withTransactions({}, async (stage) => {
      const { sim, a } = stage;
      await stage.write(a, ['before']);
      const producer = await RawProducer.start(stage, 2);
      const laterMs = Math.floor(sim.client.environment.clock.nowMs());
      await producer.write('t', 'open');
      await stage.write(a, ['after']);
      expect(await fetch(stage, a, 0)).toMatchObject({
        values: ['before'],
        lastStableOffset: 1,
        highWatermark: 3,
      });
      expect((await fetch(stage, a, 2)).values).toEqual([]);
      const lookUp = (level: number) =>
        Promise.all([LATEST, laterMs].map((at) => listOffset(stage, a, level, at)));
      expect([await lookUp(READ_COMMITTED), await lookUp(READ_UNCOMMITTED)]).toEqual([
        [1, -1],
        [3, 1],
      ]);

      await producer.end('abort');
      await untilStable(stage, 't');
      expect(await fetch(stage, a, 0)).toMatchObject({
        values: ['before', 'after'],
        abortedTransactions: [{ producerId: producer.producerId, firstOffset: 1 }],
      });
      expect(await fetch(stage, a, 0, { isolationLevel: READ_UNCOMMITTED })).toMatchObject({
        values: ['before', 'open', 'after'],
        abortedTransactions: [],
      });
    }),
  );

  test(
    'a fetch waits until the marker is committed, and no longer',
    withTransactions({}, async (stage) => {
      const { sim, a, c } = stage;
      const producer = await RawProducer.start(stage, 2);
      await producer.write('t', 'm');
      let values: string[] | undefined;
      const waiting = fetch(stage, a, 0, { maxWaitMs: 20_000 }).then((fetched) => (values = fetched.values));
      await stage.write(a, ['plain']);
      const stalled = sim.network.hold({ from: c, to: a, api: Fetch, kind: 'request' });
      await producer.end('commit');
      await sim.until(() => a.log('t')?.logEndOffset === 3);
      await sim.sleep(500);
      expect([values, (await fetch(stage, a, 0)).values]).toEqual([undefined, []]);
      stalled.release();
      await sim.sleep(200);
      expect(values).toEqual(['m', 'plain']);
      await waiting;
    }),
  );

  test(
    'DeleteRecords inside a transaction freezes nothing, nor does a follower that starts again there',
    withTransactions({ settings: { 'replica.lag.time.max.ms': String(LAG_MS) } }, async (stage) => {
      const { sim, a, b, c } = stage;
      const producer = await RawProducer.start(stage, 2);
      await c.stop();
      for (const value of ['m0', 'm1', 'm2']) await producer.write('t', value);
      await stage.write(a, ['plain']);
      const topics = [{ name: 't', partitions: [{ partitionIndex: 0, offset: 2 }] }];
      await sim.client.request(a, DeleteRecords, { topics, timeoutMs: 5_000 });
      expect(await listOffset(stage, a, READ_COMMITTED, LATEST)).toBe(2);
      c.start();
      await stage.untilIsr(a, b, c);
      await stage.handTo(c);
      await stage.untilHighWatermark(4, c);
      expect(await consume(stage, c)).toEqual([]);
      expect(await producer.end('abort')).toBe('NONE');
      await untilStable(stage, 't');
      expect(await consume(stage, c)).toEqual(['plain']);
    }),
  );
});

test(
  "DescribeProducers gives an open transaction's start, on the leader and on a follower",
  withTransactions({}, async (stage) => {
    const { sim, a, b } = stage;
    const producer = await RawProducer.start(stage, 2);
    await producer.write('t', 'm0');
    await producer.end('commit');
    for (const value of ['m1', 'm2']) await producer.write('t', value);
    const { producerId } = producer;
    const expected = {
      producerId,
      producerEpoch: 1,
      lastSequence: 1,
      coordinatorEpoch: 0,
      currentTxnStartOffset: 2,
    };
    for (const broker of [a, b]) {
      const request = { topics: [{ name: 't', partitionIndexes: [0, 9] }] };
      expect(
        (await sim.client.request(broker, DescribeProducers, request)).topics[0].partitions,
      ).toMatchObject([
        { errorCode: ErrorCode.NONE, activeProducers: [expected] },
        { errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, activeProducers: [] },
      ]);
    }
  }),
);

const COMPACTED = {
  settings: { 'replica.lag.time.max.ms': String(LAG_MS), 'log.cleaner.backoff.ms': '200' },
  topicSettings: {
    'cleanup.policy': 'compact',
    'max.compaction.lag.ms': '1',
    'delete.retention.ms': String(DELETE_RETENTION_MS),
  },
} satisfies Setup;

test.each(PROTOCOLS)(
  'a marker waits for a replica that is down across an abort, in protocol %i',
  (protocol) =>
    withTransactions(COMPACTED, async (stage) => {
      const { sim, a, b, c } = stage;
      const markerCountOf = async (broker: BrokerNode) =>
        splitBatches(await broker.bytes('t')).filter((batch) => isControl(batch)).length;
      const producer = await RawProducer.start(stage, protocol);
      const write = async (key: string, value: string) => {
        if (protocol === 1) expect(await producer.add('t')).toBe('NONE');
        expect(await producer.produce('t', value, { key })).toBe('NONE');
      };
      await write('k', 'kept');
      await producer.end('commit');
      await write('k', 'aborted');
      await c.stop();
      await producer.end('abort');
      await write('j', 'later');
      await producer.end('commit');
      await sim.sleep(5 * DELETE_RETENTION_MS);
      expect(a.log('t')?.cleanedOffset).toBe(6);

      c.start();
      await stage.untilIsr(a, b, c);
      await stage.handTo(c);
      await untilStable(stage, 't');
      expect(await consume(stage, c)).toEqual(['kept', 'later']);
      expect(sim.logs.matching(/starting again/)).toEqual([]);
      await sim.sleep(5 * DELETE_RETENTION_MS);
      // Only the producer's last marker stays, for its epochs.
      for (const broker of [a, b, c]) expect(await markerCountOf(broker), broker.name).toBe(1);
      expect(await consume(stage, c)).toEqual(['kept', 'later']);
    })(),
);
