/** Reads of one segment. Each runs inside `Segment.lookUp`, so nothing cuts the segment meanwhile. */
import { LogDamagedError } from '../errors.ts';
import {
  baseOffset,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  findTimestamp,
  hasValidCrc,
  lastOffset,
  maxTimestamp,
  partitionLeaderEpoch,
} from '../records/index.ts';
import { follows } from '../segment/segment-index.ts';
import type { Segment } from '../segment/segment.ts';
import { SegmentSlice } from '../segment/slice.ts';
import type { LogState } from './log-state.ts';
import type { LogSlice, ReadRequest, TimestampedOffset, VerifyResult } from './log.ts';

/** A leader has held each stored batch to its own, lower limit. This one only stops a runaway. */
const READ_LIMITS = { maxDecompressedBytes: 2 ** 30 };

/** A number is a later offset to read from instead. */
export async function sliceOf(
  segment: Segment,
  request: ReadRequest,
  offset: number,
  maxOffset: number,
): Promise<LogSlice | number | undefined> {
  const first = await segment.seek(offset);
  if (request.skipsEmpty && first.endPosition - first.position === BATCH_HEADER_BYTES) {
    const laterOffset = await skipEmpty(segment, first.position, offset, maxOffset);
    if (laterOffset > offset) return laterOffset;
  }
  const maxEndPosition = Math.max(
    first.position + request.maxBytes,
    request.minOneBatch ? first.endPosition : 0,
  );
  if (first.lastOffset >= maxOffset || first.endPosition > maxEndPosition) return undefined;
  const stop = await segment.seek(maxOffset, maxEndPosition);
  if (stop.position <= first.position) throw new LogDamagedError(segment.file.path, stop.position);
  return new SegmentSlice(
    segment,
    first.position,
    stop.position - first.position,
    stop.lastOffset >= maxOffset,
  );
}

/** Where the intact, empty batches at `position` end. The last before `maxOffset` stays, to show a reader the end. */
async function skipEmpty(
  segment: Segment,
  position: number,
  offset: number,
  maxOffset: number,
): Promise<number> {
  let nextOffset = offset;
  await segment.scan(position, segment.facts.sizeBytes, (buffer, at) => {
    const endOffset = lastOffset(buffer, at) + 1;
    const isNext = baseOffset(buffer, at) <= nextOffset && nextOffset < endOffset;
    const isEmpty = batchSizeBytes(buffer, at) === BATCH_HEADER_BYTES && hasValidCrc(buffer, at);
    if (!isNext || !isEmpty || endOffset >= maxOffset) return false;
    nextOffset = endOffset;
    return true;
  });
  return nextOffset;
}

/** Copies of the checked batches from the one that reaches `offset`, until they fill `maxBytes`. */
export async function copyBatches(segment: Segment, offset: number, maxBytes: number): Promise<Buffer[]> {
  const { position: start } = await segment.seek(offset);
  const batches: Buffer[] = [];
  let nextOffset = offset;
  await segment.scan(start, segment.facts.sizeBytes, (buffer, at, position) => {
    if (position - start >= maxBytes) return false;
    if (!follows(buffer, at, nextOffset, position === start) || !hasValidCrc(buffer, at)) return false;
    batches.push(Buffer.from(buffer.subarray(at, at + batchSizeBytes(buffer, at))));
    nextOffset = lastOffset(buffer, at) + 1;
    return true;
  });
  if (batches.length === 0) throw new LogDamagedError(segment.file.path, start);
  return batches;
}

/** The segment's first record from `minOffset` on with a timestamp of at least `timestampMs`. */
export async function findByTime(
  segment: Segment,
  timestampMs: number,
  minOffset: number,
): Promise<TimestampedOffset | undefined> {
  const { sizeBytes } = segment.facts;
  let { position } = await segment.seek(Math.max(await segment.offsetBeforeTime(timestampMs), minOffset));
  while (position < sizeBytes) {
    const candidates: Buffer[] = [];
    position = await segment.scan(position, sizeBytes, (buffer, at) => {
      if (maxTimestamp(buffer, at) < timestampMs) return true;
      candidates.push(buffer.subarray(at, at + batchSizeBytes(buffer, at)));
      return false;
    });
    if (position === sizeBytes) break;
    const [batch] = candidates;
    if (!batch || !hasValidCrc(batch)) throw new LogDamagedError(segment.file.path, position);
    const found = await findTimestamp(batch, timestampMs, minOffset, READ_LIMITS);
    if (found)
      return {
        offset: found.offset,
        timestampMs: found.timestampMs,
        leaderEpoch: partitionLeaderEpoch(batch),
      };
    position += batch.length;
  }
  return undefined;
}

/** The segment's first record with the largest timestamp among those from `minOffset` on. */
export async function findLatest(
  segment: Segment,
  minOffset: number,
): Promise<TimestampedOffset | undefined> {
  const { maxTimestampMs, sizeBytes } = segment.facts;
  if (maxTimestampMs === undefined) return undefined;
  let best = await findByTime(segment, maxTimestampMs, minOffset);
  if (best) return best;

  // The latest record lies below the log start. Headers give the latest of the batches wholly above it.
  const first = await segment.seek(minOffset);
  let low = 0;
  let high = 0;
  await segment.scan(first.position, sizeBytes, (buffer, at) => {
    high = Math.max(high, maxTimestamp(buffer, at));
    if (baseOffset(buffer, at) >= minOffset) low = Math.max(low, maxTimestamp(buffer, at));
    return true;
  });
  // Only the batch that straddles the start can hold a later one, which bisection finds.
  best = await findByTime(segment, low, minOffset);
  for (let steps = 0; best && best.timestampMs < high && steps < 64; steps++) {
    const middle = Math.ceil(best.timestampMs + (high - best.timestampMs) / 2);
    const later = await findByTime(segment, middle, minOffset);
    if (later) best = later;
    else high = middle - 1;
  }
  return best;
}

/** Checks the stretch of `segment` from `fromOffset`. The segment ends at `endOffset`. */
export async function verifySegment(
  state: LogState,
  segment: Segment,
  { fromOffset, endOffset, maxBytes }: { fromOffset: number; endOffset: number; maxBytes: number },
): Promise<VerifyResult> {
  const { sizeBytes } = segment.facts;
  let start: number;
  let mayStartEarlier: boolean;
  try {
    // From the end of the batch before, since a search would step over a batch whose offset was damaged.
    const before = fromOffset <= segment.baseOffset ? undefined : await segment.seek(fromOffset - 1);
    start = before?.lastOffset === fromOffset - 1 ? before.endPosition : (before?.position ?? 0);
    mayStartEarlier = before ? before.lastOffset >= fromOffset : fromOffset <= state.logStartOffset;
  } catch (error) {
    if (error instanceof LogDamagedError)
      return { nextOffset: endOffset, damagedOffset: fromOffset, checkedBytes: 0 };
    throw error;
  }
  // No checksum covers a base offset. One that damage has lowered shows only when the next batch does not follow.
  const progress = { nextOffset: fromOffset, confirmedOffset: fromOffset, isBudgetSpent: false };
  const stoppedAt = await segment.scan(start, sizeBytes, (buffer, at, position) => {
    const last = lastOffset(buffer, at);
    if (last >= endOffset || !follows(buffer, at, progress.nextOffset, mayStartEarlier && position === start))
      return false;
    if (baseOffset(buffer, at) > progress.nextOffset) return false;
    progress.confirmedOffset = progress.nextOffset;
    progress.isBudgetSpent = position > start && position - start >= maxBytes;
    if (progress.isBudgetSpent || !hasValidCrc(buffer, at)) return false;
    if (last >= state.logStartOffset && partitionLeaderEpoch(buffer, at) !== state.epochs.epochOf(last))
      return false;
    progress.nextOffset = last + 1;
    if (baseOffset(buffer, at) >= segment.baseOffset) progress.confirmedOffset = last + 1;
    return true;
  });
  const { nextOffset, confirmedOffset, isBudgetSpent } = progress;
  const checkedBytes = stoppedAt - start;
  if (isBudgetSpent || (stoppedAt === sizeBytes && nextOffset === endOffset))
    return { nextOffset, checkedBytes };
  return { nextOffset: endOffset, damagedOffset: confirmedOffset, checkedBytes };
}
