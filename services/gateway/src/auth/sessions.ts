import { describePermissions } from '@highwater/client';
import type { Credentials, Logger } from '@highwater/runtime';
import { type Clock, repeat, type Timer } from '@highwater/runtime/core';
import type { Brokers } from '../brokers/brokers.ts';
import type { Login } from '../brokers/clients.ts';
import { BROKER_TIMEOUT_MS } from '../limits.ts';
import { Problem } from '../problem.ts';
import { MAX_SESSIONS, SESSION_IDLE_MS } from './limits.ts';
import { LOGIN } from './needs.ts';
import { isRefusedLogin, Session } from './session.ts';

/** A user may have either credential, and the brokers do not say which. Neither sends them the password. */
const MECHANISMS = ['SCRAM-SHA-512', 'SCRAM-SHA-256'] as const;
const SWEEP_INTERVAL_MS = 10_000;

export interface SessionOptions {
  /** Bounds the users that have a Kafka client at one time. */
  readonly maxSessions?: number | undefined;
}

/** The users who are logged in, each with one Kafka client. It is no plain cache: a session in use is never evicted. */
export class Sessions {
  readonly #connect: (login: Login) => Brokers;
  readonly #maxSessions: number;
  readonly #clock: Clock;
  readonly #logger: Logger;
  readonly #byUser = new Map<string, Session>();
  /** The brokers refuse these now. Each is closed once its requests have been answered. */
  readonly #refused = new Set<Session>();
  readonly #loggingIn = new Set<Brokers>();
  #sweeper: Timer | undefined;
  #isClosed = false;

  constructor(connect: (login: Login) => Brokers, options: SessionOptions, clock: Clock, logger: Logger) {
    this.#connect = connect;
    this.#maxSessions = options.maxSessions ?? MAX_SESSIONS;
    this.#clock = clock;
    this.#logger = logger;
  }

  get size(): number {
    return this.#byUser.size + this.#refused.size;
  }

  of(user: string): Session | undefined {
    return this.#byUser.get(user);
  }

  /** Resolves with nothing if the brokers refuse. Call it only for a user who has no session, one call at a time. */
  async open({ user, password }: Credentials, digest: Buffer): Promise<Session | undefined> {
    for (const mechanism of MECHANISMS) {
      if (this.#isClosed) throw new Problem('shutting_down', 'The gateway is shutting down. Try again.');
      const brokers = this.#connect({ mechanism, username: user, password });
      this.#loggingIn.add(brokers);
      try {
        await describePermissions(brokers.cluster, [LOGIN], BROKER_TIMEOUT_MS);
        this.#evictIfFull();
        return this.#add(user, digest, brokers);
      } catch (error) {
        await brokers.close();
        if (!isRefusedLogin(error)) throw error;
      } finally {
        this.#loggingIn.delete(brokers);
      }
    }
    return undefined;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#sweeper?.cancel();
    const clients = [...this.#loggingIn, ...this.#all().map(({ brokers }) => brokers)];
    this.#byUser.clear();
    this.#refused.clear();
    await Promise.all(clients.map((brokers) => brokers.close()));
  }

  #all(): Session[] {
    return [...this.#refused, ...this.#byUser.values()];
  }

  #add(user: string, digest: Buffer, brokers: Brokers): Session {
    const session: Session = new Session(user, digest, brokers, this.#clock, () => {
      if (this.#byUser.get(user) !== session) return;
      this.#byUser.delete(user);
      this.#refused.add(session);
    });
    this.#byUser.set(user, session);
    if (!this.#isClosed) this.#sweeper ??= repeat(this.#clock, SWEEP_INTERVAL_MS, () => this.#sweep());
    return session;
  }

  #evictIfFull(): void {
    if (this.size >= this.#maxSessions) this.#sweep();
    if (this.size < this.#maxSessions) return;
    const [idlest] = this.#all().sort((a, b) => (b.idleMs ?? -1) - (a.idleMs ?? -1));
    if (idlest?.idleMs === undefined) {
      throw new Problem(
        'gateway_busy',
        `${this.#maxSessions} users have requests in progress on this gateway. Try again shortly, or use another.`,
      );
    }
    this.#drop(idlest);
  }

  #sweep(): void {
    for (const session of this.#all()) {
      if ((session.idleMs ?? -1) >= (this.#refused.has(session) ? 0 : SESSION_IDLE_MS)) this.#drop(session);
    }
  }

  #drop(session: Session): void {
    if (!this.#refused.delete(session)) this.#byUser.delete(session.user);
    session.brokers.close().catch((err: unknown) => this.#logger.error({ err }, 'A client failed to close'));
  }
}
