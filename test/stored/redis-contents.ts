/** A Redis's keys as JSON, which any version of Redis can be filled from. */
import { isUtf8 } from 'node:buffer';
import { Redis } from 'ioredis';
import type { RedisServer } from '../support/redis.ts';

type Value = string | { readonly base64: string };

export type RedisKey = { readonly key: string; readonly ttlMs: number | null } & (
  | { readonly type: 'string'; readonly value: Value }
  | { readonly type: 'hash'; readonly value: Record<string, Value> }
  /** Each member with its score. */
  | { readonly type: 'zset'; readonly value: Record<string, string> }
);

const toValue = (bytes: Buffer): Value =>
  isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
const fromValue = (value: Value): string | Buffer =>
  typeof value === 'string' ? value : Buffer.from(value.base64, 'base64');

async function readKey(redis: Redis, key: string): Promise<RedisKey> {
  const [type, remainingMs] = await Promise.all([redis.type(key), redis.pttl(key)]);
  const ttlMs = remainingMs < 0 ? null : remainingMs;
  if (type === 'string') return { key, type, ttlMs, value: toValue((await redis.getBuffer(key))!) };
  if (type === 'hash') {
    const fields = Object.entries(await redis.hgetallBuffer(key));
    return { key, type, ttlMs, value: Object.fromEntries(fields.map(([name, v]) => [name, toValue(v)])) };
  }
  if (type !== 'zset') throw new Error(`${key} is a ${type}, which cannot be saved yet`);
  const value: Record<string, string> = {};
  for (const member of await redis.zrange(key, '0', '-1'))
    value[member] = String(await redis.zscore(key, member));
  return { key, type, ttlMs, value };
}

export async function saveRedis({ host, port }: RedisServer): Promise<RedisKey[]> {
  const redis = new Redis({ host, port, protocol: 2 });
  try {
    return await Promise.all((await redis.keys('*')).sort().map((key) => readKey(redis, key)));
  } finally {
    redis.disconnect();
  }
}

/** Each key gets the time that it had left when it was saved. */
export async function loadRedis(server: RedisServer, keys: readonly RedisKey[]): Promise<void> {
  for (const { key, type, ttlMs, value } of keys) {
    if (type === 'string') await server.command('SET', key, fromValue(value));
    else if (type === 'hash')
      await server.command(
        'HSET',
        key,
        ...Object.entries(value).flatMap(([name, v]) => [name, fromValue(v)]),
      );
    else
      await server.command('ZADD', key, ...Object.entries(value).flatMap(([name, score]) => [score, name]));
    if (ttlMs !== null) await server.command('PEXPIRE', key, ttlMs);
  }
}
