import type { Clock } from '@highwater/runtime/core';
import { LRUCache } from 'lru-cache';

/** An `LRUCache` whose entries expire by `clock`. Bounding it by `max` would allocate every slot at once, for each user. */
export function expiringCache<Value extends object>(
  clock: Clock,
  maxEntries: number,
  ttlMs: number,
): LRUCache<string, Value> {
  const perf = { now: () => clock.monotonicMs() };
  return new LRUCache({ maxSize: maxEntries, sizeCalculation: () => 1, ttl: ttlMs, ttlResolution: 0, perf });
}
