import { Admin } from '@highwater/client';
import { expect, onTestFinished, test } from 'vitest';
import {
  describeWith,
  eventually,
  freePort,
  runHighwater,
  startHighwater,
  startRedis,
  tempDir,
} from '../support/index.ts';
import {
  createTopic,
  numbers,
  PATIENT,
  preparedCluster,
  readPartition,
  refusalOf,
  runningCluster,
  settled,
  STEADY,
  writePartition,
} from './support.ts';

describeWith(['redis', 'kcat'], 'Starting a cluster', () => {
  test.each([
    ['brokers', 'controllers', 'redis'],
    ['controllers', 'redis', 'brokers'],
    ['redis', 'brokers', 'controllers'],
  ] as const)('works in the order %s, %s, %s', async (...order) => {
    const cluster = await preparedCluster();
    for (const part of order) await Promise.all([cluster[part]].flat().map((service) => service.start()));
    await cluster.ready();

    await writePartition(cluster.bootstrap, 'orders', numbers(10));
    expect((await settled(cluster, 'orders')).map(({ isr }) => isr)).toEqual(Array(3).fill([1, 2, 3]));
    expect(await readPartition(cluster.bootstrap, 'orders')).toEqual(numbers(10));
    await cluster.stop();
  });

  test('highwater dev --brokers 3 keeps replicated records through a stop and a kill', async () => {
    const dev = await startHighwater({ brokers: 3 });
    const admin = new Admin({ bootstrap: dev.bootstrap });
    onTestFinished(() => admin.close().then(() => dev.kill()));
    await writePartition(dev.bootstrap, 'orders', numbers(10));
    await dev.restart();
    await writePartition(dev.bootstrap, 'orders', numbers(20).slice(10));
    await dev.kill();
    await dev.restart();

    await eventually(async () => {
      const [topic] = await admin.describeTopics(['orders']);
      expect(topic?.partitions.map(({ isr }) => isr.length)).toEqual([3, 3, 3]);
      expect(await readPartition(dev.bootstrap, 'orders')).toEqual(numbers(20));
    }, PATIENT);
    await dev.stop();
  });

  test("a controller's folder refuses the other store", async () => {
    const [alone, shared] = await Promise.all([
      runningCluster({ brokers: 0, redis: false }),
      runningCluster({ brokers: 0, controllers: 1 }),
    ]);
    await Promise.all([alone.stop(), shared.stop()]);

    const withRedis = await shared.add('controller', { id: 1, dataDir: alone.controller(1).dataDir });
    const withoutRedis = await alone.add('controller', { id: 1, dataDir: shared.controller(1).dataDir });
    expect(await refusalOf(withRedis)).toContain('ran without --redis-url: leave the flag out');
    expect(await refusalOf(withoutRedis)).toContain('ran with --redis-url: give the flag');
  });

  test("another cluster's broker and controller are refused, with both cluster ids", async () => {
    const [ours, theirs] = await Promise.all([
      runningCluster({ brokers: 1, controllers: 1 }),
      runningCluster({ brokers: 2, controllers: 2 }),
    ]);
    const clusterIds = [];
    for (const cluster of [ours, theirs]) {
      await createTopic(cluster, { name: 'orders', replicationFactor: 1 });
      clusterIds.push((await cluster.broker(1).metadata()).clusterId);
    }
    await theirs.stop();

    for (const { role, id, dataDir } of [theirs.broker(2), theirs.controller(2)]) {
      const refusal = await refusalOf(await ours.add(role, { id, dataDir }));
      for (const clusterId of clusterIds) expect(refusal).toContain(`cluster ${clusterId}`);
    }
    await ours.ready();
    expect(await ours.broker(1).metadata()).toMatchObject({
      clusterId: clusterIds[0],
      brokers: [{ nodeId: 1 }],
    });
  });

  test('a second broker with a taken id is refused, with the address of the first', async () => {
    const cluster = await runningCluster({ brokers: 1, controllers: 1, controllerSettings: STEADY });
    const first = cluster.broker(1);
    expect(await refusalOf(await cluster.add('broker', { id: 1 }))).toBe(
      `highwater: Broker id 1 is taken by the running broker at ${first.address}`,
    );
    expect((await first.metadata()).brokers).toMatchObject([{ nodeId: 1, port: first.port }]);
  });

  test('a controller that cannot use Redis says why in one line, and never shows the password', async () => {
    const redis = await startRedis({ config: { requirepass: 'hunter2', appendfsync: 'everysec' } });
    onTestFinished(() => redis.kill());
    for (const [password, advice] of [
      ['hunter2', 'set "appendfsync always" (now everysec)'],
      ['hunter2-not', 'refused the user name or password'],
      ['hunter2/', 'Cannot use --redis-url'],
    ] as const) {
      const { code, stdout, stderr } = await runHighwater(
        ['controller', '--id', '1', '--listen', `127.0.0.1:${await freePort()}`, '--data-dir', tempDir()],
        { env: { HIGHWATER_REDIS_URL: redis.url.replace('//', `//:${password}@`) } },
      );
      expect(code).toBe(1);
      expect(stderr.trimEnd().split('\n').at(-1)).toContain(advice);
      expect(stdout + stderr).not.toContain('hunter2');
    }
  });

  test("a controller takes Redis's password apart from the URL, but not from both", async () => {
    const password = 'hunter2%41/@:é';
    const redis = await startRedis({ config: { requirepass: password, appendfsync: 'everysec' } });
    onTestFinished(() => redis.kill());
    for (const [url, advice] of [
      // Only a controller that has logged in learns this.
      [redis.url, 'set "appendfsync always" (now everysec)'],
      [redis.url.replace('//', '//:hunter2@'), 'either in --redis-url or by --redis-password'],
      [undefined, 'no use without --redis-url'],
    ] as const) {
      const { stdout, stderr } = await runHighwater(
        ['controller', '--id', '1', '--listen', `127.0.0.1:${await freePort()}`, '--data-dir', tempDir()],
        { env: { HIGHWATER_REDIS_URL: url, HIGHWATER_REDIS_PASSWORD: password } },
      );
      expect(stderr.trimEnd().split('\n').at(-1)).toContain(advice);
      expect(stdout + stderr).not.toContain('hunter2');
    }
  });
});
