import { baseOffset, baseSequence, compressionOf, producerId } from '@highwater/log-engine';
import { expect } from 'vitest';
import { uniqueName } from '../../support/index.ts';
import type { Codec, Message } from '../protocol.ts';
import { caughtUp, numbered, readBy, type Scenario, until } from '../stage.ts';

const anHourAgo = (): number => Date.now() - 3_600_000;

export const produce: Scenario = async ({ client, observer, start }) => {
  const topic = await observer.createTopic();
  const headers = [
    { key: 'trace', value: 'abc' },
    { key: 'größe', value: '大' },
  ];
  const shapes: Message[] = [
    { key: 'plain', value: 'value' },
    { key: null, value: 'no key' },
    { key: 'tombstone', value: null },
    ...(client.lacks.includes('empty values') ? [] : [{ key: 'empty', value: '' }]),
    { key: 'ключ', value: '値 🌊', headers },
    { key: 'large', value: 'x'.repeat(200_000) },
  ];
  const first = anHourAgo();
  const records = client.lacks.includes('own timestamps')
    ? shapes
    : shapes.map((shape, index) => ({ ...shape, timestamp: first + index }));
  const adapter = await start();
  await adapter.call('openProducer', {});
  expect(await adapter.call('send', { topic, partition: 1, records })).toBe(records.length - 1);
  // Some clients ask only the leader to acknowledge, so their records become readable a little later.
  await until(async () =>
    expect(await observer.records(topic)).toMatchObject(
      records.map((record, offset) => ({ headers: [], ...record, partition: 1, offset })),
    ),
  );

  // The client's partitioner spreads keys, and keeps each in one partition.
  const keyed = numbered(60);
  await adapter.call('send', { topic, records: [...keyed, ...keyed] });
  await until(async () => expect(await observer.records(topic)).toHaveLength(records.length + 120));
  await adapter.call('join', { topic, group: uniqueName() });
  const stored = await caughtUp(observer, topic, [adapter]);
  expect(readBy(adapter)).toEqual(stored);
  const placed = stored.filter(({ key }) => key?.startsWith('key-'));
  expect(new Set(placed.map(({ partition }) => partition)).size).toBe(3);
  expect(new Set(placed.map(({ key, partition }) => `${String(key)} ${partition}`)).size).toBe(keyed.length);
};

export function compressWith(codec: Codec): Scenario {
  return async ({ observer, start }) => {
    const topic = await observer.createTopic(1);
    // Clients send a batch plain if compression would not shrink it, so even one record alone must shrink.
    const records = numbered(200).map(({ key }) => ({ key, value: `${String(key)} `.repeat(100) }));
    const adapter = await start();
    await adapter.call('openProducer', { codec });
    await adapter.call('send', { topic, partition: 0, records });
    await adapter.call('join', { topic, group: uniqueName() });
    await until(() => expect(adapter.records).toMatchObject(records));
    const batches = await observer.batches(topic, 0);
    expect(new Set(batches.map((batch) => compressionOf(batch)))).toEqual(new Set([codec]));
  };
}

export const idempotence: Scenario = async ({ observer, start }) => {
  const topic = await observer.createTopic(1);
  const adapter = await start();
  await adapter.call('openProducer', { idempotent: true });
  for (const from of [0, 50, 100])
    await adapter.call('send', { topic, partition: 0, records: numbered(50, from) });

  const batches = await observer.batches(topic, 0);
  for (const batch of batches) {
    expect(producerId(batch)).toBeGreaterThanOrEqual(0);
    expect(baseSequence(batch)).toBeGreaterThanOrEqual(0);
  }
  // The client's own bytes again, as it would send them had the answers been lost.
  for (const batch of batches.slice(-5)) {
    const retry = Buffer.from(batch).fill(0, 0, 8);
    expect(await observer.sendBatch(topic, 0, retry)).toBe(baseOffset(batch));
  }
  expect(await observer.records(topic)).toMatchObject(numbered(150));
};

export const lookupByTime: Scenario = async ({ observer, start }) => {
  const topic = await observer.createTopic(1);
  const base = anHourAgo();
  const at = (...offsetsMs: number[]): Message[] =>
    offsetsMs.map((offsetMs) => ({ key: null, value: 'tick', timestamp: base + offsetMs }));
  await observer.write(topic, 0, at(0, 10, 20));
  await observer.write(topic, 0, at(50, 30, 60));
  const adapter = await start();
  const lookUp = (offsetMs: number): Promise<unknown> =>
    adapter.call('offsetForTime', { topic, partition: 0, timestamp: base + offsetMs });

  expect(await lookUp(-1000)).toBe(0);
  expect(await lookUp(10)).toBe(1);
  expect(await lookUp(30)).toBe(3);
  expect(await lookUp(51)).toBe(5);
  expect([-1, 6]).toContain(await lookUp(61));
};
