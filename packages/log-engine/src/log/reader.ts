import { errorCode, LogDamagedError } from '../errors.ts';
import { lastOffset } from '../records/index.ts';
import { type AbortEntry, UNKNOWN_OUTCOME } from '../segment/abort-index.ts';
import type { Segment } from '../segment/segment.ts';
import type { SegmentSlice } from '../segment/slice.ts';
import { findAborts } from './abort-search.ts';
import type { LogCheckpointer } from './checkpointer.ts';
import type { LogState } from './log-state.ts';
import type { AbortedTransaction, LogSlice, ReadRequest, TimestampedOffset, VerifyResult } from '../log.ts';
import { copyBatches, findByTime, findLatest, sliceOf, verifySegment } from './lookups.ts';

const REPLAY_CHUNK_BYTES = 1024 * 1024;

/** Picks the segments for each kind of read. It picks again after every wait, since the list may have changed. */
export class LogReader {
  readonly #state: LogState;
  readonly #checkpointer: LogCheckpointer;

  constructor(state: LogState, checkpointer: LogCheckpointer) {
    this.#state = state;
    this.#checkpointer = checkpointer;
  }

  async read(request: ReadRequest): Promise<LogSlice | undefined> {
    const state = this.#state;
    for (let { offset, maxOffset: limit } = request; ;) {
      const maxOffset = Math.min(limit, state.logEndOffset);
      this.#checkpointer.assertUsable();
      if (this.#checkpointer.truncating || offset < state.logStartOffset || offset >= maxOffset)
        return undefined;
      const segment = this.#segmentHolding(offset);
      if (segment.replacing) {
        await segment.replacing;
        continue;
      }
      const { truncationCount } = this.#checkpointer;
      const found = await this.#lookUp(segment, offset, () =>
        sliceOf(state, segment, request, offset, maxOffset),
      );
      if (typeof found === 'number') {
        offset = found;
        continue;
      }
      if (!found || !request.listsAborted || !state.producers.transactions) return found;
      const aborts = await this.#abortsOf(found, offset);
      // A segment that has been replaced or removed meanwhile may have taken its entries with it.
      const isCurrent =
        state.segmentAt(offset) === segment && this.#checkpointer.truncationCount === truncationCount;
      const unknown = aborts.find(isUnknown);
      if (isCurrent && !unknown) return Object.assign(found, { abortedTransactions: aborts });
      found.release();
      if (!isCurrent || !unknown) continue;
      if (unknown.firstOffset <= offset)
        throw new LogDamagedError(segment.file.path, found.filePosition, offset);
      limit = unknown.firstOffset;
    }
  }

  /** For compaction. Rejects with `LogDamagedError` if the outcome of any of these offsets is unknown. */
  async abortedTransactions(fromOffset: number, endOffset: number): Promise<AbortedTransaction[]> {
    const aborts = await this.#findAborts(fromOffset, endOffset);
    const unknown = aborts.find(isUnknown);
    if (!unknown) return aborts;
    const { file, facts } = this.#state.segmentAt(unknown.lastOffset);
    throw new LogDamagedError(file.path, 0, facts.damagedOffset ?? unknown.lastOffset);
  }

  async *readBatches(fromOffset: number): AsyncGenerator<Buffer> {
    const state = this.#state;
    for (let offset = fromOffset; ;) {
      while (this.#pendingChange()) await this.#pendingChange();
      if (offset < state.logStartOffset) {
        throw new RangeError(`Offset ${offset} is below the log start, ${state.logStartOffset}`);
      }
      if (offset >= state.logEndOffset) return;
      const segment = this.#segmentHolding(offset);
      const copy = (): Promise<Buffer[]> => copyBatches(state, segment, offset, REPLAY_CHUNK_BYTES);
      for (const batch of await this.#lookUp(segment, offset, copy)) {
        offset = lastOffset(batch) + 1;
        yield batch;
      }
    }
  }

  async offsetForTimestamp(timestampMs: number, fromOffset = 0): Promise<TimestampedOffset | undefined> {
    const state = this.#state;
    for (let offset = fromOffset; ;) {
      while (this.#pendingChange()) await this.#pendingChange();
      const minOffset = Math.max(offset, state.logStartOffset);
      const segment = this.#segmentsFrom(minOffset).find(
        (candidate) => maxTimestampOf(candidate) >= timestampMs,
      );
      if (!segment) return undefined;
      offset = segment.facts.nextOffset;
      const found = await this.#lookUp(segment, minOffset, () =>
        findByTime(state, segment, timestampMs, minOffset),
      );
      if (!found) continue;
      // If records are lost just before this one, the answer may have been among them.
      if (found.offset === segment.baseOffset && found.offset > Math.max(minOffset, state.logStartOffset))
        this.#segmentHolding(found.offset - 1);
      return found;
    }
  }

  async offsetOfMaxTimestamp(): Promise<TimestampedOffset | undefined> {
    while (this.#pendingChange()) await this.#pendingChange();
    const state = this.#state;
    const { logStartOffset } = state;
    const [first, ...rest] = this.#segmentsFrom(logStartOffset);
    if (!first) return undefined;
    // Only the first segment can owe its largest timestamp to a record below the log start.
    const restMs = rest.reduce((latestMs, segment) => Math.max(latestMs, maxTimestampOf(segment)), -Infinity);
    if (maxTimestampOf(first) >= restMs) {
      const found = await this.#lookUp(first, logStartOffset, () => findLatest(state, first, logStartOffset));
      if (restMs === -Infinity || (found && found.timestampMs >= restMs)) return found;
    }
    return this.offsetForTimestamp(restMs);
  }

  async verify(offset: number, maxBytes: number): Promise<VerifyResult> {
    while (this.#pendingChange()) await this.#pendingChange();
    const state = this.#state;
    const fromOffset = Math.max(offset, state.logStartOffset);
    if (fromOffset >= state.logEndOffset) return { nextOffset: state.logEndOffset, checkedBytes: 0 };
    const at = state.floorSegment(fromOffset);
    const segment = state.segments[at] ?? state.active;
    const endOffset = state.segments[at + 1]?.baseOffset ?? state.logEndOffset;
    return segment.lookUp(() => verifySegment(state, segment, { fromOffset, endOffset, maxBytes }));
  }

  /** Releases the slice if it rejects. */
  async #abortsOf(slice: SegmentSlice, offset: number): Promise<AbortEntry[]> {
    try {
      return await this.#findAborts(offset, slice.endOffset);
    } catch (error) {
      slice.release();
      throw error;
    }
  }

  #findAborts(fromOffset: number, endOffset: number): Promise<AbortEntry[]> {
    const log = {
      state: this.#state,
      checkpointer: this.#checkpointer,
      pendingChange: () => this.#pendingChange(),
    };
    return findAborts(log, fromOffset, endOffset);
  }

  /** The truncation, or compaction's swap of a file, that a read must wait for. Throws if the log is closed or has failed. */
  #pendingChange(): Promise<unknown> | undefined {
    this.#checkpointer.assertUsable();
    return (
      this.#checkpointer.truncating ??
      this.#state.segments.find(({ replacing }) => replacing !== undefined)?.replacing
    );
  }

  /** A log's batches cover every offset, so one that no segment holds has been lost, and is not skipped. */
  #segmentHolding(offset: number): Segment {
    const state = this.#state;
    const segment = state.segmentAt(offset);
    const { baseOffset, nextOffset, sizeBytes } = segment.facts;
    if (baseOffset <= offset && offset < nextOffset) return segment;
    state.reportDamage(segment, Math.min(nextOffset, offset));
    throw new LogDamagedError(segment.file.path, sizeBytes, offset);
  }

  /** Reports the damage that a lookup from `offset` meets, so that no caller has to. */
  async #lookUp<T>(segment: Segment, offset: number, lookup: () => Promise<T>): Promise<T> {
    try {
      return await segment.lookUp(lookup);
    } catch (error) {
      const damagedOffset = error instanceof LogDamagedError ? error.offset : offset;
      if (error instanceof LogDamagedError || errorCode(error) === 'EIO') {
        // A damaged header can claim any offset.
        const { baseOffset, nextOffset } = segment.facts;
        this.#state.reportDamage(segment, Math.max(baseOffset, Math.min(damagedOffset, nextOffset - 1)));
      }
      throw error;
    }
  }

  #segmentsFrom(offset: number): Segment[] {
    return this.#state.segments.filter(({ facts }) => facts.nextOffset > offset);
  }
}

function isUnknown({ producerId }: AbortEntry): boolean {
  return producerId === UNKNOWN_OUTCOME;
}

function maxTimestampOf(segment: Segment): number {
  return segment.facts.maxTimestampMs ?? -Infinity;
}
