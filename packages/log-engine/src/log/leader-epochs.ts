import type { EpochEnd } from '../log.ts';

export interface EpochStart {
  readonly leaderEpoch: number;
  readonly startOffset: number;
}

/** Where each leader epoch starts (KIP-101). Epochs and offsets both rise strictly. */
export class LeaderEpochs {
  #entries: EpochStart[];

  constructor(entries: readonly EpochStart[] = []) {
    this.#entries = [...entries];
  }

  get entries(): EpochStart[] {
    return [...this.#entries];
  }

  get latestEpoch(): number | undefined {
    return this.#entries.at(-1)?.leaderEpoch;
  }

  /**
   * Notes that what is written from `logEndOffset` on belongs to `leaderEpoch`. An epoch in which nothing
   * was written gives way, even to a lower one: its leader may now be fetching older records.
   */
  assign(leaderEpoch: number, logEndOffset: number): void {
    if (leaderEpoch === this.latestEpoch) return;
    this.#entries = this.#entries.filter(
      (entry) => entry.startOffset < logEndOffset && entry.leaderEpoch <= leaderEpoch,
    );
    if (leaderEpoch !== this.latestEpoch) this.#entries.push({ leaderEpoch, startOffset: logEndOffset });
  }

  epochOf(offset: number): number | undefined {
    return this.#entries.findLast((entry) => entry.startOffset <= offset)?.leaderEpoch;
  }

  /** As in Kafka, an epoch older than all that are known ends where the first known one starts. */
  endOf(leaderEpoch: number, logEndOffset: number): EpochEnd | undefined {
    if (leaderEpoch < 0) return undefined;
    if (leaderEpoch === this.latestEpoch) return { leaderEpoch, endOffset: logEndOffset };
    const higherAt = this.#entries.findIndex((entry) => entry.leaderEpoch > leaderEpoch);
    const higher = this.#entries[higherAt];
    if (!higher) return undefined;
    return {
      leaderEpoch: this.#entries[higherAt - 1]?.leaderEpoch ?? leaderEpoch,
      endOffset: higher.startOffset,
    };
  }

  /** Drops the epochs that start at or after `offset`, and returns whether there were any. */
  truncateFromEnd(offset: number): boolean {
    const count = this.#entries.length;
    this.#entries = this.#entries.filter((entry) => entry.startOffset < offset);
    return this.#entries.length < count;
  }

  truncateFromStart(startOffset: number): void {
    const leaderEpoch = this.epochOf(startOffset);
    if (leaderEpoch === undefined) return;
    const later = this.#entries.filter((entry) => entry.startOffset > startOffset);
    this.#entries = [{ leaderEpoch, startOffset }, ...later];
  }
}
