import type { CompactionOptions, CompactionResult, LogConfig } from '../log.ts';
import { checkBatches } from '../log/batch-checks.ts';
import type { LogState } from '../log/log-state.ts';
import { BATCH_HEADER_BYTES } from '../records/index.ts';
import type { BatchLocation, BatchStart } from '../segment/recent-batches.ts';
import type { Segment } from '../segment/segment.ts';
import { type CleanableLog, Cleaner } from './cleaner.ts';

/** A file system frees whole blocks. */
const MIN_TRIMMED_BYTES = 4096;
/** On a disk that stays full, records expire all the time, and each few would otherwise cost a copy. */
const MAX_COPIED_PER_TRIMMED_BYTE = 4;

/**
 * Retention by whole segments frees nothing while the oldest one holds a record that must stay. For a full disk,
 * this applies it by batches: the log start moves into that segment, and a copy without the front replaces it.
 */
export async function trimOldestSegment(
  log: CleanableLog,
  options: CompactionOptions,
  roomBytes: number,
): Promise<CompactionResult> {
  const { state, checkpointer } = log;
  const { truncationCount } = checkpointer;
  const segment = state.segments[0] ?? state.active;
  const isCurrent = (): boolean =>
    checkpointer.truncationCount === truncationCount && state.segments[0] === segment;
  const last = await segment.lookUp(() => lastObsoleteBatch(state, segment, log.config()));
  if (last === undefined || !isCurrent() || !checkpointer.isUsable) return { kind: 'idle' };
  const keptBytes = segment.facts.sizeBytes - last.endPosition;
  if (last.endPosition < MIN_TRIMMED_BYTES + keptBytes / MAX_COPIED_PER_TRIMMED_BYTE) return { kind: 'idle' };
  if (keptBytes > roomBytes) {
    const problem = `The ${keptBytes} bytes that retention keeps of the oldest segment do not fit in the ${roomBytes} that are left. Lower retention further.`;
    return { kind: 'failed', cause: new Error(problem) };
  }
  const endOffset = last.lastOffset + 1;
  const kept = { position: last.endPosition, firstOffset: endOffset };
  const isBoundary = await segment.lookUp(() => startsBatch(state, segment, kept));
  if (!isCurrent()) return { kind: 'aborted' };
  if (!isBoundary) return { kind: 'damaged', offset: last.firstOffset };
  await checkpointer.commit(() => {
    if (!isCurrent()) return undefined;
    if (segment === state.active) checkpointer.roll();
    state.advanceStart(endOffset);
    return [];
  });
  if (!isCurrent()) return { kind: 'aborted' };
  return new Cleaner(log, { endOffset, expiredOffset: 0, trimmed: { segment, kept } }, options).run();
}

/** A seek counts offsets by headers that it has not checked, so the next header must agree before records are given up. */
async function startsBatch(state: LogState, segment: Segment, start: BatchStart): Promise<boolean> {
  const { sizeBytes, nextOffset } = segment.facts;
  if (start.position === sizeBytes) return start.firstOffset === nextOffset;
  const endPosition = Math.min(start.position + BATCH_HEADER_BYTES, sizeBytes);
  return (await checkBatches(state, segment, start, { endPosition })).stop !== 'damage';
}

/** The last of the committed batches at the front of the oldest segment that the start offset, time or size gives up. */
async function lastObsoleteBatch(
  state: LogState,
  segment: Segment,
  { retentionMs, retentionBytes }: LogConfig,
): Promise<BatchLocation | undefined> {
  const { highWatermark, logStartOffset, context } = state;
  const excessBytes = state.sizeBytes - retentionBytes;
  const positionOf = async (offset: number): Promise<number> =>
    offset > segment.baseOffset ? (await segment.seek(Math.min(offset, highWatermark))).position : 0;
  const bySize = excessBytes > 0 ? (await segment.seek(highWatermark, excessBytes)).position : 0;
  let keptPosition = Math.max(await positionOf(logStartOffset), bySize);
  const expiredMs = context.clock.nowMs() - retentionMs;
  const byTime = retentionMs === Infinity ? 0 : await positionOf(await segment.offsetBeforeTime(expiredMs));
  if (byTime > keptPosition) {
    // The time index passes over batches without timestamps. Those may be as young as the segment's last append.
    const isIdle = segment.facts.lastAppendMs < expiredMs;
    keptPosition = isIdle ? byTime : await segment.skipTimestamped(keptPosition, byTime);
  }
  return keptPosition === 0 ? undefined : segment.seek(highWatermark, keptPosition - 1);
}
