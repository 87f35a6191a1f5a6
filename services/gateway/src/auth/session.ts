import { timingSafeEqual } from 'node:crypto';
import { describePermissions, KafkaError } from '@highwater/client';
import type { Clock, Timer } from '@highwater/runtime/core';
import { LRUCache } from 'lru-cache';
import type { Brokers } from '../brokers/brokers.ts';
import { BROKER_TIMEOUT_MS } from '../limits.ts';
import { loginRefused, type Problem } from '../problem.ts';
import { MAX_ADDRESSES_PER_SESSION, RENEWAL_AGE_MS } from './limits.ts';
import { denial, type Need, needKey } from './needs.ts';
import { Permissions } from './permissions.ts';

/** A request may wait for one question that is under way, and then for its own. */
const QUESTION_TIMEOUT_MS = BROKER_TIMEOUT_MS / 2;

/** A request that stays open, such as a stream. */
export interface OpenRequest {
  /** By `needKey`. */
  readonly needs: ReadonlyMap<string, Need>;
  revoke(reason: Problem): void;
}

export function isRefusedLogin(error: unknown): boolean {
  return error instanceof KafkaError && error.code === 'SASL_AUTHENTICATION_FAILED';
}

/**
 * One user's Kafka client, logged in with one password. Brokers close the connections of a user whose credential
 * changes, so every answer that they give it shows that the password is still right.
 */
export class Session {
  readonly user: string;
  readonly brokers: Brokers;
  readonly permissions: Permissions;
  readonly #digest: Buffer;
  readonly #clock: Clock;
  readonly #onRefused: () => void;
  /** Where the right password has come from. */
  readonly #addresses = new LRUCache<string, true>({ max: MAX_ADDRESSES_PER_SESSION });
  readonly #waits = new Set<OpenRequest>();
  #review: Timer | undefined;
  #requestCount = 0;
  #usedAtMs: number;
  #isRefused = false;

  constructor(user: string, digest: Buffer, brokers: Brokers, clock: Clock, onRefused: () => void) {
    this.user = user;
    this.brokers = brokers;
    this.#digest = digest;
    this.#clock = clock;
    this.#usedAtMs = clock.monotonicMs();
    this.#onRefused = onRefused;
    this.permissions = new Permissions(
      (resources) =>
        this.#isRefused
          ? Promise.reject(loginRefused())
          : describePermissions(brokers.cluster, resources, QUESTION_TIMEOUT_MS).catch(this.#noteFailure),
      clock,
    );
  }

  /** Undefined while it has a request in progress. */
  get idleMs(): number | undefined {
    return this.#requestCount > 0 ? undefined : this.#clock.monotonicMs() - this.#usedAtMs;
  }

  hasPassword(digest: Buffer): boolean {
    return timingSafeEqual(digest, this.#digest);
  }

  knowsAddress(address: string): boolean {
    return this.#addresses.has(address);
  }

  noteAddress(address: string): void {
    this.#addresses.set(address, true);
  }

  beginRequest(): void {
    this.#requestCount++;
  }

  endRequest(): void {
    this.#requestCount--;
    this.#usedAtMs = this.#clock.monotonicMs();
  }

  /** Revokes `wait` if the login or one of its needs is taken away, even while nothing else happens. */
  watch(wait: OpenRequest): void {
    this.#waits.add(wait);
    this.#reviewSoon();
  }

  unwatch(wait: OpenRequest): void {
    this.#waits.delete(wait);
  }

  #reviewSoon(): void {
    if (this.#review !== undefined || this.#waits.size === 0) return;
    const reviewed = (): void => {
      this.#review = undefined;
      this.#reviewSoon();
    };
    // While no broker answers the waits go on, since no broker gives them a record either.
    this.#review = this.#clock.schedule(
      RENEWAL_AGE_MS,
      () => void this.#reviewWaits().then(reviewed, reviewed),
    );
  }

  async #reviewWaits(): Promise<void> {
    const waits = [...this.#waits];
    if (waits.length === 0) return;
    const needs = new Map(waits.flatMap((wait) => [...wait.needs]));
    const denied = new Set((await this.permissions.findDeniedNow([...needs.values()])).map(needKey));
    if (denied.size === 0) return;
    for (const wait of waits) {
      const [, lost] = [...wait.needs].find(([key]) => denied.has(key)) ?? [];
      if (lost !== undefined && this.#waits.delete(wait)) wait.revoke(denial(lost));
    }
  }

  readonly #noteFailure = (error: unknown): never => {
    if (!isRefusedLogin(error)) throw error;
    this.#isRefused = true;
    this.#onRefused();
    for (const wait of this.#waits) wait.revoke(loginRefused());
    this.#waits.clear();
    throw loginRefused();
  };
}
