import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeWith, eventually, type KafkaCluster, startKafka } from '../support/index.ts';
import { clientsOf, numbered, numbersOf, pollFor, range, summarize } from './support.ts';

describeWith(['kafka'], 'Clients on three Apache Kafka brokers', () => {
  let kafka: KafkaCluster;
  beforeAll(async () => {
    const settings = { 'broker.session.timeout.ms': 4000, 'broker.heartbeat.interval.ms': 500 };
    kafka = await startKafka({ brokers: 3, settings });
  }, 240_000);
  afterAll(() => kafka.destroy());

  // With timeouts this long, only metadata can get a client off a broker that has stopped answering.
  const longTimeouts = { connectTimeoutMs: 600_000, requestTimeoutMs: 600_000 };

  test.each(['pause', 'kill'] as const)(
    'ride out a %s of a leader with no loss, repeat or reordering',
    async (fault) => {
      const clients = clientsOf(kafka);
      const admin = clients.admin(longTimeouts);
      await eventually(async () => (await admin.describeCluster()).brokers.length === 3, {
        timeoutMs: 60_000,
      });
      const topic = await clients.topic({
        partitions: 3,
        replicationFactor: 3,
        config: { 'min.insync.replicas': 2 },
      });
      const [described] = await admin.describeTopics([topic]);
      const victim = kafka.broker(described?.partitions[0]?.leader ?? NaN);
      const producer = clients.producer({ ...longTimeouts, batchBytes: 2048 });
      const consumer = clients.consumer(longTimeouts);
      await consumer.assign([{ topic }]);

      const reader = clients.reader({}, longTimeouts);
      const readFrom = (offset: number, waitMs: number) =>
        reader.read({
          topic,
          partitions: range(0, 3).map((partition) => ({ partition, offset })),
          maxBytes: 1000,
          waitMs,
        });
      await readFrom(0, 0);

      const count = 9000;
      const records = numbered(count, { width: 100 }).map((record, n) => ({ ...record, partition: n % 3 }));
      const before = producer.sendAll(topic, records.slice(0, count / 2));
      const early = await pollFor(consumer, 300);
      await victim[fault]();
      const after = producer.sendAll(topic, records.slice(count / 2));
      const read = [...early, ...(await pollFor(consumer, count - early.length))];
      expect(summarize([...(await before), ...(await after)])).toEqual(
        range(0, count).map((n) => Math.floor(n / 3)),
      );
      expect(await admin.listOffsets(topic, 'latest')).toMatchObject(
        range(0, 3).map(() => ({ offset: count / 3 })),
      );
      expect(consumer.position({ topic, partition: 0 }).leaderEpoch).toBeGreaterThan(0);

      // The reader's metadata still names the old leader.
      const waiting = readFrom(count / 3, 600_000);
      await producer.send(topic, { value: 'last', partition: 0 });
      expect((await waiting).partitions).toMatchObject([
        { records: [{ offset: count / 3 }] },
        { records: [] },
        { records: [] },
      ]);
      if (fault === 'pause') victim.resume();

      for (const partition of range(0, 3)) {
        const expected = range(0, count / 3).map((n) => n * 3 + partition);
        expect(numbersOf(read.filter((record) => record.partition === partition))).toEqual(expected);
      }
    },
    120_000,
  );
});
