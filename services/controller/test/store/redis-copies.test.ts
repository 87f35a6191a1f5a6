import { expect, test } from 'vitest';
import { describeWith, eventually, type RedisServer } from '../../../../test/support/index.ts';
import { CLUSTER_ID, createCluster, entryAfter, LONG_MS, openRedisStore, redisForTest } from './support.ts';

const primaryForTest = () => redisForTest({ 'repl-diskless-sync-delay': '0' });

const untilInfoShows = (redis: RedisServer, ...lines: string[]) =>
  eventually(async () => {
    const info = String(await redis.command('INFO'));
    return lines.every((line) => info.includes(`\n${line}\r`));
  });

const untilRewritten = (redis: RedisServer) =>
  untilInfoShows(redis, 'aof_rewrite_in_progress:0', 'aof_rewrite_scheduled:0');

async function replicaOf(primary: RedisServer) {
  const replica = await redisForTest();
  await replica.command('REPLICAOF', primary.host, primary.port);
  await untilInfoShows(replica, 'master_link_status:up');
  await untilRewritten(replica);
  return replica;
}

/** What a controller that starts now is told. */
async function originOf({ url }: RedisServer) {
  const store = await openRedisStore(url);
  await store.acquire('a', LONG_MS);
  return store.origin();
}

describeWith(['redis'], 'RedisStore tells a copy from the original', () => {
  test('a replica that came and went between two calls is a copy, through restarts, until it is adopted', async () => {
    const primary = await primaryForTest();
    const first = await openRedisStore(primary.url);
    const { writer, snapshot } = await createCluster(first);
    const replica = await replicaOf(primary);
    await replica.command('REPLICAOF', 'NO', 'ONE');
    expect(await originOf(replica)).toBe('copy');
    await replica.restart();

    // The lease and the term were copied too.
    const second = await openRedisStore(replica.url);
    expect(await second.acquire('a', LONG_MS)).toBe('a');
    expect(await second.renew('a', LONG_MS)).toBe(true);
    expect(await second.append(writer, CLUSTER_ID, entryAfter(snapshot))).toBe(false);
    expect(await second.replace(writer, snapshot.position, snapshot)).toBe(false);
    expect(await second.beginTerm('a', 1)).toBeUndefined();
    expect(await second.adopt('b')).toBe(false);
    expect(await second.origin()).toBe('copy');
    expect(await first.append(writer, CLUSTER_ID, entryAfter(snapshot))).toBe(true);

    expect(await second.adopt('a')).toBe(true);
    expect(await second.beginTerm('a', 1)).toBe(writer.term + 1);
    await replica.restart();
    expect(await originOf(replica)).toBe('original');
  });

  test('so is one that was attached from the start', async () => {
    const primary = await primaryForTest();
    const replica = await replicaOf(primary);
    const store = await openRedisStore(primary.url);
    await createCluster(store);
    await store.renew('a', LONG_MS);
    await eventually(async () => (await replica.command('HEXISTS', 'highwater:history', 'count')) === 1);
    await replica.restart();
    expect([await originOf(primary), await originOf(replica)]).toEqual(['original', 'copy']);
  });

  test('so is one whose history has no stamp, as the first release wrote it', async () => {
    const primary = await primaryForTest();
    await createCluster(await openRedisStore(primary.url));
    await primary.command('HDEL', 'highwater:history', 'server');
    const replica = await replicaOf(primary);
    await replica.command('REPLICAOF', 'NO', 'ONE');
    expect([await originOf(primary), await originOf(replica)]).toEqual(['original', 'copy']);
  });

  test('a server stays the original through a crash, a rewrite of its file, and a restore of its folder', async () => {
    const redis = await primaryForTest();
    const store = await openRedisStore(redis.url);
    await createCluster(store);
    const backup = await redis.snapshot();
    await redis.command('BGREWRITEAOF');
    await untilRewritten(redis);
    await store.renew('a', LONG_MS);
    await redis.kill();
    await redis.start();
    expect(await originOf(redis)).toBe('original');
    await redis.restore(backup);
    expect(await originOf(redis)).toBe('original');
  });
});
