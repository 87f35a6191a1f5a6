import { OFFSETS_TOPIC, TRANSACTIONS_TOPIC } from '@highwater/metadata';
import {
  AddPartitionsToTxn,
  DeleteTopics,
  EndTxn,
  ErrorCode,
  OffsetFetch,
  WriteTxnMarkers,
} from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import type { Stage } from '../rules/stage.ts';
import {
  describeId,
  entriesOf,
  GROUP_ID,
  leaderOf,
  PROTOCOLS,
  RawProducer,
  untilStable,
  withTransactions,
} from './raw-producer.ts';

async function committedOffset(stage: Stage): Promise<number | undefined> {
  const request = { groupId: GROUP_ID, topics: [{ name: 't', partitionIndexes: [0] }] };
  const coordinator = await leaderOf(stage, OFFSETS_TOPIC);
  const { topics } = await stage.sim.client.request(coordinator, OffsetFetch, request, { version: 7 });
  return topics[0]?.partitions[0]?.committedOffset;
}

/** A marker may be repeated, which changes nothing. */
const distinctEntriesOf = async (stage: Stage, topic: string): Promise<string[]> => [
  ...new Set(await entriesOf(stage, topic)),
];

describe.each(PROTOCOLS)('in protocol %i', (protocol) => {
  test(
    'transactions follow each other at once, and end alike in every partition and in the offsets',
    withTransactions({}, async (stage) => {
      const producer = await RawProducer.start(stage, protocol);
      for (const [offset, outcome] of (['commit', 'abort', 'commit', 'abort'] as const).entries()) {
        for (const topic of ['t', 'u']) await producer.write(topic, `m${offset}`);
        if (protocol === 1) expect(await producer.addOffsets()).toBe('NONE');
        expect(await producer.commitOffset(offset)).toBe('NONE');
        expect(await producer.end(outcome)).toBe('NONE');
      }
      await untilStable(stage, 't', 'u', OFFSETS_TOPIC);
      const entries = ['m0', 'commit', 'm1', 'abort', 'm2', 'commit', 'm3', 'abort'];
      for (const topic of ['t', 'u']) expect(await entriesOf(stage, topic)).toEqual(entries);
      expect(await committedOffset(stage)).toBe(2);
      expect(producer.producerEpoch).toBe(protocol === 2 ? 4 : 0);
    }),
  );

  test(
    "only a transaction's first batch in a partition costs a call, which a request's partitions share",
    withTransactions({}, async (stage) => {
      await stage.cluster.createTopic('wide', { replicas: [0, 1, 2].map(() => [1, 2, 3]) });
      const producer = await RawProducer.start(stage, protocol);
      const partitions = [0, 1, 2];
      if (protocol === 1) await producer.add('wide', { partitions });
      const calls = stage.sim.network.watch({ from: stage.a, api: AddPartitionsToTxn, kind: 'request' });
      for (const value of ['m0', 'm1'])
        expect(await producer.produce('wide', value, { partitions })).toBe('NONE');
      expect(calls.count).toBe(1);
      expect(stage.b.log(TRANSACTIONS_TOPIC)?.logEndOffset).toBe(2);
    }),
  );

  test(
    'no marker is sent for an outcome that is not committed, and the next coordinator may decide otherwise',
    withTransactions({}, async (stage) => {
      const { sim, a, b, c } = stage;
      const producer = await RawProducer.start(stage, protocol);
      for (const topic of ['t', 'u']) await producer.write(topic, 'm');
      const stalled = stage.stall(a, c);
      const markers = sim.network.watch({ api: WriteTxnMarkers });
      const ended = producer.copy().end('commit');
      await sim.sleep(300);
      expect(markers.count).toBe(0);
      b.kill();
      expect(await ended).toBe('NETWORK_EXCEPTION');
      await sim.until(() => stage.cluster.partition(TRANSACTIONS_TOPIC).leader !== b.id);
      await sim.sleep(1_000);
      stalled.release();
      await sim.sleep(1_000);
      expect(await producer.end('abort')).toBe('NONE');
      await untilStable(stage, 't', 'u');
      for (const topic of ['t', 'u']) expect(await distinctEntriesOf(stage, topic)).toEqual(['m', 'abort']);
    }),
  );

  describe.each(['commit', 'abort'] as const)("a %s outlives its coordinator's death", (outcome) => {
    test.each([
      [
        'before any marker',
        [
          { kind: 'request', to: 'b1' },
          { kind: 'request', to: 'b3' },
        ],
      ],
      ['between two markers', [{ kind: 'request', to: 'b3' }]],
      ['before it hears of the markers', [{ kind: 'response' }]],
      ['after the markers', []],
    ] as const)('%s', (_, routes) =>
      withTransactions({}, async (stage) => {
        const { sim, b } = stage;
        const producer = await RawProducer.start(stage, protocol);
        for (const topic of ['t', 'u']) await producer.write(topic, 'm');
        const rules = routes.map((route) => sim.network.drop({ api: WriteTxnMarkers, ...route }));
        const unanswered = producer.copy();
        expect(await producer.end(outcome)).toBe('NONE');
        await sim.sleep(100);
        b.kill();
        for (const rule of rules) rule.release();
        await sim.until(() => stage.cluster.partition(TRANSACTIONS_TOPIC).leader !== b.id);
        await untilStable(stage, 't', 'u');

        expect(await unanswered.copy().end(outcome === 'commit' ? 'abort' : 'commit')).not.toBe('NONE');
        expect(await unanswered.end(outcome)).toBe('NONE');
        expect(unanswered.identity).toEqual(producer.identity);
        for (const topic of ['t', 'u']) expect(await distinctEntriesOf(stage, topic)).toEqual(['m', outcome]);
        await producer.write('t', 'next');
      })(),
    );
  });

  test(
    "a marker follows its partition's new leader",
    withTransactions({}, async (stage) => {
      const producer = await RawProducer.start(stage, protocol);
      await producer.write('t', 'm');
      stage.a.kill();
      expect(await producer.end('commit')).toBe('NONE');
      await untilStable(stage, 't');
      expect(await entriesOf(stage, 't')).toEqual(['m', 'commit']);
    }),
  );

  test(
    'a transaction ends although one of its topics has been deleted',
    withTransactions({}, async (stage) => {
      const producer = await RawProducer.start(stage, protocol);
      for (const topic of ['t', 'u']) await producer.write(topic, 'm');
      await stage.sim.client.request(stage.a, DeleteTopics, { topics: [{ name: 'u' }], timeoutMs: 5_000 });
      expect(await producer.end('commit')).toBe('NONE');
      await stage.sim.sleep(500);
      expect((await describeId(stage)).transactionState).toBe('CompleteCommit');
      expect(await entriesOf(stage, 't')).toEqual(['m', 'commit']);
    }),
  );

  test(
    'an abort that was delayed does not end the next transaction',
    withTransactions({}, async (stage) => {
      const { sim } = stage;
      const producer = await RawProducer.start(stage, protocol);
      await producer.write('t', 'm0');
      const delay = sim.network.hold({ api: EndTxn, kind: 'request', count: 1 });
      const delayed = producer.copy().end('abort');
      await sim.until(() => delay.count === 1);
      expect(await producer.end('abort')).toBe('NONE');
      await producer.write('t', 'm1');
      delay.release();
      expect(await delayed).toBe(protocol === 2 ? 'PRODUCER_FENCED' : 'NETWORK_EXCEPTION');
      await producer.write('t', 'm2');
      expect(await producer.end('commit')).toBe('NONE');
      await untilStable(stage, 't');
      expect(await entriesOf(stage, 't')).toEqual(['m0', 'abort', 'm1', 'm2', 'commit']);
    }),
  );

  test.each([
    ['its coordinator has sent it again', ({ sim }: Stage) => sim.sleep(8_000)],
    [
      'it was sent again to another leader, and the first leads once more',
      async (stage: Stage) => {
        await stage.handTo(stage.c);
        await untilStable(stage, 't');
        await stage.handTo(stage.a);
      },
    ],
    [
      'its coordinator has been deposed',
      async ({ sim, cluster, b }: Stage) => {
        b.pause();
        await sim.until(() => cluster.partition(TRANSACTIONS_TOPIC).leader !== b.id);
      },
    ],
  ])('a marker that was delayed does not end the next transaction, after %s', (_, meanwhile) =>
    withTransactions({}, async (stage) => {
      const { sim } = stage;
      const producer = await RawProducer.start(stage, protocol);
      await producer.write('t', 'm0');
      const delay = sim.network.hold({ api: WriteTxnMarkers, kind: 'request', count: 1 });
      expect(await producer.end('abort')).toBe('NONE');
      await sim.until(() => delay.count === 1);
      await meanwhile(stage);
      await untilStable(stage, 't');
      await producer.write('t', 'm1');
      delay.release();
      await sim.sleep(500);
      expect(await entriesOf(stage, 't')).toEqual(['m0', 'abort', 'm1']);
    })(),
  );
});

test(
  'a coordinator believes no EndTxn of the old protocol on a connection from before its time, until it hears more',
  withTransactions({}, async (stage) => {
    const { sim, cluster, b, c } = stage;
    const producer = await RawProducer.start(stage, 1);
    await producer.write('t', 'm');
    const via = await sim.client.connect(c);
    b.kill();
    await sim.until(() => cluster.leader(TRANSACTIONS_TOPIC) === c);
    expect(await producer.end('abort', { via })).toBe('NETWORK_EXCEPTION');
    expect(await producer.end('commit')).toBe('NONE');
  }),
);

test(
  "an operator's abort frees a partition, and a marker of an earlier coordinator is refused",
  withTransactions({}, async (stage) => {
    stage.cluster.invariants.allow(['outcomes-differ']);
    const producer = await RawProducer.start(stage, 1);
    const abort = async (coordinatorEpoch: number): Promise<number | undefined> => {
      const topics = [{ name: 't', partitionIndexes: [0] }];
      const markers = [{ ...producer.identity, transactionResult: false, topics, coordinatorEpoch }];
      const response = await stage.sim.client.request(stage.a, WriteTxnMarkers, { markers });
      return response.markers[0]?.topics[0]?.partitions[0]?.errorCode;
    };
    await producer.write('t', 'm');
    expect(await abort(1)).toBe(ErrorCode.NONE);
    expect(stage.a.log('t')?.lastStableOffset).toBe(2);
    expect(await abort(0)).toBe(ErrorCode.TRANSACTION_COORDINATOR_FENCED);
    expect(await entriesOf(stage, 't')).toEqual(['m', 'abort']);
  }),
);
