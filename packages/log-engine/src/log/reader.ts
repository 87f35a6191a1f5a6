import { lastOffset } from '../records/index.ts';
import type { Segment } from '../segment/segment.ts';
import type { LogState } from './log-state.ts';
import type { LogSlice, ReadRequest, TimestampedOffset, VerifyResult } from './log.ts';
import { copyBatches, findByTime, findLatest, sliceOf, verifySegment } from './lookups.ts';

const REPLAY_CHUNK_BYTES = 1024 * 1024;

/** Throws if the log is closed or has failed. Returns a promise while the log is being truncated. */
export type ReadGate = () => Promise<unknown> | undefined;

/** Picks the segments for each kind of read. It picks again after every wait, since the list may have changed. */
export class LogReader {
  readonly #state: LogState;
  readonly #gate: ReadGate;

  constructor(state: LogState, gate: ReadGate) {
    this.#state = state;
    this.#gate = gate;
  }

  async read(request: ReadRequest): Promise<LogSlice | undefined> {
    const state = this.#state;
    for (let { offset } = request; ;) {
      const maxOffset = Math.min(request.maxOffset, state.logEndOffset);
      if (this.#gate() || offset < state.logStartOffset || offset >= maxOffset) return undefined;
      const segment = state.segmentReaching(offset);
      const found = await segment?.lookUp(() => sliceOf(segment, request, offset, maxOffset));
      if (typeof found !== 'number') return found;
      offset = found;
    }
  }

  async *readBatches(fromOffset: number): AsyncGenerator<Buffer> {
    for (let offset = fromOffset; ;) {
      while (this.#gate()) await this.#gate();
      if (offset < this.#state.logStartOffset) {
        throw new RangeError(`Offset ${offset} is below the log start, ${this.#state.logStartOffset}`);
      }
      const segment = this.#state.segmentReaching(offset);
      if (!segment) return;
      for (const batch of await segment.lookUp(() => copyBatches(segment, offset, REPLAY_CHUNK_BYTES))) {
        offset = lastOffset(batch) + 1;
        yield batch;
      }
    }
  }

  async offsetForTimestamp(timestampMs: number, fromOffset = 0): Promise<TimestampedOffset | undefined> {
    for (let offset = fromOffset; ;) {
      while (this.#gate()) await this.#gate();
      const minOffset = Math.max(offset, this.#state.logStartOffset);
      const segment = this.#segmentsFrom(minOffset).find(
        (candidate) => latestTimeOf(candidate) >= timestampMs,
      );
      if (!segment) return undefined;
      offset = segment.facts.nextOffset;
      const found = await segment.lookUp(() => findByTime(segment, timestampMs, minOffset));
      if (found) return found;
    }
  }

  async offsetOfMaxTimestamp(): Promise<TimestampedOffset | undefined> {
    while (this.#gate()) await this.#gate();
    const { logStartOffset } = this.#state;
    const [first, ...rest] = this.#segmentsFrom(logStartOffset);
    if (!first) return undefined;
    // Only the first segment can owe its largest timestamp to a record below the log start.
    const restMs = rest.reduce((latestMs, segment) => Math.max(latestMs, latestTimeOf(segment)), -Infinity);
    if (latestTimeOf(first) >= restMs) {
      const found = await first.lookUp(() => findLatest(first, logStartOffset));
      if (restMs === -Infinity || (found && found.timestampMs >= restMs)) return found;
    }
    return this.offsetForTimestamp(restMs);
  }

  async verify(offset: number, maxBytes: number): Promise<VerifyResult> {
    while (this.#gate()) await this.#gate();
    const state = this.#state;
    const fromOffset = Math.max(offset, state.logStartOffset);
    if (fromOffset >= state.logEndOffset) return { nextOffset: state.logEndOffset, checkedBytes: 0 };
    const at = state.floorSegment(fromOffset);
    const segment = state.segments[at] ?? state.active;
    const endOffset = state.segments[at + 1]?.baseOffset ?? state.logEndOffset;
    return segment.lookUp(() => verifySegment(state, segment, { fromOffset, endOffset, maxBytes }));
  }

  #segmentsFrom(offset: number): Segment[] {
    return this.#state.segments.filter(({ facts }) => facts.nextOffset > offset);
  }
}

function latestTimeOf(segment: Segment): number {
  return segment.facts.maxTimestampMs ?? -Infinity;
}
