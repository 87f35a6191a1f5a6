import { type Clock, sleep } from '@highwater/runtime/core';

const ROUND_SIZE = 1_000;

/**
 * Like `Promise.all` of a map. A waiting decision takes kilobytes, so a request may not start all of its own at
 * once, and other connections get a turn between rounds.
 */
export async function mapInRounds<Item, Result>(
  clock: Clock,
  items: readonly Item[],
  decide: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let first = 0; first < items.length; first += ROUND_SIZE) {
    if (first > 0) await sleep(clock, 0);
    results.push(...(await Promise.all(items.slice(first, first + ROUND_SIZE).map((item) => decide(item)))));
  }
  return results;
}
