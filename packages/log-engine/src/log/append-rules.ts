import {
  baseOffset,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  CURRENT_MAGIC,
  hasValidCrc,
  lastOffset,
  magic,
  maxTimestamp,
  partitionLeaderEpoch,
} from '../records/index.ts';
import { follows, MAX_INDEXED, type SegmentFacts } from '../segment/segment-index.ts';
import type { LogState } from './log-state.ts';
import type { FollowerAppendResult, LogConfig } from '../log.ts';

/**
 * Whether the batch at `at` has to start a new segment, given that `pendingBytes` go into this one first.
 * As in Kafka, a segment's age is the span of its timestamps, and our own clock counts only without them.
 */
export function needsNewSegment(
  segment: Readonly<SegmentFacts>,
  pendingBytes: number,
  buffer: Buffer,
  at: number,
  config: LogConfig,
  nowMs: number,
): boolean {
  const sizeBytes = segment.sizeBytes + pendingBytes;
  if (sizeBytes === 0) return false;
  if (sizeBytes + batchSizeBytes(buffer, at) > Math.min(config.segmentBytes, MAX_INDEXED)) return true;
  if (lastOffset(buffer, at) - segment.baseOffset > MAX_INDEXED) return true;
  if (segment.sizeBytes === 0) return false;
  const { firstTimestampMs, firstAppendMs } = segment;
  const ageMs =
    firstTimestampMs === undefined ? nowMs - firstAppendMs : maxTimestamp(buffer, at) - firstTimestampMs;
  return ageMs > config.segmentMs;
}

/** How many leading bytes of a leader's reply a follower may append, or why it must take none. */
export function checkReplicated(
  state: LogState,
  recordSet: Buffer,
  maxLeaderEpoch: number,
): FollowerAppendResult {
  const isLogEmpty = state.segments.length === 1 && state.active.facts.sizeBytes === 0;
  let nextOffset = state.logEndOffset;
  let epoch = state.lastBatchEpoch ?? 0;
  let at = 0;
  while (at + BATCH_HEADER_BYTES <= recordSet.length) {
    const sizeBytes = batchSizeBytes(recordSet, at);
    if (at + sizeBytes > recordSet.length) break;
    if (magic(recordSet, at) !== CURRENT_MAGIC || !hasValidCrc(recordSet, at))
      return corrupt(recordSet, at, 'fails its checksum');
    const batchEpoch = partitionLeaderEpoch(recordSet, at);
    if (batchEpoch > maxLeaderEpoch) break;
    // No checksum covers the base offset, so damage there shows only as a gap. Compaction leaves none.
    if (
      baseOffset(recordSet, at) > nextOffset ||
      !follows(recordSet, at, nextOffset, isLogEmpty && at === 0)
    ) {
      return corrupt(recordSet, at, `cannot come next in a log that ends at ${nextOffset}`);
    }
    if (batchEpoch < epoch)
      return corrupt(recordSet, at, `has leader epoch ${batchEpoch} after epoch ${epoch}`);
    nextOffset = lastOffset(recordSet, at) + 1;
    epoch = batchEpoch;
    at += sizeBytes;
  }
  return { kind: 'appended', sizeBytes: at };
}

function corrupt(recordSet: Buffer, at: number, problem: string): FollowerAppendResult {
  const message = `The batch at offset ${baseOffset(recordSet, at)} ${problem}`;
  return { kind: 'refused', error: 'CORRUPT_MESSAGE', message };
}
