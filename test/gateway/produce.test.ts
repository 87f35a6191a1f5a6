import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { describeEachServer, eventually } from '../support/index.ts';
import { useGateway, valuesOf } from './api.ts';

const NDJSON = 'application/x-ndjson';

describeEachServer('produce over HTTP', (server) => {
  const api = useGateway(server);

  test('answers in request order with the places where the records are', async () => {
    const topic = await api.createTopic({ partitions: 3 });
    const posted = Array.from({ length: 30 }, (_, i) => ({ key: `k${i}`, value: i }));
    const places = await api.store(topic, { records: posted });
    const read = await api.readAll(topic);
    expect(new Set(places.map(({ partition }) => partition)).size).toBe(3);
    expect(read.sort((a, b) => Number(a.value) - Number(b.value))).toMatchObject(places);
  });

  test('concurrent requests each get their own offset', async () => {
    const topic = await api.createTopic();
    const answers = await Promise.all(Array.from({ length: 100 }, (_, value) => api.store(topic, { value })));
    const values = valuesOf(await api.readAll(topic));
    expect(answers.map(([{ offset }]) => values[offset])).toEqual([...answers.keys()]);
  });

  test('acks=1 gives offsets and acks=0 does not', async () => {
    const topic = await api.createTopic();
    expect(await api.store(topic, { value: 'one' }, 'acks=1')).toEqual([{ partition: 0, offset: 0 }]);
    const { status, body } = await api.post(topic, { value: 'zero' }, 'acks=0');
    expect([status, body]).toEqual([202, { records: [{ partition: 0 }] }]);
    await eventually(async () => expect(valuesOf(await api.readAll(topic))).toEqual(['one', 'zero']));
  });

  // Highwater refuses cleanup.policy=compact, so only Kafka can have a topic that needs keys.
  const compacted: [string, object, object][] =
    server.name === 'Apache Kafka' ? [['key_required', { value: 1 }, { 'cleanup.policy': 'compact' }]] : [];

  test.each<[string, object, object]>([
    ['invalid_record', { key: 'k' }, {}],
    ['unknown_partition', { value: 1, partition: 1 }, {}],
    ...compacted,
    ['invalid_timestamp', { value: 1, timestamp: 1_798_700_000 }, {}],
    ['invalid_timestamp', { value: 1, timestamp: Date.now() + 7_200_000 }, {}],
    ['record_too_large', { value: 'x'.repeat(1024 * 1024) }, {}],
  ])('%s stores none of the request and spares those beside it', async (code, bad, config) => {
    const topic = await api.createTopic({ config });
    const [refused] = await Promise.all([
      api.post(topic, [{ key: 'k', value: 'refused' }, bad]),
      api.store(topic, { key: 'k', value: 'bystander' }),
    ]);
    expect(refused.body).toMatchObject({ code, index: 1, retriable: false });
    expect(valuesOf(await api.readAll(topic))).toEqual(['bystander']);
  });

  test('records that each just fit a small max.message.bytes are stored in order', async () => {
    const topic = await api.createTopic({ config: { 'max.message.bytes': 1000 } });
    const values = Array.from({ length: 50 }, (_, i) => String(i).padEnd(930, '.'));
    await api.store(
      topic,
      values.map((value) => ({ value })),
    );
    expect((await api.post(topic, { value: '.'.repeat(931) })).status).toBe(413);
    expect(valuesOf(await api.readAll(topic))).toEqual(values);
  });

  test('a topic with a high max.message.bytes takes a 12 MB record', async () => {
    const topic = await api.createTopic({ config: { 'max.message.bytes': 20_000_000 } });
    const value = '0123456789ab'.repeat(1_000_000);
    await api.store(topic, value, '', 'text/plain');
    expect(valuesOf(await api.readAll(topic)).map((read) => read === value)).toEqual([true]);
  });

  test('100,000 gzipped lines read back identical', async () => {
    const topic = await api.createTopic();
    const lines = Array.from({ length: 100_000 }, (_, i) =>
      i % 9 === 0 ? '' : `Line ${i}: "naïve"\t${'é'.repeat(i % 50)}`,
    );
    const body = gzipSync(lines.map((value) => JSON.stringify({ value })).join('\r\n'));
    const headers = { 'content-type': NDJSON, 'content-encoding': 'gzip' };
    const answer = await api.call('POST', `/v1/topics/${topic}/records`, body, headers);
    expect([answer.status, answer.body.records.at(-1)]).toEqual([200, { partition: 0, offset: 99_999 }]);
    expect(valuesOf(await api.readAll(topic, 'limit=30000')).join('\n') === lines.join('\n')).toBe(true);
  });
});
