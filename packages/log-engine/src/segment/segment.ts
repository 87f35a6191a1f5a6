import type { Clock } from '@highwater/runtime/core';
import type { Disk, DiskFile } from '../disk/disk.ts';
import {
  baseOffset,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  hasValidCrc,
  lastOffset,
  maxTimestamp,
} from '../records/index.ts';
import { type AbortEntry, AbortIndex } from './abort-index.ts';
import type { IndexCache } from './index-cache.ts';
import { PooledFile, type OpenFiles } from './open-files.ts';
import { SEGMENT_FILE_KINDS, segmentFilePath, type SegmentFileKind } from '../disk/file-names.ts';
import type { IndexFile } from './index-file.ts';
import { DAMAGED, type EntryTest, type SavedIndex } from './index-pages.ts';
import { RecentBatches, type BatchLocation } from './recent-batches.ts';
import { type BatchVisitor, scanBatches, seekByHeaders } from './scan.ts';
import { SegmentIndex, type SegmentFacts, type SegmentSummary } from './segment-index.ts';
import type { NextTruncation } from './slice.ts';
import { TrustedRanges } from './trusted-ranges.ts';

/** So few bytes are copied to a socket anyway, and checking them on the event loop takes microseconds. */
export const SMALL_READ_BYTES = 16 * 1024;
/** For this long after a write, its readers are spared every system call but the one that sends. */
const JUST_WRITTEN_MS = 1_000;
const sample = Buffer.alloc(1);

type IndexKind = 'index' | 'timeindex';

/** What the segments of one log share. */
export interface SegmentContext {
  readonly folder: string;
  readonly disk: Disk;
  readonly clock: Clock;
  readonly files: OpenFiles;
  readonly indexCache: IndexCache;
  indexIntervalBytes: number;
  /** Both are set once recovery is over. */
  onIndexRebuilt?: () => void;
  onCloseError?: (error: unknown) => void;
}

interface RecoveryLimits {
  readonly skipsDamage: boolean;
  /** A batch that reaches this offset counts as bad. */
  readonly endOffset: number;
}

/** One file of batches. Its base offset is where the segment before it ended. */
export class Segment {
  readonly baseOffset: number;
  readonly file: PooledFile;
  /** Set while compaction puts another file in its place. No lookup may start before it settles. */
  replacing: Promise<unknown> | undefined;
  readonly #context: SegmentContext;
  #index: SegmentIndex;
  #aborts: AbortIndex | undefined;
  #recent = new RecentBatches();
  readonly #trusted = new TrustedRanges();
  nextTruncation: NextTruncation = {};
  /** What `skipTimestamped` has scanned, since a full disk asks again every second. */
  #timestamped = { start: 0, end: 0 };
  #rebuilding: Promise<void> | undefined;
  /** The headers of the batches appended since a running rebuild began. */
  #missedHeaders: Buffer[] | undefined;
  readonly #readers = new Set<Promise<unknown>>();

  /** Unless it `exists`, the file is created on first use. */
  constructor(context: SegmentContext, index: SegmentIndex, exists: boolean, savedAborts?: SavedIndex) {
    this.#aborts = savedAborts && new AbortIndex(savedAborts);
    this.#context = context;
    this.#index = index;
    this.baseOffset = index.facts.baseOffset;
    this.file = new PooledFile(context.files, this.path('log'), exists, (error) =>
      context.onCloseError?.(error),
    );
  }

  static empty(context: SegmentContext, baseOffset: number): Segment {
    return new Segment(context, SegmentIndex.empty(baseOffset, context.clock.nowMs()), false);
  }

  get facts(): Readonly<SegmentFacts> {
    return this.#index.facts;
  }

  /** Undefined until the segment aborts a transaction. */
  get aborts(): AbortIndex | undefined {
    return this.#aborts;
  }

  path(kind: SegmentFileKind): string {
    return segmentFilePath(this.#context.folder, this.baseOffset, kind);
  }

  isRecent(position: number): boolean {
    return position >= this.#recentPosition();
  }

  /** Whether these bytes were written or checked a short while ago, and hold no batch without records. */
  isTrusted(start: number, end: number): boolean {
    return this.#trusted.covers(start, end, this.#context.clock.monotonicMs());
  }

  /** Whether trusted bytes may be sent as they are. They may not if they have left the page cache since. */
  maySkipCheck(start: number, end: number): boolean {
    if (!this.isTrusted(start, end)) return false;
    const idleMs = this.#context.clock.monotonicMs() - this.#recent.lastWriteMs;
    if (idleMs < JUST_WRITTEN_MS && this.isRecent(start)) return true;
    if (end - start <= SMALL_READ_BYTES) return false;
    const file = this.file.pin();
    try {
      if ([start, end - 1].every((at) => file.tryRead(sample, at, this.isRecent(at)))) return true;
    } finally {
      this.file.unpin();
    }
    this.distrust();
    return false;
  }

  trust(start: number, end: number): void {
    this.#trusted.add(start, end, this.#context.clock.monotonicMs());
  }

  distrust(): void {
    this.#trusted.forget();
  }

  /** Returns the part of `target` that the file could fill. `file` is the segment's own, pinned by the caller. */
  async read(file: DiskFile, target: Buffer, position: number): Promise<Buffer> {
    if (target.length <= SMALL_READ_BYTES && file.tryRead(target, position, this.isRecent(position)))
      return target;
    this.#beforeDiskRead(position);
    return target.subarray(0, await file.read(target, position));
  }

  /** Writes whole batches with one call. If that throws, none of them becomes visible. */
  append(batches: Buffer, nowMs: number): void {
    const { facts } = this.#index;
    const file = this.file.pin();
    try {
      file.write(batches, facts.sizeBytes);
    } finally {
      this.file.unpin();
    }
    if (facts.sizeBytes === 0) facts.firstAppendMs = nowMs;
    facts.lastAppendMs = nowMs;
    const start = facts.sizeBytes;
    const monotonicMs = this.#context.clock.monotonicMs();
    let hasEmptyBatch = false;
    this.#recent.startWrite(baseOffset(batches), start, monotonicMs);
    for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
      hasEmptyBatch ||= batchSizeBytes(batches, at) === BATCH_HEADER_BYTES;
      this.#index.track(batches, at, facts.sizeBytes, this.#context.indexIntervalBytes);
      this.#recent.add(facts.nextOffset - 1, facts.sizeBytes);
      this.#missedHeaders?.push(Buffer.from(batches.subarray(at, at + BATCH_HEADER_BYTES)));
    }
    if (!hasEmptyBatch) this.#trusted.add(start, facts.sizeBytes, monotonicMs);
  }

  addAbort(entry: AbortEntry): void {
    (this.#aborts ??= new AbortIndex()).add(entry);
  }

  /** Takes an index of which nothing is saved. An empty one is kept only so that it empties the old one's file. */
  replaceAborts(aborts: AbortIndex): void {
    if (this.#aborts) this.#context.indexCache.forget(this.#aborts.file);
    if (this.#aborts || aborts.file.unsavedBytes > 0) this.#aborts = aborts;
  }

  /** As `AbortIndex.visitFrom`. It must run inside `lookUp`. */
  async visitAborts(
    fromOffset: number,
    visit: (entry: AbortEntry) => boolean,
  ): Promise<boolean | typeof DAMAGED> {
    const { disk, indexCache } = this.#context;
    const aborts = this.#aborts;
    if (!aborts) return true;
    const result = await aborts.visitFrom(fromOffset, disk, this.path('txnindex'), visit);
    if (aborts === this.#aborts) indexCache.touch(aborts.file);
    return result;
  }

  /** For recovery, which may scan more aborts than memory holds before its checkpoint. */
  saveAborts(): Promise<void> {
    return this.#prepareAbortSave().write();
  }

  /** Called when the next segment takes over. */
  seal(): void {
    this.#recent.forgetLocations();
  }

  /** Runs a lookup. Whatever cuts, removes or closes the segment first waits for `lookupsDone`. */
  async lookUp<T>(lookup: () => Promise<T>): Promise<T> {
    const result = lookup();
    this.#readers.add(result);
    try {
      return await result;
    } finally {
      this.#readers.delete(result);
    }
  }

  async lookupsDone(): Promise<void> {
    if (this.#readers.size > 0) await Promise.allSettled(this.#readers);
  }

  /**
   * The first batch that reaches `offset` or ends after `maxEndPosition`. If there is none, an empty location
   * at the end of the segment, with the next offset.
   */
  async seek(offset: number, maxEndPosition = Infinity): Promise<BatchLocation> {
    const { sizeBytes, nextOffset } = this.facts;
    if (offset >= nextOffset && maxEndPosition >= sizeBytes) {
      return { position: sizeBytes, firstOffset: nextOffset, endPosition: sizeBytes, lastOffset: nextOffset };
    }
    const recent = this.#recent.seek(offset, maxEndPosition);
    if (recent) return recent;
    const entry = await this.#findLast('index', this.#index.notPast(offset, maxEndPosition));
    return seekByHeaders(this, entry && this.#index.batchOf(entry), offset, maxEndPosition);
  }

  /** An offset below which every record is earlier than `timestampMs`. */
  async offsetBeforeTime(timestampMs: number): Promise<number> {
    const entry = await this.#findLast('timeindex', this.#index.earlierThan(timestampMs));
    return this.#index.offsetOf(entry);
  }

  /** The position of the first batch from `start` on that has records but no timestamp, or else `end`. */
  async skipTimestamped(start: number, end: number): Promise<number> {
    if (start < this.#timestamped.start || start > this.#timestamped.end)
      this.#timestamped = { start, end: start };
    const known = this.#timestamped;
    known.end = await this.scan(
      known.end,
      end,
      (buffer, at) => maxTimestamp(buffer, at) >= 0 || batchSizeBytes(buffer, at) === BATCH_HEADER_BYTES,
    );
    return Math.min(known.end, end);
  }

  scan(start: number, end: number, visit: BatchVisitor): Promise<number> {
    if (start >= end) return Promise.resolve(start);
    this.#beforeDiskRead(start);
    return this.file.whilePinned((file) => scanBatches(file, start, end, visit));
  }

  /**
   * For recovery: takes in the batches that the file holds beyond the known size, up to `endPosition`.
   * A bad batch ends the scan, or with `skipsDamage` is stepped over and noted.
   */
  async recoverBatches(
    endPosition: number,
    limits: RecoveryLimits,
    onBatch?: (buffer: Buffer, at: number) => void,
  ): Promise<void> {
    const { sizeBytes } = this.facts;
    await this.#fill(this.#index, endPosition, limits, onBatch);
    // When they were appended is unknown, and retention must not take them for older than they are.
    if (this.facts.sizeBytes > sizeBytes) this.#index.facts.lastAppendMs = this.#context.clock.nowMs();
  }

  markDamaged(offset: number): void {
    this.#index.markDamaged(offset);
  }

  /** Derives the indexes from the batches again. The segment keeps its size, whatever damage is found. */
  async rebuildIndex(): Promise<void> {
    const known = { ...this.facts };
    const index = SegmentIndex.empty(this.baseOffset, known.firstAppendMs);
    const missedHeaders: Buffer[] = (this.#missedHeaders = []);
    try {
      await this.#fill(index, known.sizeBytes, { skipsDamage: true, endOffset: known.nextOffset });
    } finally {
      this.#missedHeaders = undefined;
    }
    const { facts } = index;
    if (facts.sizeBytes < known.sizeBytes) facts.damagedOffset ??= facts.nextOffset;
    facts.sizeBytes = known.sizeBytes;
    facts.nextOffset = known.nextOffset;
    if (this.facts.damagedOffset !== undefined) index.markDamaged(this.facts.damagedOffset);
    facts.lastAppendMs = this.facts.lastAppendMs;
    for (const header of missedHeaders)
      index.track(header, 0, facts.sizeBytes, this.#context.indexIntervalBytes);
    this.#replaceIndex(index);
    this.#context.onIndexRebuilt?.();
  }

  /** The index of the batches that end below `offset`, or of fewer if the last of them are damaged. */
  async indexBelow(offset: number): Promise<SegmentIndex> {
    const { disk } = this.#context;
    const offsets = await this.#useIndex('index', (file, path) => file.readAll(disk, path));
    const times = await this.#useIndex('timeindex', (file, path) => file.readAll(disk, path));
    const limits = { skipsDamage: false, endOffset: offset };
    const rewound = this.#index.rewoundBelow(offset, offsets, times);
    if (rewound) {
      await this.#fill(rewound, this.facts.sizeBytes, limits);
      if (rewound.facts.nextOffset > this.baseOffset) return rewound;
    }
    const index = SegmentIndex.empty(this.baseOffset, this.facts.lastAppendMs);
    await this.#fill(index, this.facts.sizeBytes, limits);
    return index;
  }

  /** Shrinks the segment to `index`, or to nothing, in memory and for its slices. Its aborts must be replayed, and `cutFile` follows. */
  cut(index = SegmentIndex.empty(this.baseOffset, this.#context.clock.nowMs())): void {
    // A scan cannot see a damaged leader epoch, so a new index does not know of one.
    const { damagedOffset = Infinity } = this.facts;
    if (index.facts.sizeBytes > 0 && damagedOffset < index.facts.nextOffset) index.markDamaged(damagedOffset);
    const next = {};
    this.nextTruncation.made = { position: index.facts.sizeBytes, next };
    this.nextTruncation = next;
    this.#recent = new RecentBatches();
    this.#timestamped = { start: 0, end: 0 };
    this.distrust();
    this.#replaceIndex(index);
    this.replaceAborts(new AbortIndex());
  }

  /** Durably drops what the file holds beyond the segment's size. */
  cutFile(): Promise<void> {
    return this.file.whilePinned(async (file) => {
      await file.truncate(this.facts.sizeBytes);
      await file.sync();
    });
  }

  /** The summary as of now, and a function that brings the index files up to it. */
  prepareSave(): { summary: SegmentSummary; saveIndexes: () => Promise<void> } {
    const index = this.#index;
    const offsets = index.offsets.prepareSave();
    const times = index.times.prepareSave();
    const aborts = this.#prepareAbortSave();
    const saveIndexes = async (): Promise<void> => {
      if (aborts.saved) await aborts.write();
      if (!offsets.write && !times.write) return;
      await offsets.write?.(this.#context.disk, this.path('index'));
      await times.write?.(this.#context.disk, this.path('timeindex'));
      if (index === this.#index) this.#context.indexCache.touch(index);
    };
    const saved = { offsetIndex: offsets.saved, timeIndex: times.saved, abortIndex: aborts.saved };
    return { summary: { ...index.facts, ...saved }, saveIndexes };
  }

  close(): void {
    this.#context.indexCache.forget(this.#index);
    if (this.#aborts) this.#context.indexCache.forget(this.#aborts.file);
    this.file.retire();
  }

  /** Closes the segment, and runs `replace`, which puts another in its place. Lookups wait meanwhile. */
  async closeAndReplace(replace: () => Promise<void>): Promise<void> {
    const replaced = this.lookupsDone().then(async () => {
      this.close();
      await this.file.whenUnlocked();
      await replace();
    });
    this.replacing = Promise.allSettled([replaced]);
    await replaced;
  }

  async remove(): Promise<void> {
    await this.lookupsDone();
    this.close();
    await this.file.whenUnlocked();
    for (const kind of SEGMENT_FILE_KINDS) await this.#context.disk.remove(this.path(kind));
  }

  #prepareAbortSave(): { saved: SavedIndex | undefined; write: () => Promise<void> } {
    const aborts = this.#aborts;
    const save = aborts?.file.prepareSave();
    const write = async (): Promise<void> => {
      if (!aborts || !save?.write) return;
      await save.write(this.#context.disk, this.path('txnindex'));
      if (aborts === this.#aborts) this.#context.indexCache.touch(aborts.file);
    };
    return { saved: save?.saved, write };
  }

  #recentPosition(): number {
    return this.#recent.recentPosition(this.facts.sizeBytes, this.#context.clock.monotonicMs());
  }

  /** The kernel reads ahead, and so can bring later bytes back from the disk before anyone has missed them. */
  #beforeDiskRead(position: number): void {
    this.#trusted.forget(position, this.#recentPosition());
  }

  #replaceIndex(index: SegmentIndex): void {
    this.#context.indexCache.forget(this.#index);
    this.#index = index;
  }

  async #fill(
    index: SegmentIndex,
    endPosition: number,
    { skipsDamage, endOffset }: RecoveryLimits,
    onBatch?: (buffer: Buffer, at: number) => void,
  ): Promise<number> {
    const start = index.facts.sizeBytes;
    const isShifted = start === 0 && (await this.#startsShifted(endPosition));
    return this.scan(start, endPosition, (buffer, at, position) => {
      if (isShifted && position === 0) return skipsDamage;
      if (lastOffset(buffer, at) >= endOffset || !index.accepts(buffer, at, position)) return skipsDamage;
      index.track(buffer, at, position, this.#context.indexIntervalBytes);
      onBatch?.(buffer, at);
      return true;
    });
  }

  /** A first batch may start below its segment. If damage has lowered its offset, only the next batch shows it. */
  async #startsShifted(endPosition: number): Promise<boolean> {
    let nextOffset = 0;
    let isShifted = false;
    await this.scan(0, this.baseOffset > 0 ? endPosition : 0, (buffer, at, position) => {
      if (position > 0) isShifted = baseOffset(buffer, at) > nextOffset && hasValidCrc(buffer, at);
      nextOffset = lastOffset(buffer, at) + 1;
      return position === 0 && baseOffset(buffer, at) < this.baseOffset;
    });
    return isShifted;
  }

  async #findLast(kind: IndexKind, test: EntryTest): Promise<Buffer | undefined> {
    const { disk, indexCache } = this.#context;
    const entry = await this.#useIndex(kind, (file, path) => file.findLast(test, disk, path));
    indexCache.touch(this.#index);
    return entry;
  }

  /** If the file turns out to be damaged, rebuilds both indexes and tries again. A rebuild under way is shared. */
  async #useIndex<T>(
    kind: IndexKind,
    use: (file: IndexFile, path: string) => Promise<T | typeof DAMAGED>,
  ): Promise<T> {
    for (;;) {
      const index = this.#index;
      const result = await use(kind === 'index' ? index.offsets : index.times, this.path(kind));
      if (result !== DAMAGED) return result;
      if (index === this.#index)
        await (this.#rebuilding ??= this.rebuildIndex().finally(() => (this.#rebuilding = undefined)));
    }
  }
}
