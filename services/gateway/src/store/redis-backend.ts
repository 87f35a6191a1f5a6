import type { Logger, RedisTarget } from '@highwater/runtime';
import type { RedisConnection } from '@highwater/runtime/redis';
import { Problem } from '../problem.ts';
import {
  type Announcer,
  type Backend,
  ceilingOf,
  costOf,
  type Space,
  type Stored,
  StoreUnavailable,
  type Swap,
  type SwapOutcome,
} from './backend.ts';
import { COUNT, STAMP_CHARS, SWAP } from './redis-scripts.ts';

/** Part of every key's name. A release that stores another format names another version. */
const FORMAT = 'v1';
/** Of a Redis with `maxmemory`, the rest is left for the controllers' metadata and Redis's own needs. */
const SHARE_OF_MAXMEMORY = 0.5;
/** Redis serves its clients one after another, so this also bounds how long a controller waits behind one gateway. */
const MAX_COMMANDS_IN_FLIGHT = 2_000;

export interface RedisBackendOptions {
  readonly target: RedisTarget;
  readonly keyPrefix: string;
  readonly capacityBytes: number;
  readonly announce: Announcer;
  readonly logger: Logger;
}

/** A connection that is opened by whoever needs it, and again after each failure. */
class LazyConnection {
  readonly #target: RedisTarget;
  readonly #prepare: (connection: RedisConnection) => Promise<void>;
  #connection: RedisConnection | undefined;
  #opening: Promise<RedisConnection> | undefined;
  #isClosed = false;

  constructor(target: RedisTarget, prepare: (connection: RedisConnection) => Promise<void>) {
    this.#target = target;
    this.#prepare = prepare;
  }

  async get(): Promise<RedisConnection> {
    if (this.#connection?.isOpen) return this.#connection;
    return (this.#opening ??= this.#open().finally(() => (this.#opening = undefined)));
  }

  close(): void {
    this.#isClosed = true;
    this.#connection?.close();
  }

  async #open(): Promise<RedisConnection> {
    const { RedisConnection } = await import('@highwater/runtime/redis');
    const connection = await RedisConnection.open(this.#target, Error);
    await this.#prepare(connection);
    if (this.#isClosed) connection.close();
    return (this.#connection = connection);
  }
}

/** For gateways that serve one cluster together. Nothing connects until a request needs it. */
export class RedisBackend implements Backend {
  readonly #prefix: string;
  readonly #logger: Logger;
  readonly #commands: LazyConnection;
  readonly #announcements: LazyConnection;
  #capacityBytes: number;
  #inFlight = 0;
  #isFailing = false;

  constructor({ target, keyPrefix, capacityBytes, announce, logger }: RedisBackendOptions) {
    this.#prefix = `${keyPrefix}:gateway:${FORMAT}`;
    this.#logger = logger;
    this.#capacityBytes = capacityBytes;
    this.#announcements = new LazyConnection(target, (connection) =>
      connection.subscribe(this.#prefix, announce),
    );
    this.#commands = new LazyConnection(target, async (connection) => {
      const maxBytes = Number(/^maxmemory:(\d+)/m.exec(String(await connection.call('INFO', 'memory')))?.[1]);
      this.#capacityBytes =
        maxBytes > 0 ? Math.min(capacityBytes, maxBytes * SHARE_OF_MAXMEMORY) : capacityBytes;
    });
  }

  async get(space: Space, key: string): Promise<Stored | undefined> {
    const value = await this.#run((redis) => redis.call('GET', `${this.#prefix}:${space}:${key}`));
    if (!(value instanceof Buffer)) return undefined;
    return { stamp: value.toString('latin1', 0, STAMP_CHARS), text: value.toString('utf8', STAMP_CHARS) };
  }

  async swap(swap: Swap): Promise<SwapOutcome> {
    const { space, key, expectedStamp = '', next } = swap;
    const prefix = this.#prefix;
    const keys = [`${prefix}:${space}:${key}`, `${prefix}:expiries:${space}`, `${prefix}:costs:${space}`];
    const write = next ? [next.stamp + next.text, next.ttlMs, costOf(swap, next.text)] : ['', 0, 0];
    const announcement = [prefix, swap.announce ? `${space}:${key}` : ''];
    const outcome = await this.#run((redis) => {
      const ceilingBytes = ceilingOf(swap, this.#capacityBytes);
      // The ledger's empty name is taken by the sum, so no key's name there may be empty.
      const args = [`:${key}`, expectedStamp, ...write, ceilingBytes, ...announcement, swap.user ?? ''];
      return redis.call('EVAL', SWAP, keys.length, ...keys, ...args);
    });
    return String(outcome) as SwapOutcome;
  }

  async count(space: Space): Promise<number> {
    return Number(
      await this.#run((redis) => redis.call('EVAL', COUNT, 1, `${this.#prefix}:expiries:${space}`)),
    );
  }

  async listen(): Promise<void> {
    // Whoever waits for an announcement also looks for itself now and then, and so learns of the failure.
    await this.#announcements.get().catch(() => undefined);
  }

  close(): void {
    this.#commands.close();
    this.#announcements.close();
  }

  async #run(command: (redis: RedisConnection) => Promise<unknown>): Promise<unknown> {
    if (this.#inFlight >= MAX_COMMANDS_IN_FLIGHT) {
      throw new Problem('gateway_busy', 'Too many requests are waiting for Redis. Try again shortly.');
    }
    this.#inFlight++;
    try {
      const reply = await command(await this.#commands.get());
      if (this.#isFailing) this.#logger.info('Redis is available again');
      this.#isFailing = false;
      return reply;
    } catch (error) {
      const { message: problem } = error as Error;
      if (!this.#isFailing) this.#logger.warn({ problem }, 'requests that need Redis are refused');
      this.#isFailing = true;
      throw new StoreUnavailable(problem);
    } finally {
      this.#inFlight--;
    }
  }
}
