import type { Clock } from '@highwater/runtime/core';
import { LRUCache } from 'lru-cache';
import {
  type Announcer,
  type Backend,
  ceilingOf,
  costOf,
  type Space,
  type Stored,
  type Swap,
  type SwapOutcome,
} from './backend.ts';

/** A sweep visits every key, so it runs no more often than this, and less often unless the space is full. */
const FULL_SWEEP_INTERVAL_MS = 100;
const SWEEP_INTERVAL_MS = 60_000;

interface Entry extends Stored {
  readonly costBytes: number;
  readonly user: string | null;
}

/** The keys of one space. They expire and are never evicted: a swap that would overfill the space is refused. */
class Keyspace {
  readonly entries: LRUCache<string, Entry>;
  readonly bytesByUser = new Map<string, number>();
  readonly #clock: Clock;
  #sweptAtMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.entries = new LRUCache({
      maxSize: Number.MAX_SAFE_INTEGER,
      sizeCalculation: ({ costBytes }) => costBytes,
      ttlResolution: 0,
      perf: { now: () => clock.monotonicMs() },
      onInsert: ({ user, costBytes }) => this.#charge(user, costBytes),
      dispose: ({ user, costBytes }) => this.#charge(user, -costBytes),
    });
  }

  sweep(intervalMs: number): void {
    const nowMs = this.#clock.monotonicMs();
    if (nowMs - this.#sweptAtMs < intervalMs) return;
    this.#sweptAtMs = nowMs;
    this.entries.purgeStale();
  }

  #charge(user: string | null, costBytes: number): void {
    if (user === null) return;
    const heldBytes = (this.bytesByUser.get(user) ?? 0) + costBytes;
    if (heldBytes === 0) this.bytesByUser.delete(user);
    else this.bytesByUser.set(user, heldBytes);
  }
}

/** For a gateway that stands alone. What it holds ends with the process. */
export class MemoryBackend implements Backend {
  readonly #capacityBytes: number;
  readonly #announce: Announcer;
  readonly #spaces: Record<Space, Keyspace>;

  constructor(capacityBytes: number, announce: Announcer, clock: Clock) {
    const space = (): Keyspace => new Keyspace(clock);
    this.#spaces = { idempotency: space(), groups: space(), consumers: space(), instances: space() };
    this.#capacityBytes = capacityBytes;
    this.#announce = announce;
  }

  get(space: Space, key: string): Promise<Stored | undefined> {
    const entry = this.#spaces[space].entries.get(key);
    return Promise.resolve(entry && { text: entry.text, stamp: entry.stamp });
  }

  swap(swap: Swap): Promise<SwapOutcome> {
    const { space, key, expectedStamp, next, user } = swap;
    const keyspace = this.#spaces[space];
    const current = keyspace.entries.get(key);
    if (current?.stamp !== expectedStamp) return Promise.resolve('changed');

    const costBytes = next === undefined ? 0 : costOf(swap, next.text);
    const growthBytes = costBytes - (current?.costBytes ?? 0);
    const ceilingBytes = ceilingOf(swap, this.#capacityBytes);
    const findRefusal = (): SwapOutcome | undefined => {
      if (growthBytes <= 0) return undefined;
      const freeBytes = ceilingBytes - keyspace.entries.calculatedSize - growthBytes;
      if (freeBytes < 0) return 'full';
      if (user === null) return undefined;
      const ownBytes =
        (keyspace.bytesByUser.get(user) ?? 0) + (current?.user === user ? growthBytes : costBytes);
      return ownBytes > (current === undefined ? freeBytes : ceilingBytes / 2) ? 'over-share' : undefined;
    };
    keyspace.sweep(findRefusal() === undefined ? SWEEP_INTERVAL_MS : FULL_SWEEP_INTERVAL_MS);
    const refusal = findRefusal();
    if (refusal !== undefined) return Promise.resolve(refusal);

    if (next === undefined) keyspace.entries.delete(key);
    else
      keyspace.entries.set(key, { text: next.text, stamp: next.stamp, costBytes, user }, { ttl: next.ttlMs });
    if (swap.announce) this.#announce(`${space}:${key}`);
    return Promise.resolve('swapped');
  }

  count(space: Space): Promise<number> {
    this.#spaces[space].sweep(0);
    return Promise.resolve(this.#spaces[space].entries.size);
  }

  listen(): Promise<void> {
    return Promise.resolve();
  }

  close(): void {
    for (const { entries } of Object.values(this.#spaces)) entries.clear();
  }
}
