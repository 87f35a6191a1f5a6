import { DescribeRecordTimes, ErrorCode } from '@highwater/protocol';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import {
  Accounts,
  ADMIN,
  eventually,
  type HighwaterProcess,
  logInAs,
  startHighwater,
} from '../support/index.ts';
import { get, ownMetrics, type Scrape, scrape, scrapeAs } from './support.ts';

const SECONDS = 'highwater_consumergroup_lag_seconds';
const METRICS = { username: 'metrics', password: 'metrics-secret' };
const TIMES_MS = [3, 1, 2].map((hours) => Date.now() - hours * 3_600_000);
/** Loopback by a name that is not known to be, so that no test listens any further. */
const EXPOSED = { host: '127.1' };
const WARNING = /listening beyond loopback/g;

let server: HighwaterProcess;
beforeAll(async () => {
  server = await startHighwater({ brokers: 2, canaryIntervalMs: 200 });
});
afterAll(() => server.stop());

const as = (user) => ({ sasl: { mechanism: 'SCRAM-SHA-256', ...user } as const });

function healthyScrape(): Promise<Scrape> {
  const check = async () => {
    const found = await scrapeAs(ADMIN, server.metricsUrl);
    expect(found.all('highwater_canary_up')).toEqual([1, 1]);
    expect(found.all('highwater_cluster_scrape_complete')).toEqual([1]);
    expect(found.all(SECONDS)).toHaveLength(3);
    return found;
  };
  return eventually(check, { intervalMs: 200 });
}

/** The metrics service's own series, without those of the brokers and controller that share its process. */
function seriesOf({ series }: Scrape): string[] {
  return series
    .filter(({ name }) => /^(kafka_|highwater_(cluster|canary|consumergroup))/.test(name))
    .map(({ name, labels }) => name + JSON.stringify(labels))
    .sort();
}

test('it warns once beyond loopback while the cluster is open, where a password does no harm', async () => {
  const { daemon, url } = await ownMetrics(server.bootstrap, 0, {
    ...EXPOSED,
    args: ['--metrics-password', 'x'],
  });
  await daemon.waitForOutput(/listening beyond loopback/);
  expect((await scrape(url)).all('kafka_brokers')).toEqual([2]);
  expect(daemon.output().match(WARNING)).toHaveLength(1);
});

test('a scrape has the same series with authentication on, and the canary makes its topic', async () => {
  const clients = clientsOf(server);
  const admin = clients.admin();
  await admin.createTopic({ name: 'orders', partitions: 1 });
  const records = TIMES_MS.map((timestamp) => ({ value: 'private '.repeat(50), timestamp }));
  await clients.producer({ compression: 'gzip' }).sendAll('orders', records);
  for (const offset of [0, 1, 2])
    await admin.alterGroupOffsets(`at-${offset}`, [{ topic: 'orders', to: offset }]);
  const before = await healthyScrape();

  await server.restart({ args: ['--admin-password', ADMIN.password] });
  await eventually(() => clients.admin(as(ADMIN)).deleteTopic('__highwater_canary'));
  const startedAtMs = Date.now();
  const after = await eventually(async () => {
    const found = await healthyScrape();
    expect(seriesOf(found)).toEqual(seriesOf(before));
    return found;
  });
  for (const [offset, timeMs] of TIMES_MS.entries()) {
    const ageMs = after.sum(SECONDS, { consumergroup: `at-${offset}` }) * 1000;
    expect(ageMs).toBeGreaterThanOrEqual(startedAtMs - timeMs - 1);
    expect(ageMs).toBeLessThanOrEqual(Date.now() - timeMs + 1);
  }
});

test('under dev, a scrape without a login has no series that names a topic or a group', async () => {
  expect((await healthyScrape()).all('highwater_replica_leader', { topic: 'orders' })).toHaveLength(2);
  for (const url of [server.metricsUrl, server.httpUrl])
    expect((await scrape(url)).text).not.toMatch(/orders|at-0|__consumer_offsets/);
});

test('the canary moves its own partitions back', async () => {
  const admin = clientsOf(server).admin(as(ADMIN));
  const topic = '__highwater_canary';
  await admin.reassignPartitions([0, 1].map((partition) => ({ topic, partition, replicas: [1, 2] })));
  await admin.electLeaders(
    'preferred',
    [0, 1].map((partition) => ({ topic, partition })),
  );
  await eventually(async () => {
    const [{ partitions }] = await admin.describeTopics([topic]);
    expect(partitions.map(({ leader }) => leader)).toContain(2);
  });
});

test('record times take Describe, and a request gets only so many', async () => {
  const accounts = new Accounts(server);
  const admin = clientsOf(server).admin(as(ADMIN));
  await admin.reassignPartitions([{ topic: 'orders', partition: 0, replicas: [1, 2] }]);
  await admin.electLeaders('preferred', [{ topic: 'orders', partition: 0 }]);
  const user = await accounts.add();
  const connection = await logInAs(server, user);
  onTestFinished(() => connection.close());
  const ask = async (...offsets: number[]) => {
    const places = offsets.map((offset) => ({
      topic: 'orders',
      partition: 0,
      currentLeaderEpoch: -1,
      offset,
    }));
    return (await connection.request(DescribeRecordTimes, { places }, { timeoutMs: 20_000 })).times;
  };
  const none = (errorCode: number) => [{ errorCode, hasRecord: false, timestamp: -1, nextOffset: -1 }];
  expect(await ask(0)).toEqual(none(ErrorCode.TOPIC_AUTHORIZATION_FAILED));
  await accounts.grant(user, { operation: 'DESCRIBE', topic: 'orders' });
  await eventually(async () =>
    expect(await ask(1)).toMatchObject([{ hasRecord: true, timestamp: TIMES_MS[1] }]),
  );
  expect(await ask(3)).toEqual(none(ErrorCode.NONE));
  for (const offset of [-1, 4]) expect(await ask(offset)).toEqual(none(ErrorCode.OFFSET_OUT_OF_RANGE));
  expect((await ask(...Array(5000).fill(0))).length).toBeLessThanOrEqual(1000);
});

test.each([
  ['no', [], /requires a login\. Give this service and the controllers the same --metrics-password/],
  ['a wrong', ['--metrics-password', 'guess'], /cannot log in .* must be the one that the controllers have/],
])('with %s password it says why it is not ready', async (_, args, reason) => {
  const { daemon, url } = await ownMetrics(server.bootstrap, 0, { args });
  await eventually(async () =>
    expect(await get(url, '/readyz')).toEqual({ status: 503, body: expect.stringMatching(reason) }),
  );
  expect(daemon.output()).not.toContain('guess');
});

test("the metrics user can touch no user's records, and cannot change the cluster", async () => {
  const clients = clientsOf(server);
  await clients.admin(as(ADMIN)).setUser({ name: METRICS.username, password: METRICS.password });
  const admin = clients.admin(as(METRICS));
  expect(await eventually(() => admin.listTopics())).toEqual(['orders']);
  const read = async (topic: string) => {
    const consumer = clients.consumer(as(METRICS));
    await consumer.assign([{ topic }]);
    return consumer.poll({ waitMs: 20_000 });
  };
  const place = { topic: 'orders', partition: 0 };
  const refused = {
    TOPIC: [
      () => read('orders'),
      () => read('__consumer_offsets'),
      () => clients.producer(as(METRICS)).send('orders', { value: 'forged' }),
      () => admin.createTopic({ name: 'other' }),
      () => admin.deleteTopic('orders'),
      () => admin.deleteRecords('orders', [{ partition: 0, offset: 1 }]),
      () => admin.alterConfigs({ topic: 'orders' }, { 'retention.ms': 1 }),
    ],
    GROUP: [() => admin.deleteGroup('at-0'), () => admin.alterGroupOffsets('at-0', [{ ...place, to: 3 }])],
    CLUSTER: [
      () => admin.createAcls([{ principal: 'User:metrics', operation: 'all', resourceType: 'cluster' }]),
      () => admin.setUser({ name: 'admin', password: 'taken' }),
      () => admin.alterConfigs({ broker: 'all' }, { 'log.retention.ms': 1 }),
      () => admin.reassignPartitions([{ ...place, replicas: [2] }]),
      () => admin.electLeaders('unclean', [place]),
    ],
  };
  for (const [kind, calls] of Object.entries(refused)) {
    for (const call of calls)
      await expect(call(), String(call)).rejects.toMatchObject({ code: `${kind}_AUTHORIZATION_FAILED` });
  }

  const args = ['--metrics-password', METRICS.password];
  const { daemon, url } = await ownMetrics(server.bootstrap, 0, { ...EXPOSED, args });
  await eventually(async () => expect((await scrapeAs(METRICS, url)).all(SECONDS)).toHaveLength(3));
  expect(daemon.output()).not.toMatch(WARNING);
});
