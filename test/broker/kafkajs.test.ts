import { compressionOf, producerId, readMarker } from '@highwater/log-engine/records';
import { CompressionTypes, Kafka, logLevel, Partitioners } from 'kafkajs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { scrape } from '../monitoring/support.ts';
import { type HighwaterProcess, startHighwater, uniqueName } from '../support/index.ts';
import { connectTo, createTopic, recordsIn, storedBatches } from './support.ts';

const createPartitioner = Partitioners.DefaultPartitioner;
let server: HighwaterProcess;
let kafka: Kafka;

async function connected<T extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: T) {
  onTestFinished(() => client.disconnect());
  await client.connect();
  return client;
}

beforeAll(async () => {
  server = await startHighwater();
  kafka = new Kafka({ brokers: [server.bootstrap], logLevel: logLevel.NOTHING });
});
afterAll(() => server.stop());

test.each([false, true])('KafkaJS produces with idempotent: %s', async (idempotent) => {
  const wire = await connectTo(server);
  const topic = await createTopic(wire);
  const producer = await connected(kafka.producer({ idempotent, createPartitioner }));
  const messages = [{ key: 'k', value: 'v', headers: { h: 'x' } }];
  await producer.send({ topic: topic.name, messages });
  await producer.send({ topic: topic.name, messages, compression: CompressionTypes.GZIP });

  const batches = await storedBatches(wire, topic);
  expect(batches.map((batch) => compressionOf(batch))).toEqual(['none', 'gzip']);
  expect(batches.map((batch) => producerId(batch) >= 0)).toEqual([idempotent, idempotent]);
  const record = {
    key: Buffer.from('k'),
    value: Buffer.from('v'),
    headers: [{ key: 'h', value: Buffer.from('x') }],
  };
  expect(await recordsIn(batches)).toMatchObject([record, record]);
});

test('KafkaJS creates a topic, finds its offsets and deletes it', async () => {
  const admin = await connected(kafka.admin());
  const topic = uniqueName();
  expect(await admin.createTopics({ topics: [{ topic, numPartitions: 1 }] })).toBe(true);
  expect(await admin.fetchTopicOffsets(topic)).toEqual([{ partition: 0, offset: '0', low: '0', high: '0' }]);
  await admin.deleteTopics({ topics: [topic] });
  expect(await admin.listTopics()).not.toContain(topic);
});

test('KafkaJS commits and aborts transactions, and is fenced', async () => {
  const wire = await connectTo(server);
  const topic = await createTopic(wire);
  const start = () => connected(kafka.producer({ transactionalId: 't', createPartitioner }));
  const producer = await start();
  const begin = async () => {
    const transaction = await producer.transaction();
    await transaction.send({ topic: topic.name, messages: [{ value: 'v' }] });
    return transaction;
  };
  await (await begin()).commit();
  await (await begin()).abort();
  const fenced = await begin();
  const seen = await scrape(server.metricsUrl);
  expect(seen.sum('highwater_broker_transactions', { state: 'Ongoing' })).toBe(1);
  expect(seen.sum('highwater_broker_oldest_transaction_age_seconds')).toBeGreaterThan(0);
  await (await start()).transaction();
  await expect(fenced.commit()).rejects.toThrow(/epoch/i);
  const outcomes = (await storedBatches(wire, topic)).map((batch) => readMarker(batch)?.isCommit);
  expect(outcomes).toEqual([undefined, true, undefined, false, undefined, false]);
});
