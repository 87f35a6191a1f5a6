import { type Clock, KeyedMutex, sleep } from '@highwater/runtime/core';
import { GUESS_SPACING_MS, MAX_ALL_WAITING_GUESSES, MAX_WAITING_GUESSES } from './limits.ts';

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
