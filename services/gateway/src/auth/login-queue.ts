import { type Clock, KeyedMutex, sleep } from '@highwater/runtime/core';
import { BROKER_TIMEOUT_MS } from '../limits.ts';
import { Problem } from '../problem.ts';
import {
  GUESS_SPACING_MS,
  LOGINS_AT_ONCE,
  MAX_ALL_WAITING_GUESSES,
  MAX_LOGINS_IN_PROGRESS,
  MAX_WAITING_GUESSES,
} from './limits.ts';

interface LoginSource {
  readonly user: string;
  readonly address: string;
}

interface Waiter extends LoginSource {
  readonly start: () => void;
  readonly refuse: () => void;
}

/**
 * Runs a few logins at a time, and one for each user name. That bounds the hashing in the thread pool, and how
 * fast the gateway can fail in the eyes of the brokers, who would then slow down the logins of all its users.
 * The address with the fewest waiting goes first, and when too many wait, one of the address with the most is refused.
 */
export class LoginQueue {
  readonly #running = new Set<string>();
  readonly #waiting = new Set<Waiter>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async run<Result>({ user, address }: LoginSource, login: () => Promise<Result>): Promise<Result> {
    await new Promise<void>((resolve, reject) => {
      const leave = (): void => {
        timer.cancel();
        this.#waiting.delete(waiter);
      };
      const start = (): void => {
        leave();
        this.#running.add(user);
        resolve();
      };
      const refuse = (): void => {
        leave();
        reject(new Problem('gateway_busy', 'Too many logins are in progress. Try again shortly.'));
      };
      const timer = this.#clock.schedule(BROKER_TIMEOUT_MS, refuse);
      const waiter = { user, address, start, refuse };
      this.#waiting.add(waiter);
      if (this.#running.size + this.#waiting.size > MAX_LOGINS_IN_PROGRESS) this.#inOrder().at(-1)?.refuse();
      this.#startNext();
    });
    try {
      return await login();
    } finally {
      this.#running.delete(user);
      this.#startNext();
    }
  }

  #startNext(): void {
    for (const waiter of this.#inOrder()) {
      if (this.#running.size >= LOGINS_AT_ONCE) return;
      if (!this.#running.has(waiter.user)) waiter.start();
    }
  }

  #inOrder(): Waiter[] {
    const counts = new Map<string, number>();
    for (const { address } of this.#waiting) counts.set(address, (counts.get(address) ?? 0) + 1);
    return [...this.#waiting].sort((a, b) => (counts.get(a.address) ?? 0) - (counts.get(b.address) ?? 0));
  }
}

/**
 * A throttled client may share its address with a user who is logged in, and only the password tells them apart.
 * Refusing both would lock the user out, and answering both at once would let the stranger guess at full speed.
 * So their passwords are checked one at a time, and each wrong one delays the next.
 */
export class GuessQueues {
  readonly #clock: Clock;
  readonly #queues = new KeyedMutex<string>();
  #waitingCount = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves with what `check` finds once the earlier guesses under `key` are done, or with nothing if too many wait. */
  async run<Found>(key: string, check: () => Found | undefined): Promise<Found | undefined> {
    const isFull =
      this.#queues.taskCount(key) >= MAX_WAITING_GUESSES || this.#waitingCount >= MAX_ALL_WAITING_GUESSES;
    if (isFull) return undefined;
    this.#waitingCount++;
    const guess = async (): Promise<Found | undefined> =>
      check() ?? sleep(this.#clock, GUESS_SPACING_MS).then(() => undefined);
    return this.#queues.run(key, guess).finally(() => this.#waitingCount--);
  }
}
