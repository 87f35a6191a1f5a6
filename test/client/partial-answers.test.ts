/** What the client and the tools on top of it say while they can learn only a part of the truth. */
import { Cluster, type KafkaError, LagMeter } from '@highwater/client';
import { ListGroups } from '@highwater/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../cli/command-line.ts';
import { scrapeAs } from '../monitoring/support.ts';
import { eventually } from '../support/index.ts';
import { startCluster } from '../support/start-cluster.ts';
import { FaultyNetwork } from './faulty-network.ts';
import { clientsOf, numbered, pollFor } from './support.ts';

const ADMIN = { mechanism: 'SCRAM-SHA-256', username: 'admin', password: 'admin-secret' } as const;
const USER = { mechanism: 'SCRAM-SHA-256', username: 'alice', password: 'alice-secret' } as const;

async function started(options: Parameters<typeof startCluster>[0]) {
  const cluster = await startCluster({ ...options, logLevel: 'silent' });
  onTestFinished(() => cluster.close());
  return { cluster, clients: clientsOf(cluster) };
}

test('a list of groups does not pass for the whole while a coordinator is offline', async () => {
  const settings = { 'offsets.topic.replication.factor': 1, 'offsets.topic.num.partitions': 2 };
  const { cluster, clients } = await started({ brokers: 2, settings, adminPassword: ADMIN.password });
  const admin = clients.admin({ sasl: ADMIN });
  await admin.setUser({ name: USER.username, password: USER.password });
  await admin.createAcls([
    { principal: 'User:alice', operation: 'describe', resourceType: 'group', resourceName: '*' },
  ]);
  await admin.createTopic({ name: 'orders', partitions: 1, replicationFactor: 2 });
  // These two hash to different partitions of the offsets topic, which alice may not describe.
  for (const group of ['a', 'b']) await admin.alterGroupOffsets(group, [{ topic: 'orders', to: 0 }]);
  const alice = clients.admin({ sasl: USER });
  const list = async (timeoutMs?: number) =>
    (await alice.listGroups({ timeoutMs })).map(({ groupId }) => groupId);
  expect(await list()).toEqual(['a', 'b']);

  await cluster.stopBroker(2);
  const { run } = commandLine(() => ({
    HIGHWATER_BOOTSTRAP: cluster.bootstrap,
    HIGHWATER_USER: USER.username,
    HIGHWATER_PASSWORD: USER.password,
    HIGHWATER_TIMEOUT_MS: '3000',
  }));
  const why = expect.stringContaining('1 of the 2 partitions of __consumer_offsets');
  await expect(list(2000)).rejects.toMatchObject({ code: 'TIMED_OUT', message: why });
  const [printed, series] = await Promise.all([
    run('groups list --json'),
    scrapeAs(ADMIN, cluster.metricsUrl),
  ]);
  expect([printed.code, JSON.parse(printed.stdout)]).toEqual([
    2,
    { groups: [expect.anything()], isComplete: false },
  ]);
  expect(series.all('highwater_cluster_consumer_groups')).toEqual([]);
  expect(series.all('highwater_cluster_scrape_complete')).toEqual([0]);

  await cluster.startBroker(2);
  expect(await list()).toEqual(['a', 'b']);
});

test('a whole list of groups has nothing from an earlier attempt', async () => {
  const { cluster, clients } = await started({ brokers: 3, settings: { 'offsets.topic.num.partitions': 3 } });
  const [admin, topic, network] = [clients.admin(), await clients.topic(), new FaultyNetwork()];
  // Each broker coordinates one of these.
  const groups = ['a', 'b', 'c'];
  for (const group of groups) await admin.alterGroupOffsets(group, [{ topic, to: 0 }]);
  const lister = clients.admin(network.options);
  expect(await lister.listGroups()).toHaveLength(3);

  // Broker 1 is asked first. Only it answers, and then it leaves the cluster.
  let askedCount = 0;
  network.faultFor = (apiKey) => (apiKey === ListGroups.key && askedCount++ > 0 ? 'cut' : undefined);
  const listing = lister.listGroups();
  await eventually(() => expect(askedCount).toBeGreaterThan(3));
  await cluster.stopBroker(1);
  for (const group of groups) await admin.deleteGroup(group);
  network.faultFor = () => undefined;
  expect(await listing).toEqual([]);
});

test('a rebalance, which hides what the members read, does not pass for a group that has caught up', async () => {
  const { cluster: server, clients } = await started({ settings: { 'group.initial.rebalance.delay.ms': 0 } });
  const topic = await clients.topic();
  await clients.producer().sendAll(topic, numbered(5));
  const [cluster, admin] = [new Cluster({ bootstrap: server.bootstrap }), clients.admin()];
  onTestFinished(() => cluster.close());
  const measure = () => new LagMeter({ cluster, admin }, 30_000).measure('billing');
  const [stuck, newcomer] = [1, 2].map(() => clients.consumer({ groupId: 'billing', autoCommit: false }));
  stuck.subscribe([topic]);
  await pollFor(stuck, 1);
  expect(await measure()).toMatchObject({ lag: 5, isLagKnown: true });

  newcomer.subscribe([topic]);
  await eventually(async () => expect((await measure()).state).toBe('PreparingRebalance'));
  expect(await measure()).toMatchObject({ isLagKnown: false });
});

test('onRetry hears of the refusals that a producer rides out', async () => {
  const { cluster, clients } = await started({ brokers: 2 });
  const topic = await clients.topic({ replicationFactor: 2, config: { 'min.insync.replicas': 2 } });
  await cluster.stopBroker(2);
  const codes: string[] = [];
  const sending = clients
    .producer({ onRetry: ({ code }: KafkaError) => codes.push(code) })
    .send(topic, { value: 'x' });
  sending.catch(() => undefined);
  await eventually(() => expect(codes).toContain('NOT_ENOUGH_REPLICAS'));
  await cluster.startBroker(2);
  expect(await sending).toEqual({ partition: 0, offset: 0 });
});
