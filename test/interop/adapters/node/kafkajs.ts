import kafkajs, { type Batch, type Consumer, type IHeaders, type Producer, type Transaction } from 'kafkajs';
import { compressionTypes } from './kafkajs-codecs.ts';
import { bootstrap, emit, serve } from './serve.ts';

const { Kafka } = kafkajs;

const kafka = new Kafka({
  brokers: bootstrap.split(','),
  logCreator: () => (entry) => console.error(entry.label, JSON.stringify(entry.log)),
});
let producer: Producer;
let compression: number | undefined;
let consumer: Consumer;
let transaction: Transaction | undefined;

const text = (bytes: unknown): string | null => (bytes === null ? null : String(bytes));

const retry = { retries: 30, maxRetryTime: 2000 };

async function initTransactions(transactionalId: string): Promise<void> {
  producer = kafka.producer({ transactionalId, idempotent: true, maxInFlightRequests: 1, retry });
  await producer.connect();
  // KafkaJS asks for its epoch only when a transaction begins.
  await (await producer.transaction()).abort();
}

await serve({
  async openProducer({ codec, idempotent }) {
    await producer?.disconnect();
    compression = codec && compressionTypes[codec];
    producer = kafka.producer(idempotent ? { idempotent, retry } : {});
    await producer.connect();
  },

  async send({ topic, partition, records }) {
    const messages = records.map(({ key, value, headers = [], timestamp }) => ({
      partition,
      key,
      value,
      headers: Object.fromEntries(headers.map((header) => [header.key, header.value])) as IHeaders,
      timestamp: timestamp?.toString(),
    }));
    const [answer] = await (transaction ?? producer).send({ topic, messages, compression });
    return Number(answer?.baseOffset) + records.length - 1;
  },

  async join({ topic, group }) {
    // It reads only committed records by default.
    consumer = kafka.consumer({ groupId: group });
    let owned: number[] = [];
    const own = (partitions: number[]): void => {
      emit({ event: 'revoked', partitions: owned });
      emit({ event: 'assigned', partitions });
      owned = partitions;
    };
    consumer.on('consumer.group_join', ({ payload }) => own(payload.memberAssignment[topic] ?? []));
    consumer.on('consumer.rebalancing', () => own([]));
    consumer.on('consumer.stop', () => own([]));
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      eachMessage({ partition, message }) {
        emit({
          event: 'record',
          partition,
          offset: Number(message.offset),
          timestamp: Number(message.timestamp),
          key: text(message.key),
          value: text(message.value),
          headers: Object.entries(message.headers ?? {}).map(([key, value]) => ({ key, value: text(value) })),
        });
        return Promise.resolve();
      },
    });
  },

  leave: () => consumer.disconnect(),

  async offsetForTime({ topic, partition, timestamp }) {
    const admin = kafka.admin();
    await admin.connect();
    const offsets = await admin.fetchTopicOffsetsByTimestamp(topic, timestamp);
    await admin.disconnect();
    return Number(offsets.find((found) => found.partition === partition)?.offset);
  },

  initTransactions: ({ transactionalId }) => initTransactions(transactionalId),

  async begin() {
    transaction = await producer.transaction();
  },

  end: ({ commit }) => (commit ? transaction?.commit() : transaction?.abort()),

  async copy({ topic, to, group, stopAt }) {
    await initTransactions(group);
    consumer = kafka.consumer({ groupId: group, sessionTimeout: 10_000 });
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    let count = 0;
    let hasRejoined = false;
    const copyBatch = async ({ partition, messages }: Batch): Promise<boolean> => {
      if (hasRejoined) throw new Error('The consumer joined again');
      const current = await producer.transaction();
      const outputs = messages.map(({ key, value }) => ({
        partition,
        key,
        value: String(value).toUpperCase(),
      }));
      await current.send({ topic: to, messages: outputs });
      const partitions = [{ partition, offset: String(Number(messages.at(-1)?.offset) + 1) }];
      await current.sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions }] });
      if (++count === stopAt) return false;
      await current.commit();
      return true;
    };
    await new Promise<void>((resolve, reject) => {
      // KafkaJS does not ask for stable offsets, so after joining again it could repeat a transaction that is ending.
      consumer.on('consumer.group_join', () => (hasRejoined = count > 0));
      consumer.on('consumer.crash', ({ payload }) => reject(payload.error));
      const eachBatch = async ({ batch }: { batch: Batch }): Promise<void> => {
        if (await copyBatch(batch).catch(reject)) return;
        resolve();
        // The consumer would go on to the next batch if this returned, and retry if it threw.
        await new Promise(() => undefined);
      };
      consumer.run({ autoCommit: false, eachBatch }).catch(reject);
    });
  },
});
