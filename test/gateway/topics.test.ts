import { expect, test } from 'vitest';
import { describeEachServer, eventually, uniqueName } from '../support/index.ts';
import { useGateway } from './api.ts';

describeEachServer('topic routes', (server) => {
  const api = useGateway(server);

  test('create, list, describe and delete a topic', async () => {
    const name = uniqueName();
    const path = `/v1/topics/${name}`;
    const config = '{"retention.ms":9223372036854775807}';
    const created = await api.call(
      'POST',
      '/v1/topics',
      `{"name":"${name}","partitions":2,"config":${config}}`,
    );
    expect(created).toMatchObject({
      status: 201,
      body: { name, config: { 'retention.ms': '9223372036854775807' } },
    });
    expect(created.headers.get('location')).toBe(path);
    expect((await api.call('POST', '/v1/topics', { name })).body).toMatchObject({
      status: 409,
      code: 'topic_exists',
    });

    await api.store(name, { value: 'v', partition: 1 });
    const { id } = created.body;
    const led = { leader: 1, leaderEpoch: 0, replicas: [1], isr: [1], startOffset: 0 };
    const partitions = [0, 1].map((partition) => ({ ...led, partition, highWatermark: partition }));
    expect((await api.call('GET', path)).body).toMatchObject({ name, id, partitions });
    const { topics } = (await api.call('GET', '/v1/topics')).body;
    expect(topics).toContainEqual({
      name,
      id,
      partitionCount: 2,
      replicationFactor: 1,
      underReplicatedCount: 0,
      offlineCount: 0,
      underMinIsrCount: 0,
      unwritableCount: 0,
    });

    expect(await api.call('DELETE', path)).toMatchObject({ status: 204, text: '' });
    await eventually(async () => (await api.call('GET', path)).body.code === 'topic_not_found');
    expect((await api.call('DELETE', path)).status).toBe(404);
  });

  test('replicas are listed a page at a time', async () => {
    const topic = await api.createTopic({ partitions: 3 });
    await api.store(
      topic,
      [1, 2].map((value) => ({ value, partition: 1 })),
    );
    const list = async (query: string) =>
      (await api.call('GET', `/v1/topics/${topic}/replicas?${query}`)).body;
    const replicas = [{ broker: 1, isInSync: true, logEndOffset: 2 }];
    expect(await list('after=0&limit=1')).toEqual({
      id: expect.any(String),
      partitionCount: 3,
      partitions: [
        {
          partition: 1,
          leader: 1,
          leaderEpoch: 0,
          startOffset: 0,
          highWatermark: 2,
          readableOffset: 2,
          problem: null,
          replicas,
        },
      ],
    });
    expect((await list('')).partitions).toHaveLength(3);
    expect((await list('after=2')).partitions).toEqual([]);
    expect((await api.call('GET', `/v1/topics/${uniqueName()}/replicas`)).body.code).toBe('topic_not_found');
  });

  test.each([
    [{ config: { 'no.such.setting': 1 } }, /no\.such\.setting/],
    [{ config: { 'retention.ms': 'soon' } }, /retention\.ms/],
    [{ replicationFactor: 5 }, /replica/i],
  ])('%j is refused by name', async (settings, detail) => {
    const { body } = await api.call('POST', '/v1/topics', { name: uniqueName(), ...settings });
    expect(body).toMatchObject({
      status: 400,
      code: 'invalid_topic_settings',
      detail: expect.stringMatching(detail),
    });
  });

  test('the cluster is described and ready', async () => {
    const { body } = await api.call('GET', '/v1/cluster');
    const port = Number(server.bootstrap.split(':')[1]);
    expect(body).toMatchObject({ id: expect.any(String), brokers: [{ id: 1, host: '127.0.0.1', port }] });
    expect((await api.call('GET', '/readyz')).status).toBe(200);
  });

  test('health claims no controller or feature level that the brokers do not tell', async () => {
    const { body } = await api.call('GET', '/v1/cluster/health');
    const isTold = server.name === 'Highwater';
    expect(body).toMatchObject({
      hasActiveController: isTold ? true : null,
      featureLevel: isTold ? 2 : null,
      brokers: [{ id: 1, state: 'up', isDiskFull: isTold ? false : null }],
    });
  });

  test('a produce creates a topic, also after a delete; a read or a malformed produce does not', async () => {
    const topic = uniqueName();
    expect((await api.get(topic, 'waitMs=60000')).body.code).toBe('topic_not_found');
    expect((await api.post(topic, '{')).status).toBe(400);
    expect((await api.call('GET', `/v1/topics/${topic}`)).status).toBe(404);
    for (let round = 0; round < 2; round++) {
      expect(await api.store(topic, { value: 'v', partition: 0 })).toEqual([{ partition: 0, offset: 0 }]);
      expect((await api.call('DELETE', `/v1/topics/${topic}`)).status).toBe(204);
    }
  });
});
