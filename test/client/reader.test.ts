import { setTimeout as sleep } from 'node:timers/promises';
import type { ReadResult } from '@highwater/client';
import { Fetch } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { describeEachServer, eventually } from '../support/index.ts';
import { FaultyNetwork } from './faulty-network.ts';
import { clientsOf, numbered, numbersOf, range } from './support.ts';

const from = (...offsets: number[]) => offsets.map((offset, partition) => ({ partition, offset }));
const recordsOf = ({ partitions }: ReadResult) =>
  partitions.flatMap((read) => (read.status === 'ok' ? read.records : []));

describeEachServer('Reader', (server) => {
  const clients = clientsOf(server);

  test.each([{ maxBytes: 350 }, { maxBytes: 1 }, { maxBytes: 1e6, maxRecords: 7 }])(
    'pages through two partitions with no gap or repeat under %j',
    async (limits) => {
      const topic = await clients.topic({ partitions: 2 });
      const records = numbered(40, { width: 100 }).map((record, n) => ({
        ...record,
        partition: n < 25 ? 0 : 1,
      }));
      await clients.producer({ compression: 'gzip', batchBytes: 1024 }).sendAll(topic, records);
      const reader = clients.reader();
      let partitions = from(0, 0);
      const seen = [];
      while (seen.length < 40) {
        const page = await reader.read({ topic, partitions, waitMs: 0, ...limits });
        expect(recordsOf(page).length).toBeGreaterThan(0);
        expect(recordsOf(page).length).toBeLessThanOrEqual(
          limits.maxRecords ?? Math.max(limits.maxBytes / 100, 1),
        );
        seen.push(...recordsOf(page));
        partitions = page.partitions.map((read) => {
          if (read.status !== 'ok') throw new Error(read.status);
          return { partition: read.partition, offset: read.nextOffset, leaderEpoch: read.nextLeaderEpoch };
        });
      }
      expect(numbersOf(seen.toSorted((a, b) => a.partition - b.partition))).toEqual(range(0, 40));
    },
  );

  test('answers empty after waitMs, and at once when a record arrives', async () => {
    const topic = await clients.topic({ partitions: 2 });
    const reader = clients.reader();
    const request = { topic, partitions: from(0, 0), maxBytes: 1000 };
    expect((await reader.read({ ...request, waitMs: 100 })).partitions).toMatchObject(
      [0, 1].map((partition) => ({ partition, status: 'ok', records: [], nextOffset: 0, readableOffset: 0 })),
    );
    const waiting = reader.read({ ...request, waitMs: 600_000 });
    await clients.producer().send(topic, { value: '7', partition: 1 });
    expect(recordsOf(await waiting)).toMatchObject([{ partition: 1, offset: 0, leaderEpoch: 0 }]);
  });

  test('waiting reads share one fetch and its decoding, which stops once they have gone', async () => {
    const topic = await clients.topic({ partitions: 2 });
    const network = new FaultyNetwork();
    const reader = clients.reader({}, network.options);
    const producer = clients.producer({ compression: 'gzip' });
    const request = { topic, maxBytes: 1000, waitMs: 600_000, isFollowing: true };
    await reader.read({ ...request, partitions: from(0, 0), waitMs: 0 });
    for (const offset of range(0, 5)) {
      const reads = range(0, 100).map(() => reader.read({ ...request, partitions: from(0, offset) }));
      await producer.send(topic, { value: String(offset), partition: 1 });
      const records = (await Promise.all(reads)).flatMap(recordsOf);
      expect(numbersOf(records)).toEqual(Array(100).fill(offset));
      expect(new Set(records).size).toBe(1);
    }
    expect(network.count(Fetch.key)).toBeLessThan(50);
    await eventually(async () => {
      const before = network.count(Fetch.key);
      await producer.send(topic, { value: 'unread', partition: 1 });
      await sleep(200);
      return network.count(Fetch.key) === before;
    });
  });

  test('a shared fetch hides no problem of a position', async () => {
    const topic = await clients.topic();
    await clients.producer().sendAll(topic, numbered(3));
    const reader = clients.reader();
    const request = { topic, maxBytes: 1000, waitMs: 600_000, isFollowing: true };
    await reader.read({ ...request, partitions: from(0) });
    const waiting = reader.read({ ...request, partitions: from(3) });
    expect((await reader.read({ ...request, partitions: from(4) })).partitions).toMatchObject([
      { status: 'out-of-range' },
    ]);
    await clients.admin().deleteTopic(topic);
    expect((await waiting).partitions).toMatchObject([{ error: { code: 'UNKNOWN_TOPIC_OR_PARTITION' } }]);
  });

  test('tells its problems apart', async () => {
    const topic = await clients.topic({ partitions: 3 });
    const admin = clients.admin();
    await clients.producer().sendAll(
      topic,
      numbered(30).map((record, n) => ({ ...record, partition: n % 3 })),
    );
    await admin.deleteRecords(topic, [{ partition: 0, offset: 4 }]);
    const reader = clients.reader();
    const partitions = [
      ...from(1, 11),
      { partition: 2, offset: 12, leaderEpoch: 0 },
      { partition: 3, offset: 0 },
    ];
    const problems = [];
    let topicId;
    for (const position of partitions) {
      const result = await reader.read({ topic, partitions: [position], maxBytes: 1000, waitMs: 600_000 });
      problems.push(...result.partitions);
      topicId = result.topicId;
    }
    expect(problems).toMatchObject([
      { status: 'out-of-range', logStartOffset: 4, highWatermark: 10, readableOffset: 10 },
      { status: 'out-of-range', logStartOffset: 0, highWatermark: 10, readableOffset: 10 },
      { status: 'diverged', endOffset: 10, leaderEpoch: 0 },
      { status: 'error', error: { code: 'UNKNOWN_TOPIC_OR_PARTITION' } },
    ]);

    await admin.deleteTopic(topic);
    await clients.topic({ name: topic });
    const request = { topic, partitions: from(0), maxBytes: 1000, waitMs: 0 };
    expect((await reader.read({ ...request, topicId })).partitions).toEqual([
      { partition: 0, status: 'recreated' },
    ]);
    expect((await reader.read(request)).partitions).toMatchObject([{ status: 'ok' }]);
  });

  test('serves a read while more readers wait than it has connections, and lets go when they abort', async () => {
    const [full, ...idle] = await Promise.all(range(0, 7).map(() => clients.topic()));
    await clients.producer().send(full, { value: '1' });
    const network = new FaultyNetwork();
    const reader = clients.reader({ maxConnectionsPerBroker: 4 }, network.options);
    const controllers = range(0, 20).map(() => new AbortController());
    const request = { partitions: from(0), maxBytes: 1000, waitMs: 600_000 };
    const waiting = Promise.allSettled(
      controllers.map(({ signal }, n) => reader.read({ ...request, topic: idle[n % idle.length], signal })),
    );
    await eventually(() => network.count(Fetch.key) > 40);

    expect(numbersOf(recordsOf(await reader.read({ ...request, topic: full })))).toEqual([1]);
    const metadataConnections = 1;
    expect(network.mostLinks).toBe(4 + metadataConnections);
    for (const controller of controllers) controller.abort(new Error('gone'));
    expect(await waiting).toMatchObject(
      controllers.map(() => ({ status: 'rejected', reason: { message: 'gone' } })),
    );
    expect(numbersOf(recordsOf(await reader.read({ ...request, topic: full })))).toEqual([1]);
  });
});
