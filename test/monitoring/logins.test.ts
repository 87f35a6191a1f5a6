import { SCRAM_SHA_256 } from '@highwater/transport';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import { Accounts, ADMIN, eventually, prepareProcessCluster, type ProcessCluster } from '../support/index.ts';
import { get, ownMetrics, type Scrape, scrape, scrapeAs } from './support.ts';

const METRICS = { username: 'metrics', password: 'metrics-secret' };
const WITHHELD = 'highwater_series_withheld';
const NAMES = /orders|salaries|billing|payroll/g;

const namesIn = ({ text }: Scrape): string[] => [...new Set(text.match(NAMES))].sort();

let cluster: ProcessCluster;
let accounts: Accounts;
beforeAll(async () => {
  const passwords = ['--admin-password', ADMIN.password, '--metrics-password', METRICS.password];
  const common = [
    '--admin-listen',
    '127.0.0.1:0',
    '--cluster-secret',
    'the-secret-of-this-test-cluster-0123',
  ];
  cluster = await prepareProcessCluster({
    brokers: 1,
    redis: false,
    settings: { 'default.replication.factor': 1, 'offsets.topic.replication.factor': 1 },
    node: (role) => ({ args: [...common, ...(role === 'controller' ? passwords : [])] }),
  });
  await Promise.all(cluster.nodes.map((node) => node.start()));
  await eventually(async () => (await get(adminUrl(), '/readyz')).status === 200, { timeoutMs: 50_000 });
  accounts = new Accounts(cluster);
});
afterAll(() => cluster.kill());

const adminUrl = (node = cluster.broker(1)): string =>
  `http://${String(node.logs().find(({ msg }) => msg === 'listening')?.adminAddress)}`;

test('a controller names no topic or group once there are some', async () => {
  const admin = clientsOf(cluster).admin({ sasl: { mechanism: 'SCRAM-SHA-256', ...ADMIN } });
  for (const name of ['orders', 'salaries']) await admin.createTopic({ name, partitions: 1 });
  for (const group of ['billing', 'payroll'])
    await admin.alterGroupOffsets(
      group,
      ['orders', 'salaries'].map((topic) => ({ topic, to: 0 })),
    );
  expect(namesIn(await scrape(adminUrl(cluster.controller(1))))).toEqual([]);
});

describe.each([
  {
    service: 'a broker',
    start: () => Promise.resolve(adminUrl()),
    unnamed: 'highwater_broker_ready',
    all: ['orders', 'salaries'],
    granted: ['orders'],
  },
  {
    service: 'the metrics service',
    start: async () =>
      (await ownMetrics(cluster.bootstrap, 0, { args: ['--metrics-password', METRICS.password] })).url,
    unnamed: 'kafka_brokers',
    all: ['billing', 'orders', 'payroll', 'salaries'],
    granted: ['billing', 'orders'],
  },
])('$service', ({ start, unnamed, all, granted }) => {
  test('names only what the login may describe, and its probes need none', async () => {
    const url = await start();
    for (const user of [ADMIN, METRICS]) {
      await eventually(async () => {
        const found = await scrapeAs(user, url);
        expect(namesIn(found)).toEqual(all);
      });
    }
    const anonymous = await scrape(url);
    expect(namesIn(anonymous)).toEqual([]);
    expect([anonymous.sum(unnamed), anonymous.sum(WITHHELD)]).toEqual([1, 1]);
    await eventually(async () => expect((await scrapeAs(METRICS, url)).sum(WITHHELD)).toBe(0));
    for (const probe of ['/healthz', '/readyz'])
      await eventually(async () => expect((await get(url, probe)).status).toBe(200));

    const user = { username: `reader-of-${unnamed}`, password: 'pä:ss' };
    const grants = [
      { operation: 'READ', topic: 'orders' },
      { operation: 'DESCRIBE', group: 'billing' },
    ] as const;
    await accounts.setPassword(user, [SCRAM_SHA_256]);
    await accounts.grant(user, ...grants);
    await eventually(async () => expect(namesIn(await scrapeAs(user, url))).toEqual(granted));
    await accounts.revoke(user, ...grants);
    await eventually(async () => expect(namesIn(await scrapeAs(user, url))).toEqual([]));
    await accounts.setPassword({ ...user, password: 'changed' }, [SCRAM_SHA_256]);
    await eventually(async () => expect((await get(url, '/metrics', user)).status).toBe(401));
  });

  test('refuses wrong passwords, and throttles them without shutting Prometheus out', async () => {
    const url = await start();
    const status = async (username: string, password: string): Promise<number> =>
      (await get(url, '/metrics', { username, password })).status;
    await eventually(async () => expect(namesIn(await scrapeAs(METRICS, url))).toEqual(all));
    for (const username of ['metrics', 'admin', 'nobody', 'highwater:cluster', 'n'.repeat(300)])
      await eventually(async () => expect(await status(username, 'mistyped'), username).toBe(401));

    const { username } = await accounts.add();
    const statuses = await Promise.all(Array.from({ length: 24 }, () => status(username, 'mistyped')));
    expect(statuses).toContain(429);
    await eventually(async () => expect(namesIn(await scrapeAs(METRICS, url))).toEqual(all));
    expect(cluster.output()).not.toContain('mistyped');
  });
});

test('with no broker, the metrics service still tells Prometheus so', async () => {
  const { url } = await ownMetrics(cluster.bootstrap, 0, { args: ['--metrics-password', METRICS.password] });
  await cluster.broker(1).kill();
  expect((await scrapeAs(METRICS, url)).sum('highwater_cluster_reachable')).toBe(0);
});
