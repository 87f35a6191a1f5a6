import type { LogState } from '../log/log-state.ts';
import type { CompactionConfig, LogConfig } from '../log.ts';
import type { BatchStart } from '../segment/recent-batches.ts';
import { latestTimeOf, MAX_INDEXED, type SegmentFacts } from '../segment/segment-index.ts';
import type { Segment } from '../segment/segment.ts';

export interface CleaningPlan {
  /** Where a segment starts. All below it is stable, and old enough. */
  readonly endOffset: number;
  /** Tombstones and markers below this offset go. */
  readonly expiredOffset: number;
  /** If given, only this segment is cleaned. It loses the batches before `kept`, which is the log start and `endOffset`. */
  readonly trimmed?: { readonly segment: Segment; readonly kept: BatchStart };
}

/** Undefined while a cleaning is not worth its cost. */
export function planCleaning(
  state: LogState,
  config: CompactionConfig,
  nowMs: number,
): CleaningPlan | undefined {
  const { cleaning, stableOffset } = state;
  let endOffset = 0;
  let sizeBytes = 0;
  let dirtyBytes = 0;
  let isUrgent = false;
  for (const { facts } of state.segments.slice(0, -1)) {
    const isYoung = config.minCompactionLagMs > 0 && nowMs - latestTimeOf(facts) < config.minCompactionLagMs;
    if (facts.nextOffset > stableOffset || isYoung) break;
    endOffset = facts.nextOffset;
    sizeBytes += facts.sizeBytes;
    if (facts.nextOffset <= cleaning.cleanedOffset) continue;
    dirtyBytes += facts.sizeBytes;
    isUrgent ||= isOverdue(facts, config, nowMs);
  }
  const expiredOffset = cleaning.expiredOffset(nowMs - config.deleteRetentionMs, endOffset);
  const isDirty = dirtyBytes > 0 && dirtyBytes >= config.minCleanableDirtyRatio * sizeBytes;
  return isDirty || isUrgent || expiredOffset > 0 ? { endOffset, expiredOffset } : undefined;
}

/** Whether a segment's first record has waited for `max.compaction.lag.ms`. */
export function isOverdue(facts: SegmentFacts, config: CompactionConfig, nowMs: number): boolean {
  return (
    facts.sizeBytes > 0 &&
    nowMs - (facts.firstTimestampMs ?? facts.firstAppendMs) >= config.maxCompactionLagMs
  );
}

/**
 * The segments from `fromOffset` that are to become one. It is empty if none starts below `endOffset`.
 * Retention goes by a segment's newest record, so where it applies, old records are not joined to new ones.
 */
export function nextGroup(
  state: LogState,
  config: LogConfig,
  fromOffset: number,
  endOffset: number,
): Segment[] {
  const maxSpanMs = config.retentionMs === Infinity ? Infinity : config.segmentMs;
  const group: Segment[] = [];
  let sizeBytes = 0;
  for (const segment of state.segments.slice(state.floorSegment(fromOffset), -1)) {
    const { facts } = segment;
    const first = group[0]?.facts;
    sizeBytes += facts.sizeBytes;
    const fits =
      first === undefined ||
      (sizeBytes <= Math.min(config.segmentBytes, MAX_INDEXED) &&
        facts.nextOffset - first.baseOffset <= MAX_INDEXED &&
        latestTimeOf(facts) - (first.firstTimestampMs ?? latestTimeOf(first)) <= maxSpanMs);
    if (facts.baseOffset >= endOffset || !fits) break;
    group.push(segment);
  }
  return group;
}
