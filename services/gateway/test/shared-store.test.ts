import { createLogger } from '@highwater/runtime';
import { systemClock } from '@highwater/runtime/core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { describeWith, eventually, startRedis, uniqueName } from '../../../test/support/index.ts';
import { openSharedStore } from '../src/store/open-store.ts';

const HOUR = { ttlMs: 3_600_000 };

function open(options) {
  const store = openSharedStore(
    { sharedStateMib: 1, ...options },
    systemClock,
    createLogger({ level: 'silent' }),
  );
  onTestFinished(() => store.close());
  return store;
}

/** Writes 10 kB values until one is refused, and returns how many were taken. */
async function fill(store, space, ttlMs = HOUR.ttlMs, prefix = 'fill') {
  for (let count = 0; count < 1000; count++) {
    const refusal = await store
      .swap(space, `${prefix}-${count}`, undefined, { text: 'x'.repeat(10_000), ttlMs })
      .then(
        () => undefined,
        (error) => error,
      );
    if (refusal === undefined) continue;
    expect(refusal).toMatchObject({ status: 429, code: 'shared_state_full' });
    return count;
  }
  throw new Error('The space has no bound');
}

/** `openPair` gives the store as two gateways see it. */
function contract(openPair) {
  test('a swap needs the stamp of the latest write, even if the text is the same again', async () => {
    const [a, b] = openPair();
    const first = await a.swap('groups', 'k', undefined, { text: 'é 😀\0', ...HOUR });
    expect(await b.get('groups', 'k')).toEqual({ text: 'é 😀\0', stamp: first.stamp });
    expect(await b.swap('groups', 'k', undefined, { text: 'other', ...HOUR })).toBe(false);
    const second = await b.swap('groups', 'k', first, { text: first.text, ...HOUR });
    expect(await a.swap('groups', 'k', first, { text: 'late', ...HOUR })).toBe(false);
    expect(await a.get('consumers', 'k')).toBeUndefined();
    expect(await a.swap('groups', 'k', second, { text: undefined, ...HOUR })).toBeUndefined();
    expect(await b.get('groups', 'k')).toBeUndefined();
    expect(await b.swap('groups', 'k', second, { text: 'late', ...HOUR })).toBe(false);
  });

  test('concurrent updates lose nothing, and one that throws stops no other', async () => {
    const pair = openPair();
    const increment = (index) => (text) => {
      if (index % 10 === 0) throw new Error('refused');
      const result = Number(text ?? 0) + 1;
      return { write: { text: String(result), ...HOUR }, result };
    };
    const outcomes = await Promise.allSettled(
      Array.from({ length: 50 }, (_, index) => pair[index % 2].update('groups', '', increment(index))),
    );
    expect(new Set(outcomes.flatMap(({ value }) => value ?? [])).size).toBe(45);
    expect((await pair[0].get('groups', '')).text).toBe('45');
  });

  test('a full space refuses new keys, serves those it has, and leaves the other spaces alone', async () => {
    const [a, b] = openPair();
    expect(await fill(a, 'groups')).toBe(9);
    expect(await b.count('groups')).toBe(9);
    const grown = await b.swap('groups', 'fill-0', await b.get('groups', 'fill-0'), {
      text: 'x'.repeat(15_000),
      ...HOUR,
    });
    expect(await fill(b, 'consumers')).toBe(9);
    await b.swap('groups', 'fill-0', grown, { text: undefined, ...HOUR });
    expect(await a.swap('groups', 'new', undefined, { text: 'x'.repeat(10_000), ...HOUR })).toBeTruthy();
  });

  test('a user gets half of the room that others left, and gets it back as keys go or change hands', async () => {
    const [a, b] = openPair();
    const fillAs = (store, user, prefix) => fill(store.of(user), 'idempotency', HOUR.ttlMs, prefix);
    const rewrite = async (store, key, text) =>
      store.swap('idempotency', key, await store.get('idempotency', key), { text, ...HOUR });
    expect([await fillAs(a, 'alice', 'a'), await fillAs(b, 'bob', 'b')]).toEqual([35, 17]);
    await rewrite(a.of('alice'), 'a-0', 'x'.repeat(20_000));
    await expect(rewrite(a.of('alice'), 'a-0', 'x'.repeat(100_000))).rejects.toThrow(/This user's share/);

    for (let index = 0; index < 35; index++)
      await rewrite(b.of('bob'), `a-${index}`, index < 30 ? undefined : '');
    for (let index = 0; index < 17; index++) await rewrite(a, `b-${index}`, undefined);
    expect(await fillAs(b, 'alice', 'again')).toBe(35);
  });

  test('a key expires, and gives its room back', async () => {
    const [a, b] = openPair();
    await a.swap('groups', 'stays', undefined, { text: '', ...HOUR });
    await a.swap('groups', 'goes', undefined, { text: 'x'.repeat(90_000), ttlMs: 50 });
    await eventually(async () => expect(await b.count('groups')).toBe(1));
    await eventually(async () => expect(await b.get('groups', 'goes')).toBeUndefined());
    expect(await fill(b, 'groups')).toBe(9);
  });

  test('a watcher hears of announced writes to its key only', async () => {
    const [a, b] = openPair();
    const [watcher, stopped, last] = [vi.fn(), vi.fn(), vi.fn()];
    await a.watch('groups', 'k', watcher);
    (await a.watch('groups', 'k', stopped))();
    await a.watch('groups', 'last', last);
    const quiet = await b.swap('groups', 'k', undefined, { text: '1', ...HOUR });
    await b.swap('groups', 'k', quiet, { text: '2', ...HOUR, announce: true });
    await b.swap('groups', 'last', undefined, { text: '', ...HOUR, announce: true });
    await eventually(() => expect(last).toHaveBeenCalled());
    expect([watcher.mock.calls.length, stopped.mock.calls.length]).toEqual([1, 0]);
  });
}

describe('shared state in memory', () => {
  contract(() => Array(2).fill(open({})));
});

describeWith(['redis'], 'shared state in Redis', () => {
  let redis;
  beforeAll(async () => (redis = await startRedis()) && undefined);
  afterAll(() => redis.kill());
  const openPair = (options = {}) => {
    const shared = { redisUrl: redis.url, redisPrefix: uniqueName('store'), ...options };
    return [open(shared), open(shared)];
  };
  contract(openPair);

  test('every key expires, the ledger too', async () => {
    const [store] = openPair({ redisPrefix: 'expiring' });
    await fill(store, 'groups');
    await store.swap('consumers', 'absent', undefined, { text: undefined, ...HOUR });
    const keys = await redis.command('KEYS', 'expiring:*');
    expect(keys).toHaveLength(11);
    for (const key of keys) expect(await redis.command('PTTL', key), key).toBeGreaterThan(0);
  });

  test("it leaves room in a Redis with maxmemory, whatever the gateway's own limit", async () => {
    await redis.command('FLUSHALL');
    await redis.command('CONFIG', 'SET', 'maxmemory', '8mb');
    onTestFinished(() => redis.command('CONFIG', 'SET', 'maxmemory', '0'));
    const [store] = openPair({ sharedStateMib: 512 });
    for (const space of ['idempotency', 'groups', 'consumers']) await fill(store, space);
    expect(await redis.command('SET', 'metadata', 'x'.repeat(500_000))).toBe('OK');
  });

  test('it answers 503 while Redis is down, and works again after', async () => {
    const [store] = openPair();
    const stored = await store.swap('groups', 'k', undefined, { text: 'kept', ...HOUR });
    await redis.kill();
    await expect(store.get('groups', 'k')).rejects.toMatchObject({
      status: 503,
      code: 'shared_state_unavailable',
    });
    await redis.start();
    expect(await store.get('groups', 'k')).toEqual(stored);
  });
});
