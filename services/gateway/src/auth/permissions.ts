import { permits, type Resource } from '@highwater/client';
import { type Clock, Mutex } from '@highwater/runtime/core';
import type { LRUCache } from 'lru-cache';
import { expiringCache } from '../cache.ts';
import { ANSWER_MAX_AGE_MS, RENEWAL_AGE_MS } from './limits.ts';
import { LOGIN, type Need } from './needs.ts';

/** Longer than any topic or group that the gateway works with, so the brokers are not asked. */
const MAX_NAME_CHARS = 512;
const MAX_ANSWERS = 5_000;

/** Resolves with Kafka's bit field of permitted operations for each resource. */
export type AskPermissions = (resources: readonly Resource[]) => Promise<readonly number[]>;

interface Answer {
  readonly operations: number;
  readonly askedAtMs: number;
}

/** The resources that the next question will be about. */
interface Round {
  readonly resources: Map<string, Resource>;
  readonly answers: Promise<ReadonlyMap<string, Answer>>;
}

/** What one user may do, as the brokers said within the last second. Only a fresh answer may refuse. */
export class Permissions {
  readonly #ask: AskPermissions;
  readonly #clock: Clock;
  readonly #answers: LRUCache<string, Answer>;
  readonly #asking = new Mutex();
  #nextRound: Round | undefined;

  constructor(ask: AskPermissions, clock: Clock) {
    this.#ask = ask;
    this.#clock = clock;
    this.#answers = expiringCache(clock, MAX_ANSWERS, ANSWER_MAX_AGE_MS);
  }

  /** False means only that the brokers must be asked. */
  isKnownToAllow(need: Need): boolean {
    const answer = this.#answers.get(keyOf(need));
    if (answer === undefined || !allows(answer, need)) return false;
    const ageMs = this.#clock.monotonicMs() - answer.askedAtMs;
    if (ageMs >= ANSWER_MAX_AGE_MS) return false;
    if (ageMs >= RENEWAL_AGE_MS) this.#join([need]);
    return true;
  }

  async findDenied(needs: readonly Need[]): Promise<Need[]> {
    const doubtful = needs.filter((need) => !this.isKnownToAllow(need));
    return doubtful.length === 0 ? [] : this.findDeniedNow(doubtful);
  }

  /** Always asks, so it also shows that the login still holds. */
  async findDeniedNow(needs: readonly Need[]): Promise<Need[]> {
    const answers = await this.#join(needs).answers;
    return needs.filter((need) => !allows(answers.get(keyOf(need)), need));
  }

  /** Rounds run one at a time, and each is sent after all its callers joined. */
  #join(needs: readonly Need[]): Round {
    if (this.#nextRound === undefined) {
      const resources = new Map<string, Resource>([[keyOf(LOGIN), LOGIN]]);
      // Waiting for a microtask lets the checks that begin together share the round.
      const answers = Promise.resolve().then(() => this.#asking.run(() => this.#run(resources)));
      this.#nextRound = { resources, answers };
      // Whoever waits for the round hears of its failure. A renewal that fails leaves an answer to grow old.
      answers.catch(() => undefined);
    }
    for (const need of needs) {
      if (need.name.length <= MAX_NAME_CHARS) this.#nextRound.resources.set(keyOf(need), need);
    }
    return this.#nextRound;
  }

  async #run(resources: ReadonlyMap<string, Resource>): Promise<ReadonlyMap<string, Answer>> {
    this.#nextRound = undefined;
    const askedAtMs = this.#clock.monotonicMs();
    const told = await this.#ask([...resources.values()]);
    const answers = new Map(
      [...resources.keys()].map((key, index) => [key, { operations: told[index] ?? 0, askedAtMs }]),
    );
    this.#answers.purgeStale();
    for (const [key, answer] of answers) this.#answers.set(key, answer);
    return answers;
  }
}

function keyOf({ type, name }: Resource): string {
  return `${type} ${name}`;
}

function allows(answer: Answer | undefined, { operation }: Need): boolean {
  return answer !== undefined && (operation === undefined || permits(answer.operations, operation));
}
