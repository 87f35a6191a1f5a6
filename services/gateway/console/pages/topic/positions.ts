/** Follows where a topic's replicas are, and works out the scale to draw them on. */
import { request, topicPath } from '../../api/request.ts';
import type { Partition, ReplicaPage } from '../../api/types.ts';
import { roundStep } from '../../format.ts';
import { REMEMBERED_LOOKS } from '../../limits.ts';
import { replicaRange } from '../../records/newest.ts';

export interface WatchedPartition extends Partition {
  /** By broker, the latest log end offset that it told, which a broker that is down no longer does. */
  readonly lastEnds: ReadonlyMap<number, number>;
  /** The high watermark at the latest looks, the oldest first. */
  readonly marks: readonly { readonly atMs: number; readonly offset: number }[];
}

export interface WatchedTopic extends ReplicaPage {
  readonly first: number;
  readonly partitions: readonly WatchedPartition[];
}

/** A stretch of offsets, with the round ones to label. */
export interface Scale {
  readonly from: number;
  readonly to: number;
  readonly ticks: readonly number[];
}

const MIN_SPAN = 10;
const MARGIN = 0.12;
const MAX_TICKS = 10;

export async function lookAtReplicas(
  topic: string,
  { first, count }: { readonly first: number; readonly count: number },
  last: WatchedTopic | undefined,
  signal: AbortSignal,
): Promise<WatchedTopic> {
  const page = await request<ReplicaPage>(`${topicPath(topic)}/replicas?${replicaRange(first, count)}`, {
    signal,
  });
  const earlier = new Map(last?.id === page.id ? last.partitions.map((each) => [each.partition, each]) : []);
  const atMs = performance.now();
  const partitions = page.partitions.map((now) => remember(now, earlier.get(now.partition), atMs));
  return { ...page, first, partitions };
}

function remember(now: Partition, before: WatchedPartition | undefined, atMs: number): WatchedPartition {
  const lastEnds = new Map<number, number>();
  for (const { broker, logEndOffset } of now.replicas) {
    const end = logEndOffset ?? before?.lastEnds.get(broker);
    if (end !== undefined) lastEnds.set(broker, end);
  }
  const mark = now.highWatermark === null ? [] : [{ atMs, offset: now.highWatermark }];
  return { ...now, lastEnds, marks: [...(before?.marks ?? []), ...mark].slice(-REMEMBERED_LOOKS) };
}

/** Over the last few looks. Undefined until there are two. */
export function recordsPerSecond({ marks }: WatchedPartition): number | undefined {
  const [from, to] = [marks.at(-6) ?? marks[0], marks.at(-1)];
  if (from === undefined || to === undefined || from === to) return undefined;
  return Math.max(0, Math.round((1000 * (to.offset - from.offset)) / (to.atMs - from.atMs)));
}

/**
 * On a scale of the whole log, a replica that is a thousand records behind a billion would look level. So this
 * covers only the recent end, back to the slowest replica.
 */
export function scaleOf({ startOffset, lastEnds, marks }: WatchedPartition): Scale {
  const offsets = [...lastEnds.values(), ...marks.map(({ offset }) => offset)];
  const [low, high] = offsets.length === 0 ? [0, 0] : [Math.min(...offsets), Math.max(...offsets)];
  const span = Math.max(high - low, MIN_SPAN);
  const from = Math.max(Math.min(startOffset ?? 0, low), high - span * (1 + MARGIN));
  const to = Math.max(high, from + MIN_SPAN) + span * MARGIN;
  const step = roundStep((to - from) / MAX_TICKS);
  const firstTick = Math.ceil(from / step) * step;
  const ticks = Array.from(
    { length: Math.floor((to - firstTick) / step) + 1 },
    (_, index) => firstTick + index * step,
  );
  return { from, to, ticks };
}
