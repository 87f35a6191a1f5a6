import { MAX_COUNTED_PARTITIONS } from './limits.ts';

/** How often one partition's unacknowledged records were delivered: those below `end`, `count` times. By `end`. */
export type DeliveryCounts = readonly (readonly [end: number, count: number])[];

export interface StoredRetries {
  readonly counts: [key: string, counts: DeliveryCounts][];
  /** For each partition, how many repeated records were acknowledged since its last failure. */
  readonly streaks?: [key: string, recordCount: number][];
}

/** The records of one partition that are delivered together. */
export interface Span {
  readonly firstRecordOffset: number;
  readonly endOffset: number;
  /** Whether it is one record, and the worker gets no other with it. */
  readonly isAlone: boolean;
}

/**
 * A repeat holds one record for each this many of the streak. So 500 records take about 50 polls, and a bad one
 * among them fails together with others three times at most.
 */
const STREAK_PER_RECORD = 8;

/** The `deliveryCount` of a record that is being delivered, from the counts as they were before. */
export function deliveryCountOf(before: DeliveryCounts, offset: number, isAlone: boolean): number {
  const run = before.find(([end]) => offset < end);
  if (run === undefined) return 1;
  const [end, count] = run;
  return isAlone && end === offset + 1 ? count + 1 : 2;
}

/**
 * The records of a group that were delivered and not acknowledged, by partition.
 *
 * When a batch fails, nobody can tell which record was at fault, or whether there were just too many. So its records
 * come again one at a time, and then in batches that grow slowly. Only a failure of a record on its own raises its
 * count above 2, so a worker that gives up at 3 or more never gives up on a neighbour of the bad record.
 */
export class Retries {
  readonly #counts: Map<string, DeliveryCounts>;
  readonly #streaks: Map<string, number>;

  constructor({ counts, streaks }: StoredRetries) {
    this.#counts = new Map(counts);
    this.#streaks = new Map(streaks);
  }

  toStored(): StoredRetries {
    const counts = [...this.#counts].slice(-MAX_COUNTED_PARTITIONS);
    return { counts, streaks: [...this.#streaks].slice(-MAX_COUNTED_PARTITIONS) };
  }

  countsOf(key: string): DeliveryCounts {
    return this.#counts.get(key) ?? [];
  }

  /** The most records to deliver from `offset`, or undefined if the record there is not a repeat. */
  batchSizeAt(key: string, offset: number): number | undefined {
    if (!this.countsOf(key).some(([end]) => offset < end)) return undefined;
    return Math.max(1, Math.floor((this.#streaks.get(key) ?? 0) / STREAK_PER_RECORD));
  }

  /** Returns the streak, which goes with the lease. It comes back with an acknowledgement, and is lost otherwise. */
  deliver(key: string, { firstRecordOffset, endOffset, isAlone }: Span): number {
    const before = this.countsOf(key);
    const streak = this.#streaks.get(key) ?? 0;
    const count = deliveryCountOf(before, firstRecordOffset, isAlone);
    const own: DeliveryCounts = isAlone && count > 1 ? [[firstRecordOffset + 1, count]] : [];
    this.#set(key, [...own, [Math.max(endOffset, before.at(-1)?.[0] ?? 0), 1]], 0);
    return streak;
  }

  acknowledge(key: string, committedOffset: number, streak: number): void {
    const left = this.countsOf(key).filter(([end]) => end > committedOffset);
    this.#set(key, left, streak);
  }

  forget(key: string): void {
    this.#set(key, [], 0);
  }

  #set(key: string, counts: DeliveryCounts, streak: number): void {
    this.#counts.delete(key);
    this.#streaks.delete(key);
    if (counts.length === 0) return;
    this.#counts.set(key, counts);
    if (streak > 0) this.#streaks.set(key, streak);
  }
}
