import { randomBytes } from 'node:crypto';
import { Problem } from '../problem.ts';
import { type Announcer, type Backend, MAX_VALUE_BYTES, type Space, type Stored } from './backend.ts';
import { STAMP_CHARS } from './redis-scripts.ts';

/** For an update to get its turn in this gateway and then to win against the other gateways. */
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

type Watchers = Map<string, Set<() => void>>;
type Queues = Map<string, Promise<unknown>>;

/**
 * The state that outlives a request: text under keys, changed only by compare-and-swap.
 *
 * Calls reject with a `Problem` if the store is unavailable, and a write may then have happened or not.
 * The store may also lose anything at any time, so nothing that keeps a record safe may depend on it.
 */
export class SharedStore {
  readonly #backend: Backend;
  readonly #watchers: Watchers;
  /** The last update in line for each key. */
  readonly #queues: Queues;
  readonly #user: string | null;

  static open(openBackend: (announce: Announcer) => Backend): SharedStore {
    const watchers: Watchers = new Map();
    const backend = openBackend((name) => {
      for (const watcher of [...(watchers.get(name) ?? [])]) watcher();
    });
    return new SharedStore(backend, watchers, new Map(), null);
  }

  private constructor(backend: Backend, watchers: Watchers, queues: Queues, user: string | null) {
    this.#backend = backend;
    this.#watchers = watchers;
    this.#queues = queues;
    this.#user = user;
  }

  /** The same keys, with writes that count against `user`'s share of the room. */
  of(user: string): SharedStore {
    return new SharedStore(this.#backend, this.#watchers, this.#queues, user);
  }

  get(space: Space, key: string): Promise<Stored | undefined> {
    return this.#backend.get(space, key);
  }

  count(space: Space): Promise<number> {
    return this.#backend.count(space);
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
    const outcome = await this.#backend.swap(swap);
    if (outcome === 'swapped' || outcome === 'changed') return outcome === 'swapped' && stored;
    const room = outcome === 'full' ? 'The room' : "This user's share of the room";
    throw new Problem(
      'shared_state_full',
      `${room} for ${space} entries is used up. Try again once some have expired, or raise --shared-state-mib.`,
    );
  }

  /** Reads, decides and swaps until no one else came between. `decide` may run several times, and may throw. */
  async update<Result>(
    space: Space,
    key: string,
    decide: (text: string | undefined) => Decision<Result>,
  ): Promise<Result> {
    const deadlineMs = performance.now() + UPDATE_TIMEOUT_MS;
    const attempts = async (): Promise<Result> => {
      while (performance.now() < deadlineMs) {
        const current = await this.get(space, key);
        const { write, result } = decide(current?.text);
        if (write === undefined || (await this.swap(space, key, current, write)) !== false) return result;
      }
      throw new Problem('gateway_busy', 'Too many requests are changing the same state. Try again shortly.');
    };
    // Taking turns here leaves only the gateways to compete, however many requests each has.
    const name = `${space}:${key}`;
    const earlier = this.#queues.get(name) ?? Promise.resolve();
    const turn = earlier.then(attempts, (error: unknown) => {
      if (error instanceof Problem && error.code === 'shared_state_unavailable') throw error;
      return attempts();
    });
    this.#queues.set(name, turn);
    try {
      return await turn;
    } finally {
      if (this.#queues.get(name) === turn) this.#queues.delete(name);
    }
  }

  /**
   * Calls `watcher` after announced writes, by any gateway, until the function that it resolves to is called.
   * An announcement can be missed, so whoever waits for one must also look again at intervals.
   */
  async watch(space: Space, key: string, watcher: () => void): Promise<() => void> {
    await this.#backend.listen();
    const name = `${space}:${key}`;
    const watchers = this.#watchers.get(name) ?? new Set();
    this.#watchers.set(name, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(name);
    };
  }

  close(): void {
    this.#backend.close();
  }
}

function newStamp(): string {
  return randomBytes((STAMP_CHARS / 4) * 3).toString('base64url');
}
