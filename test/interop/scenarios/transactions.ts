import { expect } from 'vitest';
import { uniqueName } from '../../support/index.ts';
import { type Adapter, ClientError } from '../adapter.ts';
import { isKafka } from '../cluster.ts';
import type { Delivered } from '../protocol.ts';
import { caughtUp, endsOf, numbered, readBy, type Scenario, type Stage, until } from '../stage.ts';

const PARTITIONS = [0, 1, 2];

/** Begins a transaction and writes the value to each partition. */
async function write(producer: Adapter, topic: string, value: string): Promise<void> {
  await producer.call('begin', {});
  for (const partition of PARTITIONS)
    await producer.call('send', { topic, partition, records: [{ key: null, value }] });
}

/** What the client's own consumer reads of a topic with `read_committed`, once no transaction in it is open. */
async function readCommitted({ observer, join }: Stage, topic: string): Promise<Delivered[]> {
  // A consumer that has reached these has passed all that it must skip.
  for (const partition of PARTITIONS) await observer.write(topic, partition, [{ key: 'end', value: 'end' }]);
  const reader = await join({ topic, group: uniqueName(), readCommitted: true });
  await caughtUp(observer, topic, [reader]);
  return readBy(reader).filter(({ key }) => key !== 'end');
}

const valuesOf = (records: Delivered[]) => records.map(({ value }) => value);
const inEachPartition = (...values: string[]) => PARTITIONS.flatMap(() => values);

export const commitAndAbort: Scenario = async (stage) => {
  const { observer, start, join } = stage;
  const topic = await observer.createTopic();
  const [producer, reader] = await Promise.all([
    start(),
    join({ topic, group: uniqueName(), readCommitted: true }),
  ]);
  await producer.call('initTransactions', { transactionalId: uniqueName() });
  for (const value of ['first', 'aborted', 'second', 'aborted', 'aborted', 'third']) {
    await write(producer, topic, value);
    await producer.call('end', { commit: value !== 'aborted' });
  }
  expect(await observer.allRecords(topic)).toHaveLength(6 * PARTITIONS.length);

  // One consumer has read while the transactions were open, and the other reads afterwards.
  const expected = inEachPartition('first', 'second', 'third');
  await until(() => expect(valuesOf(readBy(reader))).toEqual(expected));
  expect(valuesOf(await readCommitted(stage, topic))).toEqual(expected);
};

/** Of the two producers that are fenced, one goes on to write and the other to commit. */
export const fence: Scenario = async (stage) => {
  const { observer, start } = stage;
  const topic = await observer.createTopic();
  const transactionalId = uniqueName();
  const [first, second, third] = await Promise.all([start(), start(), start()]);
  for (const [producer, value] of [
    [first, 'fenced'],
    [second, 'fenced'],
    [third, 'kept'],
  ] as const) {
    await producer.call('initTransactions', { transactionalId });
    await write(producer, topic, value);
  }

  const late = { topic, partition: 0, records: [{ key: null, value: 'late' }] };
  // After the refusal kafka-python asks for a new epoch, which on Kafka costs the current producer its open transaction.
  if (isKafka) await third.call('end', { commit: true });
  await expect(first.call('send', late)).rejects.toThrow(/fence|epoch/i);
  await expect(second.call('end', { commit: true })).rejects.toThrow(/fence|epoch/i);
  if (!isKafka) await third.call('end', { commit: true });
  expect(valuesOf(await readCommitted(stage, topic))).toEqual(inEachPartition('kept'));
  expect(valuesOf(await observer.allRecords(topic))).not.toContain('late');
};

/** Every input has one output, though the loop and both of its coordinators are killed. */
export const exactlyOnce: Scenario = async (stage) => {
  const { observer, start, repeat, heal, protocol } = stage;
  const [topic, to] = [await observer.createTopic(), await observer.createTopic()];
  const group = uniqueName();
  const stopWriting = repeat((round) => {
    const records = numbered(3, 3 * round).map(({ key }) => ({ key, value: key }));
    return observer.write(topic, round % PARTITIONS.length, records);
  });

  const stalled = await start();
  await stalled.call('copy', { topic, to, group, protocol, stopAt: 3 });
  await stalled.kill();

  // The loop is started again whenever it fails or is killed, as a supervisor would.
  let loop: Adapter | undefined;
  const stopLooping = repeat(async () => {
    loop = await start();
    const error = await loop
      .call('copy', { topic, to, group, protocol })
      .catch((failure: unknown) => failure);
    if (error instanceof ClientError)
      console.warn(`The loop of ${stage.client.name} failed: ${error.message}`);
    await loop.kill();
  });
  const catchUp = async (): Promise<void> => {
    const inputCount = (await observer.records(topic)).length;
    await until(async () => (await observer.records(to)).length > inputCount);
  };
  for (const findVictim of [
    () => observer.transactionCoordinator(group),
    () => observer.coordinator(group),
  ]) {
    for (const name of [topic, to, '__consumer_offsets', '__transaction_state']) await observer.inSync(name);
    await catchUp();
    await (await findVictim()).kill();
    await catchUp();
    await heal();
  }
  await loop?.kill();
  await catchUp();
  await stopWriting();

  const inputs = await observer.records(topic);
  await until(async () => expect(await observer.committed(group, topic)).toEqual(endsOf(inputs)));
  await Promise.all([stopLooping(), loop?.kill()]);
  const outputs = await readCommitted(stage, to);
  expect(outputs.map(({ partition, value }) => `${partition} ${String(value)}`)).toEqual(
    inputs.map(({ partition, value }) => `${partition} ${String(value).toUpperCase()}`),
  );
  expect((await observer.allRecords(to)).length, 'with those aborted').toBeGreaterThan(
    (await observer.records(to)).length,
  );
  if (protocol) await observer.consumerGroup(group);
};
