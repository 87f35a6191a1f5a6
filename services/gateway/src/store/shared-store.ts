import { randomBytes } from 'node:crypto';
import { type Clock, KeyedMutex } from '@highwater/runtime/core';
import { Problem } from '../problem.ts';
import {
  type Announcer,
  type Backend,
  MAX_VALUE_BYTES,
  type Space,
  type Stored,
  StoreUnavailable,
} from './backend.ts';
import { STAMP_CHARS } from './redis-scripts.ts';

/** For an update to get the key's mutex in this gateway, and then to win against the other gateways. */
const UPDATE_TIMEOUT_MS = 5_000;

export interface Write {
  /** Undefined deletes the key. */
  readonly text: string | undefined;
  /** Every key expires. */
  readonly ttlMs: number;
  /** Whether those who watch the key should hear of this. */
  readonly announce?: boolean;
}

export interface Decision<Result> {
  /** Without it, nothing is written. */
  readonly write?: Write | undefined;
  readonly result: Result;
}

/** What the stores of all users have in common. */
interface Parts {
  readonly backend: Backend;
  readonly clock: Clock;
  readonly watchers: Map<string, Set<() => void>>;
  readonly updates: KeyedMutex<string>;
  /** The latest failure of an update to reach the store. */
  outage?: StoreUnavailable;
}

/**
 * The state that outlives a request: text under keys, changed only by compare-and-swap.
 *
 * Calls reject with a `Problem` if the store is unavailable, and a write may then have happened or not.
 * The store may also lose anything at any time, so nothing that keeps a record safe may depend on it.
 */
export class SharedStore {
  readonly #parts: Parts;
  readonly #user: string | null;

  static open(clock: Clock, openBackend: (announce: Announcer) => Backend): SharedStore {
    const watchers: Parts['watchers'] = new Map();
    const backend = openBackend((name) => {
      for (const watcher of [...(watchers.get(name) ?? [])]) watcher();
    });
    return new SharedStore({ backend, clock, watchers, updates: new KeyedMutex() }, null);
  }

  private constructor(parts: Parts, user: string | null) {
    this.#parts = parts;
    this.#user = user;
  }

  /** The same keys, with writes that count against `user`'s share of the store. */
  of(user: string): SharedStore {
    return new SharedStore(this.#parts, user);
  }

  get(space: Space, key: string): Promise<Stored | undefined> {
    return this.#parts.backend.get(space, key);
  }

  count(space: Space): Promise<number> {
    return this.#parts.backend.count(space);
  }

  /** Writes only if the key still holds `expected`. Returns what it then holds, or false if it had changed. */
  async swap(
    space: Space,
    key: string,
    expected: Stored | undefined,
    write: Write,
  ): Promise<Stored | undefined | false> {
    const { text, ttlMs, announce = false } = write;
    if (text !== undefined && Buffer.byteLength(text) > MAX_VALUE_BYTES) {
      throw new Problem(
        'shared_state_full',
        `One entry among the ${space} would take over ${MAX_VALUE_BYTES} bytes. Use fewer partitions at once.`,
      );
    }
    const stored = text === undefined ? undefined : { text, stamp: newStamp() };
    const next = stored && { ...stored, ttlMs: Math.max(1, Math.ceil(ttlMs)) };
    const swap = { space, key, expectedStamp: expected?.stamp, next, announce, user: this.#user };
    const outcome = await this.#parts.backend.swap(swap);
    if (outcome === 'swapped' || outcome === 'changed') return outcome === 'swapped' && stored;
    const room = outcome === 'full' ? 'The room' : "This user's share of the room";
    throw new Problem(
      'shared_state_full',
      `${room} for ${space} entries is used up. Try again once some have expired, or raise --shared-state-mib.`,
    );
  }

  /** Reads, decides and swaps until no one else came between. `decide` may run several times, and may throw. */
  update<Result>(
    space: Space,
    key: string,
    decide: (text: string | undefined) => Decision<Result>,
  ): Promise<Result> {
    const { clock, updates, outage: earlierOutage } = this.#parts;
    const deadlineMs = clock.monotonicMs() + UPDATE_TIMEOUT_MS;
    // The mutex leaves only the gateways to compete for a key, however many requests each has.
    return updates.run(`${space}:${key}`, async () => {
      // Otherwise each update in the queue would wait for its own failure.
      const { outage } = this.#parts;
      if (outage !== undefined && outage !== earlierOutage) throw outage;
      try {
        while (clock.monotonicMs() < deadlineMs) {
          const current = await this.get(space, key);
          const { write, result } = decide(current?.text);
          if (write === undefined || (await this.swap(space, key, current, write)) !== false) return result;
        }
      } catch (error) {
        if (error instanceof StoreUnavailable) this.#parts.outage = error;
        throw error;
      }
      throw new Problem('gateway_busy', 'Too many requests are changing the same state. Try again shortly.');
    });
  }

  /**
   * Calls `watcher` after announced writes, by any gateway, until the function that it resolves to is called.
   * An announcement can be missed, so whoever waits for one must also look again at intervals.
   */
  async watch(space: Space, key: string, watcher: () => void): Promise<() => void> {
    await this.#parts.backend.listen();
    const name = `${space}:${key}`;
    const watchers = this.#parts.watchers.get(name) ?? new Set();
    this.#parts.watchers.set(name, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#parts.watchers.delete(name);
    };
  }

  close(): void {
    this.#parts.backend.close();
  }
}

function newStamp(): string {
  return randomBytes((STAMP_CHARS / 4) * 3).toString('base64url');
}
