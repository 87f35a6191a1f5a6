import { type Logger, parseRedisUrl, type TlsFiles } from '@highwater/runtime';
import type { Clock } from '@highwater/runtime/core';
import { MIB } from '../limits.ts';
import { MemoryBackend } from './memory-backend.ts';
import { RedisBackend } from './redis-backend.ts';
import { SharedStore } from './shared-store.ts';

const DEFAULT_CAPACITY_MIB = 512;

export interface StoreOptions {
  /** Without it, the state is in this gateway's memory. */
  readonly redisUrl?: string | undefined;
  /** Whom to trust at a `rediss://` URL, and the gateway's own certificate if it has one. */
  readonly tls?: TlsFiles | undefined;
  readonly redisPrefix?: string | undefined;
  /** Bounds all of the state, of all gateways together. */
  readonly sharedStateMib?: number | undefined;
}

export function openSharedStore(options: StoreOptions, clock: Clock, logger: Logger): SharedStore {
  const { redisUrl, redisPrefix: keyPrefix = 'highwater', sharedStateMib = DEFAULT_CAPACITY_MIB } = options;
  const capacityBytes = sharedStateMib * MIB;
  return SharedStore.open(clock, (announce) =>
    redisUrl === undefined
      ? new MemoryBackend(capacityBytes, announce, clock)
      : new RedisBackend({
          target: parseRedisUrl(redisUrl, options.tls),
          keyPrefix,
          capacityBytes,
          announce,
          logger,
        }),
  );
}
