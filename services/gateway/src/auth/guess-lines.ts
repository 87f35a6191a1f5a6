import { setTimeout as sleep } from 'node:timers/promises';
import { GUESS_SPACING_MS, MAX_ALL_WAITING_GUESSES, MAX_WAITING_GUESSES } from './limits.ts';

interface Line {
  last: Promise<unknown>;
  length: number;
}

/**
 * A throttled client may share its address with a user who is logged in, and only the password tells them apart.
 * Refusing both would lock the user out, and answering both at once would let the stranger guess at full speed.
 * So they stand in line, and each wrong password holds the line up for a moment.
 */
export class GuessLines {
  readonly #lines = new Map<string, Line>();
  #waitingCount = 0;

  /** Resolves with what `look` finds when its turn comes, or with nothing if there is no room to wait. */
  async inTurn<Found>(key: string, look: () => Found | undefined): Promise<Found | undefined> {
    const line = this.#lines.get(key) ?? { last: Promise.resolve(), length: 0 };
    if (line.length >= MAX_WAITING_GUESSES || this.#waitingCount >= MAX_ALL_WAITING_GUESSES) return undefined;
    const turn = line.last.then(async () => look() ?? sleep(GUESS_SPACING_MS, undefined));
    line.last = turn;
    line.length++;
    this.#waitingCount++;
    this.#lines.set(key, line);
    try {
      return await turn;
    } finally {
      this.#waitingCount--;
      if (--line.length === 0) this.#lines.delete(key);
    }
  }
}
