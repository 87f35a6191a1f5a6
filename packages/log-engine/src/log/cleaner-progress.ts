/** Beyond this many, the two that are closest in time become one. */
const MAX_TOMBSTONE_RUNS = 64;

/** The offsets between which one pass met tombstones for the first time. Markers count as tombstones. */
export interface TombstoneRun {
  readonly firstOffset: number;
  readonly endOffset: number;
  /** When that pass ended. `delete.retention.ms` counts from here. */
  readonly cleanedMs: number;
}

export interface ProgressSnapshot {
  readonly cleanedOffset: number;
  readonly tombstoneHorizon: number;
  readonly tombstoneRuns: readonly TombstoneRun[];
}

/** How far a log has been compacted. Losing it only makes compaction start over, and tombstones stay longer. */
export class CleanerProgress {
  cleanedOffset: number;
  tombstoneHorizon: number;
  /** In offset order, and all below `cleanedOffset`. */
  #runs: readonly TombstoneRun[];

  constructor(snapshot?: ProgressSnapshot) {
    this.cleanedOffset = snapshot?.cleanedOffset ?? 0;
    this.tombstoneHorizon = snapshot?.tombstoneHorizon ?? 0;
    this.#runs = snapshot?.tombstoneRuns ?? [];
  }

  /** Undefined for a log that compaction has never touched. */
  snapshot(): ProgressSnapshot | undefined {
    const { cleanedOffset, tombstoneHorizon } = this;
    if (cleanedOffset === 0 && tombstoneHorizon === 0) return undefined;
    return { cleanedOffset, tombstoneHorizon, tombstoneRuns: this.#runs };
  }

  /** The offset, at most `maxOffset`, below which tombstones may go. It is 0 if there are none such. */
  expiredOffset(cleanedByMs: number, maxOffset: number): number {
    const limit = Math.min(this.tombstoneHorizon, maxOffset);
    let offset = 0;
    for (const { firstOffset, endOffset, cleanedMs } of this.#runs) {
      if (cleanedMs > cleanedByMs || firstOffset >= limit) break;
      offset = Math.min(endOffset, limit);
    }
    return offset;
  }

  /** Records a pass that dropped the tombstones below `expiredOffset`, and met those of `run`. */
  advance(cleanedOffset: number, expiredOffset: number, run: TombstoneRun | undefined): void {
    this.cleanedOffset = Math.max(this.cleanedOffset, cleanedOffset);
    this.#keepRunsBetween(expiredOffset, Infinity);
    if (run) this.#runs = [...this.#runs, run];
    if (this.#runs.length > MAX_TOMBSTONE_RUNS) this.#runs = joinClosest(this.#runs);
  }

  truncateTo(offset: number): void {
    this.cleanedOffset = Math.min(this.cleanedOffset, offset);
    this.#keepRunsBetween(0, offset);
  }

  #keepRunsBetween(fromOffset: number, toOffset: number): void {
    this.#runs = this.#runs
      .map(({ firstOffset, endOffset, cleanedMs }) => ({
        firstOffset: Math.max(firstOffset, fromOffset),
        endOffset: Math.min(endOffset, toOffset),
        cleanedMs,
      }))
      .filter(({ firstOffset, endOffset }) => firstOffset < endOffset);
  }
}

/** The joined run has the later time, so no tombstone goes early. The oldest run is never put off. */
function joinClosest(runs: readonly TombstoneRun[]): TombstoneRun[] {
  const gapsMs = runs.map(
    (_, i) => (runs[i + 1]?.cleanedMs ?? Infinity) - (runs[i - 1]?.cleanedMs ?? -Infinity),
  );
  const at = gapsMs.indexOf(Math.min(...gapsMs));
  const pair = runs.slice(at, at + 2);
  return runs.toSpliced(at, 2, {
    firstOffset: Math.min(...pair.map((run) => run.firstOffset)),
    endOffset: Math.max(...pair.map((run) => run.endOffset)),
    cleanedMs: Math.max(...pair.map((run) => run.cleanedMs)),
  });
}
