/** What is posted over HTTP is what real brokers give back. */
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeWith, type ProcessCluster, startProcessCluster } from '../support/index.ts';
import { Api, valuesOf } from './api.ts';

const NDJSON = 'application/x-ndjson';

describeWith(['redis'], 'two gateways before three brokers', () => {
  let cluster: ProcessCluster;
  const api = new Api(() => cluster.nextGatewayUrl());
  beforeAll(async () => {
    cluster = await startProcessCluster({
      controllers: 1,
      gateways: 2,
      settings: { 'auto.create.topics.enable': false },
    });
  });
  afterAll(() => cluster.kill());

  test.each([{}, { 'idempotency-key': 'k' }])('values come back letter for letter, with %j', async (key) => {
    const topic = await api.createTopic();
    const values = [
      'null',
      '""',
      '"null"',
      '42',
      '"42"',
      'true',
      '"true"',
      '9007199254740993',
      '1.10',
      '"😀"',
    ];
    const fields = [
      ...[...values, '{"__proto__":{"a":1.10}}', '"{}"', '{}'].map(
        (value) => `"value":${value},"headers":[]`,
      ),
      '"valueBase64":"/wDA","headers":[]',
      '"value":"h","headers":[{"key":"__proto__","value":"1"},{"key":"__proto__","valueBase64":"/w=="},{"key":"n","value":null}]',
    ].map((rest) => `"key":"__proto__",${rest}}`);
    const headers = { 'content-type': NDJSON, ...key };
    await api.call(
      'POST',
      `/v1/topics/${topic}/records`,
      fields.map((each) => `{${each}\n`).join(''),
      headers,
    );
    const { text } = await api.get(topic);
    expect(text.match(/"key":"__proto__","value(Base64)?":(?!"1"|"\/w==").*?"headers":\[.*?\]\}/g)).toEqual(
      fields,
    );
  });

  test.each(['auto', 'json', 'text'])(
    'a binary record between two JSON ones blocks no %s read',
    async (format) => {
      const topic = await api.createTopic();
      await api.store(topic, [{ value: { n: 1 } }, { valueBase64: '/wDA' }, { value: { n: 2 } }]);
      const shown = (n: number) => ({ value: format === 'text' ? `{"n":${n}}` : { n } });
      expect((await api.read(topic, `format=${format}`)).records).toMatchObject([
        shown(1),
        { valueBase64: '/wDA' },
        shown(2),
      ]);
    },
  );

  test('maxBytes=1 gives one record at a time, and advances', async () => {
    const topic = await api.createTopic();
    await api.store(topic, [{ value: 'first' }, { value: 'second' }]);
    let start = 'from=earliest';
    for (const expected of [['first'], ['second'], []]) {
      const { records, cursor } = await api.read(topic, `maxBytes=1&${start}`);
      expect(valuesOf(records)).toEqual(expected);
      start = `cursor=${cursor}`;
    }
  });

  test.each([
    { valueBase64: 'not base64!' },
    { keyBase64: 'a', value: 1 },
    { value: 1, headers: [{ key: 'h', valueBase64: '*' }] },
  ])('bad base64 in %j stores nothing', async (bad) => {
    const topic = await api.createTopic();
    const { body } = await api.post(topic, [{ value: 'good' }, bad]);
    expect(body).toMatchObject({ status: 400, index: 1, detail: expect.stringContaining('base64') });
    expect(await api.store(topic, { value: 'next' })).toEqual([{ partition: 0, offset: 0 }]);
  });

  test('bodies as people send them give the records of the clean one', async () => {
    const records = [
      { key: 'é', value: { a: [1, 'b c'] }, timestamp: Date.now() },
      { key: 'k', value: 'line\nbreak', timestamp: Date.now() },
    ];
    const lines = records.map((record) => JSON.stringify(record));
    const pretty = JSON.stringify({ records }, null, '\t');
    const bodies: [string | Buffer, string, object?][] = [
      [JSON.stringify(records), 'application/json'],
      [`\ufeff${pretty.replaceAll('\n', '\r\n')}\r\n`, 'application/json; charset=UTF-8'],
      [pretty, 'application/x-www-form-urlencoded'],
      [`\ufeff\r\n${lines.join('\r\n\r\n')}`, NDJSON],
      [Buffer.from(lines.join('\n'), 'latin1'), `${NDJSON}; charset=ISO-8859-1`],
      [pretty, 'application/json; charset=iso-8859-1'],
      [gzipSync(pretty), 'application/json', { 'content-encoding': 'gzip' }],
    ];
    const topic = await api.createTopic();
    for (const [body, type, more] of bodies) {
      await api.call('POST', `/v1/topics/${topic}/records`, body, { 'content-type': type, ...more });
    }
    const stored = await api.readAll(topic, 'format=text');
    expect(stored).toMatchObject(
      bodies.flatMap(() => [{ ...records[0], value: '{"a":[1,"b c"]}' }, records[1]]),
    );
  });

  test('a missing topic gets 404, and with the brokers down a produce gets 503', async () => {
    expect((await api.post('missing', { value: 1 })).body).toMatchObject({
      status: 404,
      code: 'topic_not_found',
    });
    const topic = await api.createTopic();
    await Promise.all(cluster.brokers.map((broker) => broker.kill()));
    for (const { body } of await Promise.all([
      api.post(topic, { value: 1 }),
      api.post(topic, { value: 2 }),
    ])) {
      expect(body).toMatchObject({ status: 503, code: 'brokers_unavailable', retriable: true });
    }
  });
});
