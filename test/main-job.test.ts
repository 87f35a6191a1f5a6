/** What Highwater is for, through real processes and with nothing but Node. */
import { Kafka, logLevel } from 'kafkajs';
import { expect, onTestFinished, test } from 'vitest';
import { PATIENT, partitionsWhen, runningCluster, settled } from './cluster/support.ts';
import { Api } from './gateway/api.ts';
import { eventually } from './support/index.ts';

const PARTITIONS = 3;
const RECORDS_PER_POST = 100;

interface Stored {
  partition: number;
  offset: number;
  value: unknown;
}

const inLogOrder = (records: readonly Stored[]) =>
  records
    .map(({ partition, offset, value }) => ({ partition, offset, value }))
    .sort((a, b) => a.partition - b.partition || a.offset - b.offset);

async function readAsKafkaGroup(bootstrap: string, topic: string, count: number): Promise<Stored[]> {
  const kafka = new Kafka({
    brokers: bootstrap.split(','),
    logLevel: logLevel.NOTHING,
    retry: { retries: 10 },
  });
  const consumer = kafka.consumer({ groupId: 'readers', maxWaitTimeInMs: 100 });
  onTestFinished(() => consumer.disconnect());
  const read: Stored[] = [];
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    async eachMessage({ partition, message }) {
      read.push({ partition, offset: Number(message.offset), value: JSON.parse(String(message.value)) });
    },
  });
  await eventually(() => read.length >= count, PATIENT);
  return read;
}

test(
  'records posted over HTTP outlive a broker, and are read over HTTP and by a Kafka client',
  { timeout: 120_000 },
  async () => {
    const cluster = await runningCluster({
      redis: false,
      gateways: 1,
      settings: { 'offsets.topic.num.partitions': 1 },
    });
    const api = new Api(() => cluster.nextGatewayUrl());
    await eventually(async () => (await api.call('GET', '/readyz')).status === 200, PATIENT);
    const topic = await api.createTopic({ partitions: PARTITIONS, replicationFactor: 3 });
    const [{ leader }] = await settled(cluster, topic);
    // A group's first request creates the offsets topic, which takes all three brokers.
    await api.call('GET', '/v1/groups/readers');

    const acknowledged: Stored[] = [];
    const postToEachPartition = async () => {
      for (let partition = 0; partition < PARTITIONS; partition++) {
        const values = Array.from({ length: RECORDS_PER_POST }, (_, index) => ({
          order: acknowledged.length + index,
        }));
        const positions = await api.store(
          topic,
          values.map((value) => ({ partition, value })),
        );
        acknowledged.push(...positions.map((position, index) => ({ ...position, value: values[index] })));
      }
    };

    await postToEachPartition();
    await cluster.broker(leader).kill();
    await partitionsWhen(
      cluster,
      topic,
      ({ leader: next, isr }) => isr.includes(next) && !isr.includes(leader),
    );
    await postToEachPartition();

    expect(acknowledged).toHaveLength(2 * PARTITIONS * RECORDS_PER_POST);
    const expected = inLogOrder(acknowledged);
    expect(inLogOrder(await api.readAll(topic))).toEqual(expected);
    expect(inLogOrder(await readAsKafkaGroup(cluster.bootstrap, topic, expected.length))).toEqual(expected);

    await cluster.start();
    await settled(cluster, topic);
  },
);
