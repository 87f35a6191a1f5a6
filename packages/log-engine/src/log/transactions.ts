import { baseOffset, isControl, isTransactional, producerId, readMarker } from '../records/index.ts';
import { type AbortEntry, UNKNOWN_OUTCOME } from '../segment/abort-index.ts';

/** For each log. It is below `MAX_PRODUCERS`, so that there is always a producer that may be forgotten. */
export const MAX_OPEN_TRANSACTIONS = 5_000;
/** Beyond this many, the newest two become one, which only holds the last stable offset back for longer. */
const MAX_UNCOMMITTED_ENDS = 1_000;

type End = readonly [firstOffset: number, markerOffset: number];

export interface TransactionSnapshot {
  readonly open: readonly (readonly [producerId: number, firstOffset: number])[];
  readonly ends: readonly End[];
}

/** The transactions of one log that are open, or whose markers may not be committed. All of it derives from the batches. */
export class Transactions {
  /** First offsets by producer id, oldest first. */
  readonly #open: Map<number, number>;
  /** Both offsets rise along the list, so the first uncommitted marker has the lowest first offset. */
  readonly #ends: End[];

  constructor(snapshot?: TransactionSnapshot) {
    this.#open = new Map(snapshot?.open);
    this.#ends = [...(snapshot?.ends ?? [])];
  }

  get openCount(): number {
    return this.#open.size;
  }

  snapshot(): TransactionSnapshot {
    return { open: [...this.#open], ends: [...this.#ends] };
  }

  startOffsetOf(id: number): number | undefined {
    return this.#open.get(id);
  }

  /** Where the oldest transaction starts that has no marker below `highWatermark`, or else `highWatermark`. */
  stableOffset(highWatermark: number): number {
    const end = this.#ends.find(([, markerOffset]) => markerOffset >= highWatermark);
    return Math.min(highWatermark, this.#oldestOpenOffset, end?.[0] ?? Infinity);
  }

  /** Takes in a batch that is in the log, and returns the transaction that it aborts, if any. */
  track(buffer: Buffer, at: number, highWatermark: number): AbortEntry | undefined {
    if (!isTransactional(buffer, at)) return undefined;
    const [id, offset] = [producerId(buffer, at), baseOffset(buffer, at)];
    const firstOffset = this.#open.get(id);
    if (firstOffset === undefined) {
      if (!isControl(buffer, at)) this.#open.set(id, offset);
      return undefined;
    }
    const marker = readMarker(buffer, at);
    if (!marker) return undefined;
    this.#open.delete(id);
    this.#addEnd(firstOffset, offset, highWatermark);
    if (marker.isCommit) return undefined;
    const lastStableOffset = Math.min(this.#oldestOpenOffset, offset + 1);
    return { producerId: id, firstOffset, lastOffset: offset, lastStableOffset };
  }

  /**
   * Called where the batches from `lostOffset` on could not be read. Any open transaction may have ended among them,
   * and would then stay open for good or take the outcome of its producer's next one. So all are closed, and the
   * entry that is returned keeps their records, and the lost ones, from being read as committed.
   */
  lose(lostOffset: number, endOffset: number): AbortEntry {
    const firstOffset = Math.min(this.#oldestOpenOffset, lostOffset);
    this.forgetOpen();
    return {
      producerId: UNKNOWN_OUTCOME,
      firstOffset,
      lastOffset: endOffset - 1,
      lastStableOffset: endOffset,
    };
  }

  forgetOpen(): void {
    this.#open.clear();
  }

  get #oldestOpenOffset(): number {
    return this.#open.values().next().value ?? Infinity;
  }

  #addEnd(firstOffset: number, markerOffset: number, highWatermark: number): void {
    const ends = this.#ends;
    while ((ends[0]?.[1] ?? Infinity) < highWatermark) ends.shift();
    while ((ends.at(-1)?.[0] ?? -Infinity) > firstOffset) ends.pop();
    const joined = ends.length >= MAX_UNCOMMITTED_ENDS ? ends.pop() : undefined;
    ends.push([joined?.[0] ?? firstOffset, markerOffset]);
  }
}
