import { baseOffset, batchSizeBytes, hasValidCrc, lastOffset, maxTimestamp } from '../records/index.ts';
import { IndexFile } from './index-file.ts';
import type { EntryTest, SavedIndex } from './index-pages.ts';

const OFFSET_ENTRY_BYTES = 8;
const TIME_ENTRY_BYTES = 12;

/** Kafka's indexes hold positions and relative offsets as int32. */
export const MAX_INDEXED = 2 ** 31 - 1;

/** What is known about a segment's batches. A checkpoint stores it, so that opening reads no segment. */
export interface SegmentFacts {
  readonly baseOffset: number;
  sizeBytes: number;
  /** One past the last batch's last offset. */
  nextOffset: number;
  /** The timestamps are undefined while no batch has one. */
  firstTimestampMs: number | undefined;
  maxTimestampMs: number | undefined;
  /** The last offset of the first batch with `maxTimestampMs`. */
  offsetOfMaxTimestamp: number;
  /** By our own clock, to stand in for missing timestamps. */
  firstAppendMs: number;
  lastAppendMs: number;
  indexedPosition: number;
  indexedTimestampMs: number | undefined;
  /** The first offset known to be damaged or lost. */
  damagedOffset: number | undefined;
}

/** The time from which retention and compaction count a segment's age. */
export function latestTimeOf(facts: SegmentFacts): number {
  return facts.maxTimestampMs ?? facts.lastAppendMs;
}

export interface SegmentSummary extends SegmentFacts {
  readonly offsetIndex: SavedIndex;
  readonly timeIndex: SavedIndex;
  /** Undefined if the segment has aborted nothing. */
  readonly abortIndex?: SavedIndex | undefined;
}

/** Everything that is derived from a segment's batches: the facts, and Kafka's two sparse indexes. */
export class SegmentIndex {
  readonly facts: SegmentFacts;
  /** Entries are a batch's last offset less the base offset, and its position. */
  readonly offsets: IndexFile;
  /** Entries are the largest timestamp up to an entry of `offsets`, and the relative offset that has it. */
  readonly times: IndexFile;

  private constructor(facts: SegmentFacts, offsets: IndexFile, times: IndexFile) {
    this.facts = facts;
    this.offsets = offsets;
    this.times = times;
  }

  static empty(base: number, nowMs: number): SegmentIndex {
    const facts = {
      baseOffset: base,
      sizeBytes: 0,
      nextOffset: base,
      firstTimestampMs: undefined,
      maxTimestampMs: undefined,
      offsetOfMaxTimestamp: base,
      firstAppendMs: nowMs,
      lastAppendMs: nowMs,
      indexedPosition: 0,
      indexedTimestampMs: undefined,
      damagedOffset: undefined,
    };
    return new SegmentIndex(facts, new IndexFile(OFFSET_ENTRY_BYTES), new IndexFile(TIME_ENTRY_BYTES));
  }

  static fromSummary({ offsetIndex, timeIndex, ...facts }: Omit<SegmentSummary, 'abortIndex'>): SegmentIndex {
    const offsets = new IndexFile(OFFSET_ENTRY_BYTES, offsetIndex);
    return new SegmentIndex(facts, offsets, new IndexFile(TIME_ENTRY_BYTES, timeIndex));
  }

  get heldBytes(): number {
    return this.offsets.heldBytes + this.times.heldBytes;
  }

  unload(): void {
    this.offsets.unload();
    this.times.unload();
  }

  markDamaged(offset: number): void {
    this.facts.damagedOffset = Math.min(offset, this.facts.damagedOffset ?? offset);
  }

  /** Whether a batch read from the file is intact and may come next. Only skipped bytes can explain a gap. */
  accepts(buffer: Buffer, at: number, position: number): boolean {
    const { nextOffset, sizeBytes } = this.facts;
    if (baseOffset(buffer, at) > nextOffset && position === sizeBytes) return false;
    return follows(buffer, at, nextOffset, position === 0) && hasValidCrc(buffer, at);
  }

  /** Takes in the batch that lies at `position` of the file. Bytes that were skipped are damage. */
  track(buffer: Buffer, at: number, position: number, intervalBytes: number): void {
    const { facts } = this;
    const offset = lastOffset(buffer, at);
    const timestampMs = maxTimestamp(buffer, at);
    if (position > facts.sizeBytes) facts.damagedOffset ??= facts.nextOffset;
    if (timestampMs > (facts.maxTimestampMs ?? -1)) {
      if (position === 0) facts.firstTimestampMs = timestampMs;
      facts.maxTimestampMs = timestampMs;
      facts.offsetOfMaxTimestamp = offset;
    }
    if (position - facts.indexedPosition > intervalBytes && offset - facts.baseOffset <= MAX_INDEXED) {
      this.#addEntries(offset, position);
    }
    facts.sizeBytes = position + batchSizeBytes(buffer, at);
    facts.nextOffset = offset + 1;
  }

  /** Tests entries of `offsets` for a batch that neither ends above `offset` nor starts after `position`. */
  notPast(offset: number, position: number): EntryTest {
    const relativeOffset = offset - this.facts.baseOffset;
    return (entries, at) =>
      entries.readUInt32BE(at) <= relativeOffset && entries.readUInt32BE(at + 4) <= position;
  }

  /** Tests entries of `times`. */
  earlierThan(timestampMs: number): EntryTest {
    return (entries, at) => timestampOf(entries, at) < timestampMs;
  }

  /** Of an entry of `offsets`. */
  batchOf(entry: Buffer): { position: number; lastOffset: number } {
    return { position: entry.readUInt32BE(4), lastOffset: this.facts.baseOffset + entry.readUInt32BE(0) };
  }

  /** Of an entry of `times`. Without one, the segment's start. */
  offsetOf(entry: Buffer | undefined): number {
    return this.facts.baseOffset + (entry?.readUInt32BE(8) ?? 0);
  }

  /**
   * A copy as of the last indexed batch below `offset`, which is to be tracked again with those after it.
   * Undefined if there is no such batch. `offsets` and `times` are what `readAll` gave for each index.
   */
  rewoundBelow(offset: number, offsets: IndexFile, times: IndexFile): SegmentIndex | undefined {
    const { baseOffset: base, damagedOffset } = this.facts;
    const test = this.notPast(offset - 1, Infinity);
    const entry = offsets.findLastUnsaved(test);
    if (!entry) return undefined;
    const relativeOffset = entry.readUInt32BE(0);
    const position = entry.readUInt32BE(4);
    const isKept: EntryTest = (entries, at) => entries.readUInt32BE(at + 8) <= relativeOffset;
    const timeEntry = times.findLastUnsaved(isKept);
    const timestampMs = timeEntry && timestampOf(timeEntry, 0);
    const facts = {
      ...this.facts,
      sizeBytes: position,
      nextOffset: base,
      maxTimestampMs: timestampMs,
      offsetOfMaxTimestamp: this.offsetOf(timeEntry),
      indexedPosition: position,
      indexedTimestampMs: timestampMs,
      damagedOffset: (damagedOffset ?? Infinity) <= base + relativeOffset ? damagedOffset : undefined,
    };
    return new SegmentIndex(facts, offsets.unsavedPrefix(test), times.unsavedPrefix(isKept));
  }

  #addEntries(offset: number, position: number): void {
    const { facts } = this;
    this.offsets.append(offset - facts.baseOffset, position);
    facts.indexedPosition = position;
    const timestampMs = facts.maxTimestampMs;
    if (timestampMs === undefined || timestampMs === facts.indexedTimestampMs) return;
    const relativeOffset = facts.offsetOfMaxTimestamp - facts.baseOffset;
    this.times.append(Math.floor(timestampMs / 2 ** 32), timestampMs >>> 0, relativeOffset);
    facts.indexedTimestampMs = timestampMs;
  }
}

/**
 * Whether a batch's offsets, which its checksum does not cover, may come after `nextOffset - 1`.
 * A first batch may start earlier: a follower that restarts at its leader's log start gets a whole batch.
 */
export function follows(buffer: Buffer, at: number, nextOffset: number, isFirst: boolean): boolean {
  const first = baseOffset(buffer, at);
  const last = lastOffset(buffer, at);
  return (
    first >= (isFirst ? 0 : nextOffset) &&
    last >= Math.max(first, nextOffset) &&
    Number.isSafeInteger(last + 1)
  );
}

function timestampOf(entries: Buffer, at: number): number {
  return entries.readUInt32BE(at) * 2 ** 32 + entries.readUInt32BE(at + 4);
}
