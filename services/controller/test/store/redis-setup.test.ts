import { once } from 'node:events';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { parseRedisUrl } from '@highwater/runtime';
import { describe, expect, onTestFinished, test } from 'vitest';
import { describeWith, freePort } from '../../../../test/support/index.ts';
import { LONG_MS, openRedisStore, redisForTest, unavailable, unfit } from './support.ts';

const acquireAt = async (url: string, holder = 'a', keyPrefix?: string) =>
  (await openRedisStore(url, keyPrefix)).acquire(holder, LONG_MS);

/** Everything that a logger could show of the error. */
const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => 'no failure',
    (error: unknown) => inspect(error, { depth: null }),
  );

describe('--redis-url', () => {
  test('gives the address, database and credentials', () => {
    expect(parseRedisUrl('redis://cache')).toMatchObject({
      host: 'cache',
      port: 6379,
      usesTls: false,
      database: 0,
      credentials: [],
    });
    expect(parseRedisUrl('rediss://me:p%40ss@[::1]:7000/3')).toEqual({
      name: 'Redis at [::1]:7000',
      host: '::1',
      port: 7000,
      usesTls: true,
      database: 3,
      credentials: ['me', 'p@ss'],
    });
  });

  test.each([
    ['', 'not a Redis URL'],
    ['hunter2@cache:6379', 'not a Redis URL'],
    ['http://:hunter2@cache', 'not a Redis URL'],
    ['redis://:hunter2/x@cache', 'not a Redis URL'],
    ['redis://hunter2@cache', 'no password'],
    ['redis://:hunter2%@cache', 'no valid escape'],
    ['redis://cache/hunter2', 'database is not a number'],
    ['redis://cache?password=hunter2', 'nothing after'],
  ])('refuses %j without quoting it', async (url, problem) => {
    const failure = await failureOf(openRedisStore(url));
    expect(failure).toContain(problem);
    expect(failure).not.toContain('hunter2');
  });

  test('keeps the password out of a refusal that quotes it', async () => {
    const port = await freePort();
    const proxy = createServer((socket) =>
      socket.once('data', () => socket.end('-ERR no route for hunter2\r\n')),
    );
    await once(proxy.listen(port, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const failure = await failureOf(acquireAt(`redis://:hunter2@127.0.0.1:${port}`));
    expect(failure).toContain('no route for ***');
    expect(failure).not.toContain('hunter2');
  });
});

describeWith(['redis'], "RedisStore's checks of the server", () => {
  test('names every setting to change, at each connect', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    await store.acquire('a', LONG_MS);
    expect(store.warnings).toEqual([]);
    await redis.restart({
      appendonly: 'no',
      appendfsync: 'everysec',
      'no-appendfsync-on-rewrite': 'yes',
      'maxmemory-policy': 'allkeys-lru',
    });
    const advice =
      'set "appendonly yes" (now no), "appendfsync always" (now everysec), ' +
      '"no-appendfsync-on-rewrite no" (now yes), "maxmemory-policy noeviction" (now allkeys-lru)';
    // A controller that starts exits, and one that runs waits.
    await expect(acquireAt(redis.url)).rejects.toMatchObject(unfit(advice));
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(unavailable(advice));
    expect(await redis.command('DBSIZE')).toBe(0);
  });

  test('without CONFIG, checks what INFO shows and warns once of the rest', async () => {
    const redis = await redisForTest({ 'rename-command': ['CONFIG', 'HIDDEN'] });
    const store = await openRedisStore(redis.url);
    await store.acquire('a', LONG_MS);
    await redis.restart();
    await store.acquire('a', LONG_MS);
    expect(store.warnings).toEqual([expect.stringContaining('Make sure that it has "appendfsync always"')]);

    await redis.restart({ appendonly: 'no', 'maxmemory-policy': 'volatile-lru' });
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(
      unavailable('"appendonly yes" (now no), "maxmemory-policy noeviction" (now volatile-lru)'),
    );
  });

  test('waits out a replica', async () => {
    const redis = await redisForTest();
    const store = await openRedisStore(redis.url);
    await store.acquire('a', LONG_MS);
    await redis.command('REPLICAOF', '127.0.0.1', await freePort());
    await expect(acquireAt(redis.url)).rejects.toMatchObject(unavailable('is a replica'));
    await expect(store.renew('a', LONG_MS)).rejects.toMatchObject(unavailable('READONLY'));
    await expect(store.acquire('a', LONG_MS)).rejects.toMatchObject(unavailable('is a replica'));
    await redis.command('REPLICAOF', 'NO', 'ONE');
    expect(await store.acquire('a', LONG_MS)).toBe('a');
  });

  test('refuses Redis Cluster', async () => {
    const redis = await redisForTest({ 'cluster-enabled': 'yes', 'cluster-port': String(await freePort()) });
    await expect(acquireAt(redis.url)).rejects.toMatchObject(unfit('runs in cluster mode'));
  });

  test('logs in, and explains a refusal without showing the password', async () => {
    const [guarded, open, authless] = await Promise.all([
      redisForTest({ requirepass: 'hunter2 @/' }),
      redisForTest(),
      redisForTest({ 'rename-command': ['AUTH', 'HIDDEN'] }),
    ]);
    const as = (credentials: string, { url } = guarded) => acquireAt(url.replace('//', `//${credentials}@`));
    await guarded.command(
      'ACL',
      'SETUSER',
      'able',
      'on',
      '>hunter2',
      '~highwater:*',
      '+info',
      '+eval',
      '+@read',
      '+@write',
    );
    await guarded.command(
      'ACL',
      'SETUSER',
      'weak',
      'on',
      '>hunter2',
      '~highwater:*',
      '+info',
      '+eval',
      '+@read',
    );
    expect(await as(':hunter2%20%40%2F')).toBe('a');
    expect(await as('able:hunter2')).toBe('a');

    for (const [attempt, advice] of [
      [() => acquireAt(guarded.url), 'wants a password'],
      [() => as(':hunter2'), 'refused the user name or password'],
      [() => as('weak:hunter2'), 'denies this user'],
      [() => as(':hunter2', open), 'has no password'],
      [() => as(':hunter2', authless), 'has disabled a command'],
    ] as const) {
      const failure = await failureOf(attempt());
      expect(failure).toMatch(new RegExp(`^OperatorError: Redis at \\S+ ${advice}`));
      expect(failure).not.toContain('hunter2');
    }
  });

  test('keeps clusters apart by prefix and by database', async () => {
    const redis = await redisForTest();
    expect(await acquireAt(redis.url, 'a')).toBe('a');
    expect(await acquireAt(redis.url, 'b')).toBe('a');
    expect(await acquireAt(redis.url, 'b', 'other')).toBe('b');
    expect(await acquireAt(`${redis.url}/1`, 'c')).toBe('c');
    await expect(acquireAt(`${redis.url}/99`)).rejects.toMatchObject(unfit('does not have the database'));

    await redis.command('SET', 'taken:history', 'by another program');
    await expect(acquireAt(redis.url, 'a', 'taken')).rejects.toMatchObject(
      unfit('Choose another --redis-prefix'),
    );
  });
});
