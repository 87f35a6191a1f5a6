import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { buildBatch } from '@highwater/log-engine/records';
import { DeleteRecords, DeleteTopics, errorName, InitProducerId } from '@highwater/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { describeEachServer, eventually } from '../support/index.ts';
import {
  connectTo,
  createTopic,
  endOffset,
  newProducerId,
  ownHighwater,
  produce,
  range,
  storedValues,
  type Topic,
  versionsOf,
} from './support.ts';
import type { Wire } from './wire.ts';

const plain = { transactionalId: null, transactionTimeoutMs: 0 };

/** Sends one batch and returns its offset, or the name of its error. */
function sender(wire: Wire, topic: Topic, producerId: number) {
  return async (baseSequence: number, { producerEpoch = 0, count = 1 } = {}) => {
    const records = range(count).map(() => ({ timestampMs: Date.now(), value: 'v' }));
    const batch = buildBatch(records, { producerId, producerEpoch, baseSequence });
    const { error, baseOffset } = await produce(wire, topic, batch);
    return error === 'NONE' ? baseOffset : error;
  };
}

describeEachServer('an idempotent producer', (server) => {
  async function start() {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    return { wire, topic, send: sender(wire, topic, await newProducerId(wire)) };
  }

  test.each(versionsOf(InitProducerId))('gets a new id from InitProducerId v%i', async (version) => {
    const wire = await connectTo(server);
    const producerId = await newProducerId(wire);
    const response = await wire.request(InitProducerId, version, { ...plain, producerId, producerEpoch: 0 });
    expect(response).toMatchObject({ errorCode: 0, producerEpoch: 0 });
    expect(response.producerId).toBeGreaterThan(producerId);
  });

  test.each([{ transactionalId: '' }, { producerId: 5 }, { producerEpoch: 5 }])(
    'is refused %j',
    async (fields) => {
      const response = await (await connectTo(server)).request(InitProducerId, 5, { ...plain, ...fields });
      expect([errorName(response.errorCode), response.producerId]).toEqual(['INVALID_REQUEST', -1]);
    },
  );

  test('gets the first offsets back for its last five batches, and no older one', async () => {
    const { wire, topic, send } = await start();
    for (const sequence of [0, 2, 4, 6, 8, 10]) await send(sequence, { count: 2 });
    for (const sequence of [2, 4, 6, 8, 10]) expect(await send(sequence, { count: 2 })).toBe(sequence);
    expect(await send(0, { count: 2 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
    expect(await send(10, { count: 3 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
    expect(await send(13)).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
    expect(await endOffset(wire, topic)).toBe(12);
  });

  test('starts a new epoch at sequence 0, which fences the old one', async () => {
    const { send } = await start();
    await send(0);
    expect(await send(1, { producerEpoch: 1 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
    expect(await send(0, { producerEpoch: 1 })).toBe(1);
    expect(await send(1)).toBe('INVALID_PRODUCER_EPOCH');
  });

  test('may start above sequence 0, in Highwater once it has tried twice', async () => {
    const { send } = await start();
    if (server.name === 'Highwater') expect(await send(2)).toBe('LEADER_NOT_AVAILABLE');
    expect([await send(2), await send(3)]).toEqual([0, 1]);
  });

  test('goes on after its records were deleted', async () => {
    const { wire, topic, send } = await start();
    await send(0, { count: 2 });
    const topics = [{ name: topic.name, partitions: [{ partitionIndex: 0, offset: -1 }] }];
    await wire.request(DeleteRecords, 2, { topics, timeoutMs: 30_000 });
    expect(await send(2)).toBe(2);
  });
});

describeEachServer(
  'an idempotent librdkafka producer',
  (server) => {
    test('goes on after its topic was deleted and created again', async () => {
      const wire = await connectTo(server);
      const topic = await createTopic(wire);
      const settings = ['enable.idempotence=true', 'batch.num.messages=1'].flatMap((one) => ['-X', one]);
      const kcat = spawn('kcat', ['-b', server.bootstrap, '-P', '-t', topic.name, ...settings]);
      onTestFinished(() => void kcat.kill('SIGKILL'));
      const ended = Promise.all([text(kcat.stderr), once(kcat, 'exit')]);
      // kcat reads its input in blocks, so the start of the next record pushes the first one through.
      const later = ['x'.repeat(100_000), ...range(20).map(String)];
      kcat.stdin.write(`first\n${later[0]}`);
      await eventually(async () => (await endOffset(wire, topic)) === 1);

      await wire.request(DeleteTopics, 5, { topicNames: [topic.name], timeoutMs: 30_000 });
      const again = await createTopic(wire, 1, {}, topic.name);
      await eventually(async () => (await endOffset(wire, again)) === 0);
      kcat.stdin.end(`\n${later.slice(1).join('\n')}\n`);
      const [errors, [exitCode]] = await ended;
      expect(exitCode, errors).toBe(0);
      expect(await storedValues(wire, again)).toEqual(later);
    });
  },
  { needs: ['kcat'] },
);

test('sequences and ids survive a clean stop and a kill', async () => {
  const server = await ownHighwater();
  let wire = await connectTo(server);
  const topic = await createTopic(wire);
  const ids = [await newProducerId(wire)];
  let next = 0;
  for (const stop of [() => server.stop(), () => server.kill()]) {
    for (const end = next + 5; next < end; next++) await sender(wire, topic, ids[0])(next);
    await stop();
    await server.restart();
    wire = await connectTo(server);
    const send = sender(wire, topic, ids[0]);
    for (const sequence of range(5, next - 5)) expect(await send(sequence)).toBe(sequence);
    expect(await endOffset(wire, topic)).toBe(next);
    ids.push(await newProducerId(wire));
  }
  expect(new Set(ids).size).toBe(3);
});

test('a producer that was forgotten may go on at any sequence, which wraps to 0', async () => {
  const settings = { 'producer.id.expiration.ms': 500, 'log.retention.check.interval.ms': 50 };
  const server = await ownHighwater({
    settings: { ...settings, 'log.flush.offset.checkpoint.interval.ms': 50 },
  });
  const wire = await connectTo(server);
  const topic = await createTopic(wire);
  const producerId = await newProducerId(wire);
  await sender(wire, topic, producerId)(0);
  await eventually(async () => (await sender(wire, topic, await newProducerId(wire))(2)) === 1);

  await server.restart({ settings: {} });
  const send = sender(await connectTo(server), topic, producerId);
  expect(await send(2 ** 31 - 2, { count: 3 })).toBe(2);
  expect(await send(2)).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
  expect(await send(1)).toBe(5);
});
