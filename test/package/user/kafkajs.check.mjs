// A user's test. It is copied to where Highwater is installed, and run there.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startCluster } from 'highwater';
import { Kafka, logLevel, Partitioners } from 'kafkajs';

test('orders survive the restart of each broker', { timeout: 120_000 }, async (t) => {
  const cluster = await startCluster({ brokers: 3 });
  const kafka = new Kafka({ brokers: cluster.bootstrap.split(','), logLevel: logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  const consumer = kafka.consumer({ groupId: 'shipping', maxWaitTimeInMs: 100, heartbeatInterval: 100 });
  t.after(async () => {
    await Promise.all([producer.disconnect(), consumer.disconnect()]);
    await cluster.close();
  });

  const sent = [];
  const send = async (round) => {
    const messages = [0, 1, 2].map((partition) => ({ partition, value: `${round}-${partition}` }));
    // One partition a send: see what docs/kafka-compatibility.md says of KafkaJS's retries.
    await Promise.all(messages.map((message) => producer.send({ topic: 'orders', messages: [message] })));
    sent.push(...messages.map(({ value }) => value));
  };
  await producer.connect();
  await send('first');

  const received = new Set();
  let onRecord = () => {};
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message }) => {
      received.add(String(message.value));
      onRecord();
    },
  });

  await cluster.stopBroker(1);
  await send('without-1');
  await cluster.startBroker(1);
  for (const id of [2, 3]) {
    await Promise.all([cluster.restartBroker(id), send(`during-${id}`)]);
    await send(`after-${id}`);
  }

  while (received.size < sent.length) await new Promise((resolve) => (onRecord = resolve));
  assert.deepEqual([...received].sort(), sent.sort());
});
