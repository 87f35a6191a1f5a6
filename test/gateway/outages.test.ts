/** What the gateway answers when a part of the cluster cannot serve. */
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, startHighwater, startProcessCluster } from '../support/index.ts';
import { mountTmpfs, requireMounts } from '../support/volume.ts';
import { startTestGateway } from './api.ts';
import { groupOf } from './group-api.ts';
import { V2 } from './v2-api.ts';

async function gatewayFor({ bootstrap }: { bootstrap: string }) {
  const { gateway, api } = await startTestGateway(bootstrap);
  onTestFinished(() => gateway.close());
  return api;
}

test('a list of groups that lacks those of an offline coordinator says so', async () => {
  const settings = { 'offsets.topic.num.partitions': 2, 'offsets.topic.replication.factor': 1 };
  const cluster = await startProcessCluster({ brokers: 2, redis: false, settings });
  onTestFinished(() => cluster.kill());
  const api = await gatewayFor(cluster);
  const topic = await api.createTopic({ replicationFactor: 2 });
  // These names hash to different partitions.
  for (const name of ['a', 'b']) await groupOf(api, topic, name).reset({ to: 'earliest', topics: [topic] });
  const list = async () => (await api.call('GET', '/v1/groups')).body;
  const whole = await list();

  await cluster.broker(2).kill();
  const partial = await eventually(async () => {
    const answer = await list();
    expect(answer.groups).toHaveLength(1);
    return answer;
  });
  expect(partial.isComplete).toBe(false);
  expect(whole).toMatchObject({ groups: [{ name: 'a' }, { name: 'b' }], isComplete: true });
});

describe('a full disk', () => {
  requireMounts();

  test('is named by each kind of produce, without waiting for its timeout', async () => {
    const disk = await mountTmpfs(32 * 2 ** 20);
    const server = await startHighwater({ dataDir: join(disk.path, 'data') });
    onTestFinished(() => server.kill());
    const api = await gatewayFor(server);
    const topic = await api.createTopic();
    const keyed = (key: string) =>
      api.call(
        'POST',
        `/v1/topics/${topic}/records`,
        { value: 1 },
        { 'content-type': 'application/json', 'idempotency-key': key },
      );
    expect((await keyed('before')).status).toBe(200);
    disk.fill();
    await eventually(() => expect(server.output()).toMatch(/the disk is full/));

    const [plain, withKey, v2] = await Promise.all([
      api.post(topic, { value: 1 }),
      keyed('during'),
      new V2(() => api.url).post(topic, [{ value: 1 }]),
    ]);
    // Had a produce been retried until its time was up, its code would be TIMED_OUT.
    const detail = expect.stringMatching(/^(?!.*are running).*disks? .*full/);
    expect([plain, withKey]).toMatchObject(
      Array(2).fill({ status: 503, body: { detail, kafkaCode: 'KAFKA_STORAGE_ERROR', retriable: true } }),
    );
    expect(v2.body.offsets).toMatchObject([{ error_code: 50003, error: detail }]);

    disk.free();
    await eventually(async () =>
      expect((await keyed('during')).body).toEqual({ records: [{ partition: 0, offset: 1 }] }),
    );
  });
});
