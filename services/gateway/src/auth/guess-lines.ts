import { setTimeout as sleep } from 'node:timers/promises';
import { GUESS_SPACING_MS, MAX_GUESS_LINES, MAX_WAITING_GUESSES } from './limits.ts';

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

  /** Resolves with what `look` finds when its turn comes, or with nothing if there is no room to wait. */
  async inTurn<Found>(key: string, look: () => Found | undefined): Promise<Found | undefined> {
    const line = this.#lines.get(key) ?? { last: Promise.resolve(), length: 0 };
    const isFull =
      line.length === 0 ? this.#lines.size >= MAX_GUESS_LINES : line.length >= MAX_WAITING_GUESSES;
    if (isFull) return undefined;
    const turn = line.last.then(async () => look() ?? sleep(GUESS_SPACING_MS, undefined));
    line.last = turn;
    line.length++;
    this.#lines.set(key, line);
    try {
      return await turn;
    } finally {
      if (--line.length === 0) this.#lines.delete(key);
    }
  }
}
