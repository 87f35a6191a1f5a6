import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith, eventually, type RedisServer } from '../../../../test/support/index.ts';
import {
  CLUSTER_ID,
  createCluster,
  entryAfter,
  LONG_MS,
  openRedisStore,
  redisForTest,
  snapshotAt,
  unavailable,
  unfit,
} from './support.ts';

/** Passes requests on to Redis. After `loseNextReply`, it hangs up in place of answering. */
async function lossyProxy({ host, port }: RedisServer) {
  let losesReply = false;
  const server = createServer((client) => {
    const upstream = connect(port, host);
    client.on('error', () => undefined).on('close', () => upstream.destroy());
    upstream.on('error', () => undefined).on('close', () => client.destroy());
    client.pipe(upstream).on('data', (reply: Buffer) => {
      if (losesReply) client.destroy();
      else client.write(reply);
      losesReply = false;
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return {
    url: `redis://127.0.0.1:${(server.address() as AddressInfo).port}`,
    loseNextReply: () => (losesReply = true),
  };
}

describeWith(['redis'], 'RedisStore under faults', () => {
  test('keeps what Redis acknowledged through kill -9, and does nothing more until it acquires again', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    const { writer, snapshot } = await createCluster(store);
    const entry = entryAfter(snapshot);
    await store.append(writer, CLUSTER_ID, entry);
    await redis.kill();
    await expect(store.append(writer, CLUSTER_ID, entryAfter(entry))).rejects.toMatchObject(unavailable());
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(unavailable('ECONNREFUSED'));
    await redis.start();

    for (const call of [
      () => store.renew('a', LONG_MS),
      () => store.release('a'),
      () => store.beginTerm('a', 1),
      () => store.read(),
      () => store.append(writer, CLUSTER_ID, entryAfter(entry)),
      () => store.replace(writer, entry.position, snapshotAt(9)),
    ]) {
      await expect(call()).rejects.toMatchObject(unavailable());
    }
    expect(await store.acquire('b', LONG_MS)).toBe('a');
    expect(await store.read()).toEqual([snapshot.bytes, entry.bytes]);
    expect(await store.beginTerm('a', 0)).toBe(writer.term + 1);
  });

  test('notices a rollback that happened between two calls, though the lease looks intact', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    const { writer, snapshot } = await createCluster(store);
    const backup = await redis.snapshot();
    await store.append(writer, CLUSTER_ID, entryAfter(snapshot));
    await redis.restore(backup);

    expect(await redis.command('GET', 'highwater:lease')).toBe('a');
    await expect(store.renew('a', LONG_MS)).rejects.toMatchObject(unavailable());
    await store.acquire('a', LONG_MS);
    expect(await store.read()).toEqual([snapshot.bytes]);
  });

  // To a key's expiry, a clock that is set back by an hour is the same as an expiry an hour later.
  test.each([
    ['a clock that was set back', ['PEXPIRE', 'highwater:lease', 3_600_000]],
    ['the loss of its expiry', ['PERSIST', 'highwater:lease']],
  ] as const)("a dead holder's lease ends in time, in spite of %s", async (_, [command, ...args]) => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    await store.acquire('dead', LONG_MS);
    await redis.command(command, ...args);
    await redis.restart();
    expect(await store.acquire('b', 50)).toBe('dead');
    await eventually(async () => (await store.acquire('b', 50)) === 'b');
  });

  test('runs a command once when its reply is lost', async () => {
    const proxy = await lossyProxy(await redisForTest());
    const store = await openRedisStore(proxy.url);
    await store.acquire('a', LONG_MS);
    proxy.loseNextReply();
    await expect(store.beginTerm('a', 1)).rejects.toMatchObject(unavailable());
    await store.acquire('a', LONG_MS);
    expect(await store.beginTerm('a', 1)).toBe(2);
  });

  test('gives up on a Redis that does not answer, and on the connection with it', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    await store.acquire('a', LONG_MS);
    await redis.pause();
    await expect(store.renew('a', LONG_MS)).rejects.toMatchObject(unavailable('timed out'));
    await redis.resume();
    await expect(store.renew('a', LONG_MS)).rejects.toMatchObject(unavailable());
    expect(await store.acquire('a', LONG_MS)).toBe('a');
  });

  test('changes nothing when Redis is out of memory', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    const { writer, snapshot } = await createCluster(store);
    const entry = entryAfter(snapshot);
    await store.append(writer, CLUSTER_ID, entry);
    const contents = async () => ((await redis.command('HGETALL', 'highwater:history')) as string[]).sort();
    const before = await contents();

    for (const write of [
      () => store.append(writer, CLUSTER_ID, entryAfter(entry)),
      () => store.replace(writer, entry.position, snapshotAt(9)),
      () => store.beginTerm('a', 9),
    ]) {
      await redis.command('CONFIG', 'SET', 'maxmemory', 1);
      await expect(write()).rejects.toMatchObject(unavailable('OOM'));
      await redis.command('CONFIG', 'SET', 'maxmemory', 0);
      await store.acquire('a', LONG_MS);
      expect(await contents()).toEqual(before);
    }
  });

  test('a snapshot frees the entries before it, and stands even if that fails', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    const { writer, snapshot } = await createCluster(store);
    await store.append(writer, CLUSTER_ID, entryAfter(snapshot));
    await store.replace(writer, entryAfter(snapshot).position, snapshotAt(2));
    expect(await redis.command('HEXISTS', 'highwater:history', 'item:2')).toBe(0);

    await store.append(writer, CLUSTER_ID, entryAfter(snapshotAt(2)));
    await redis.command('ACL', 'SETUSER', 'default', '-hdel');
    expect(await store.replace(writer, entryAfter(snapshotAt(2)).position, snapshotAt(3))).toBe(true);
    expect(await redis.command('HEXISTS', 'highwater:history', 'item:2')).toBe(1);
    expect(await store.read()).toEqual([snapshotAt(3).bytes]);
  });

  test('waits for a Redis that is loading its data', async () => {
    const redis = await redisForTest({
      'enable-debug-command': 'yes',
      'key-load-delay': '100000',
      'loading-process-events-interval-bytes': '1024',
      rdbcompression: 'no',
    });
    await redis.command('DEBUG', 'POPULATE', 20, 'filler', 2000);
    const reloaded = redis.command('DEBUG', 'RELOAD');
    await eventually(async () => String(await redis.command('INFO')).includes('\nloading:1'));
    const store = await openRedisStore(redis.url);
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(unavailable('loading'));
    await reloaded;
    expect(await store.acquire('a', LONG_MS)).toBe('a');
  });

  test('refuses a newer stored format by name, and leaves it alone', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    const { writer, snapshot } = await createCluster(store);
    expect(await redis.command('HGET', 'highwater:history', 'format')).toBe('1');
    await redis.command('HSET', 'highwater:history', 'format', 2);
    await redis.command('DEL', 'highwater:lease');

    const refusal = unfit('format 2, and this release reads format 1');
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(refusal);
    await expect(store.append(writer, CLUSTER_ID, entryAfter(snapshot))).rejects.toMatchObject(refusal);
    expect(await redis.command('KEYS', '*')).toEqual(['highwater:history']);
  });

  test('names a history that has lost an item', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    await createCluster(store);
    await redis.command('HDEL', 'highwater:history', 'item:1');
    await expect(store.read()).rejects.toMatchObject(unfit('lost part of the key highwater:history'));
  });
});
