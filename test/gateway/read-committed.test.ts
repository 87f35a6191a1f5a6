/** Every reader that is built on the client, on logs that end in markers, aborted batches and open transactions. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { commandLine } from '../cli/command-line.ts';
import { clientsOf, numbersOf, range } from '../client/support.ts';
import { transactionalTopic } from '../client/transactional-topic.ts';
import { ownMetrics, scrape, scrapeAs } from '../monitoring/support.ts';
import { ADMIN, describeEachServer, eventually, startHighwater, uniqueName } from '../support/index.ts';
import { startTestGateway, useGateway } from './api.ts';
import { Listener } from './event-source.ts';
import { groupOf } from './group-api.ts';
import { V2 } from './v2-api.ts';

const LAG = 'kafka_consumergroup_lag';
const SECONDS = 'highwater_consumergroup_lag_seconds';

async function ownHighwater() {
  const server = await startHighwater();
  onTestFinished(() => server.kill());
  return server;
}

describeEachServer('readers of transactions', (server) => {
  const api = useGateway(server);
  const cli = commandLine(() => ({ HIGHWATER_BOOTSTRAP: server.bootstrap }));

  test('consume ends at the stable end, and says so', async () => {
    const { topic, ...log } = await transactionalTopic(server);
    await log.commit([1]);
    await log.abort([90]);
    expect(await cli.run(`consume ${topic}`)).toMatchObject({ code: 0, stdout: '1\n', stderr: '' });
    const open = await log.open([2]);
    const group = uniqueName('group');
    expect(await cli.run(`consume ${topic} --group ${group}`)).toMatchObject({
      code: 0,
      stdout: '1\n',
      stderr: expect.stringContaining('ends at an open transaction in partition 0'),
    });
    expect(await cli.text(`consume ${topic} --read-uncommitted`)).toBe('1\n90\n2\n');
    await open.commit();
    expect(await cli.text(`consume ${topic} --group ${group}`)).toBe('2\n');
  });

  test('cursors, long polls and streams pass what is not a record', async () => {
    const { topic, ...log } = await transactionalTopic(server);
    await log.abort(range(100, 130), 100_000);
    await log.commit([1]);
    const open = await log.open([2]);
    expect(numbersOf(await api.readAll(topic, 'limit=1'))).toEqual([1]);
    const { cursor } = await api.read(topic, 'from=latest');
    const listener = await Listener.open(`${api.url}/v1/topics/${topic}/records`);
    await open.commit();
    const page = await api.read(topic, `cursor=${cursor}`);
    expect(numbersOf(page.records)).toEqual([2]);
    const waiting = api.read(topic, `cursor=${page.cursor}&waitMs=30000`);
    await log.abort([90]);
    await log.commit([3]);
    expect(numbersOf((await waiting).records)).toEqual([3]);
    expect((await listener.values(3)).map(Number)).toEqual([1, 2, 3]);
  });

  test('a group that has read every committed record has no lag, wherever it is shown', async () => {
    const { topic, admin, ...log } = await transactionalTopic(server);
    await log.commit([1, 2]);
    await log.abort(range(100, 130), 100_000);
    const open = await log.open([3]);
    const consumergroup = uniqueName('group');
    const { url } = await ownMetrics(server.bootstrap);
    const lags = async () => {
      const found = await scrape(url);
      const overHttp = (await api.call('GET', `/v1/groups/${consumergroup}`)).body.lag;
      const { lag } = await cli.json(`groups describe ${consumergroup}`);
      return [
        lag,
        overHttp,
        found.sum(LAG, { consumergroup }),
        Math.sign(found.sum(SECONDS, { consumergroup })),
      ];
    };
    await admin.alterGroupOffsets(consumergroup, [{ topic, to: 1 }]);
    expect(await lags()).toEqual([33, 33, 33, 1]);
    // Java commits the offset after the last record that it was given, which is the marker's.
    await admin.alterGroupOffsets(consumergroup, [{ topic, to: 2 }]);
    expect(await lags()).toEqual([0, 0, 0, 0]);
    await open.commit();
    expect(await lags()).toEqual([34, 34, 34, 1]);
  });
});

test('workers, REST Proxy instances and the console see committed records only', async () => {
  const server = await ownHighwater();
  const { gateway, api } = await startTestGateway(server.bootstrap);
  onTestFinished(() => gateway.close());
  const { topic, ...log } = await transactionalTopic(server);
  await log.commit([1, 2]);
  await log.abort(range(100, 400));
  const open = await log.open([3, 4]);
  const v2 = new V2(() => api.url);
  const [workers, lateWorkers] = [groupOf(api, topic), groupOf(api, topic)];
  const instance = await v2.consumer([topic]);
  const lateInstance = await v2.consumer([topic], { 'auto.offset.reset': 'latest' });

  const batch = await workers.poll({ limit: 2 });
  expect(numbersOf(batch.records)).toEqual([1, 2]);
  expect(await workers.settle('ack', batch)).toBe(204);
  expect(await workers.offsets()).toEqual([304]);
  expect((await workers.poll()).records).toEqual([]);
  expect((await lateWorkers.poll({ from: 'latest' })).records).toEqual([]);
  const resetWorkers = groupOf(api, topic);
  await resetWorkers.reset({ offsets: [{ topic, partition: 0, offset: 305 }] });
  expect((await resetWorkers.poll()).records).toEqual([]);
  expect(await resetWorkers.offsets()).toEqual([305]);
  expect(await instance.values()).toEqual([1, 2]);
  expect(await lateInstance.values()).toEqual([]);

  const { fetch: plainFetch } = globalThis;
  vi.stubGlobal('addEventListener', () => undefined);
  vi.stubGlobal('location', { pathname: '/console' });
  vi.stubGlobal('fetch', (path, init) => plainFetch(new URL(path, api.url), init));
  onTestFinished(() => void vi.unstubAllGlobals());
  const { readNewest } = await import('../../services/gateway/console/records/newest.ts');
  const newest = async () =>
    (await readNewest(topic, {}, AbortSignal.timeout(30_000))).records.map(({ value }) => value.text);
  expect(await newest()).toEqual(['2', '1']);

  await open.commit();
  for (const group of [workers, lateWorkers]) expect(numbersOf((await group.poll()).records)).toEqual([3, 4]);
  for (const each of [instance, lateInstance]) expect(await each.values()).toEqual([3, 4]);
  expect(await newest()).toEqual(['4', '3']);
});

test('the metrics find no lag in markers and aborted batches without permission to read', async () => {
  const server = await ownHighwater();
  await server.restart({ args: ['--admin-password', ADMIN.password] });
  await expect(clientsOf(server).admin().listTopics()).rejects.toMatchObject({ code: 'LOGIN_REQUIRED' });
  const sasl = { mechanism: 'SCRAM-SHA-256', ...ADMIN } as const;
  const { topic, admin, ...log } = await transactionalTopic(server, { sasl });
  await log.commit([1]);
  await log.abort(range(100, 200), 100_000);
  await admin.alterGroupOffsets('g', [{ topic, to: 1 }]);
  const lagIs = (lag: number) =>
    eventually(async () => {
      const found = await scrapeAs(ADMIN, server.metricsUrl);
      expect([found.sum(LAG), Math.sign(found.sum(SECONDS))]).toEqual([lag, Math.sign(lag)]);
    });
  await lagIs(0);
  await log.commit([2]);
  await lagIs(104);
});

test('a scrape is not complete while a rebalance hides what a group reads', async () => {
  const server = await ownHighwater();
  const { topic, clients, admin, ...log } = await transactionalTopic(server);
  await log.commit([1]);
  const groupId = uniqueName('group');
  const { url } = await ownMetrics(server.bootstrap);
  const isComplete = async () => (await scrape(url)).sum('highwater_cluster_scrape_complete');
  const [busy, joining] = [0, 1].map(() => clients.consumer({ groupId, autoCommit: false }));
  busy.subscribe([topic]);
  await eventually(async () => (await busy.poll()).length > 0);
  await eventually(async () => expect(await isComplete()).toBe(1));
  joining.subscribe([topic]);
  await eventually(async () => (await admin.describeGroup(groupId)).state === 'PreparingRebalance');
  expect(await isComplete()).toBe(0);
});
