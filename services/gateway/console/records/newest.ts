/** Pages backwards through a topic. The API reads only forwards, so each partition is read from just before its end. */
import { request, topicPath } from '../api/request.ts';
import type { ReplicaPage } from '../api/types.ts';
import { MAX_LISTED_PARTITIONS, MAX_NEWEST_PARTITIONS, PAGE_BYTES, ROWS_PER_PAGE } from '../limits.ts';
import { newestFirst, readRecords, type RecordPage, type ShownRecord } from './shown-record.ts';

const WINDOW_GROWTH = 4;
/** Of one partition for one page. The next page goes on from there. */
const MAX_READS = 40;

/** The offsets of a partition that are still to be shown, from `start` up to but without `end`. */
interface OffsetRange {
  readonly partition: number;
  readonly start: number;
  readonly end: number;
}

export interface NewestPage {
  readonly records: ShownRecord[];
  /** The `before` of the next page, as `partition-offset` pairs in the order in which to read them. Undefined at the start. */
  readonly next: string | undefined;
  /** Partitions that were left out, because no leader told their offsets. */
  readonly missingCount: number;
}

export async function readNewest(
  topic: string,
  { partition, before }: { readonly partition?: number | undefined; readonly before?: string | undefined },
  signal: AbortSignal,
): Promise<NewestPage> {
  const range = partition === undefined ? `limit=${MAX_LISTED_PARTITIONS}` : replicaRange(partition, 1);
  const { partitions } = await request<ReplicaPage>(`${topicPath(topic)}/replicas?${range}`, { signal });
  const whole = new Map<number, OffsetRange>();
  for (const { partition: index, startOffset: start, readableOffset: end } of partitions)
    if (start !== null && end !== null) whole.set(index, { partition: index, start, end });

  const unread = (before === undefined ? [...whole.values()] : resume(before, whole)).filter(hasRecords);
  const due = unread.slice(0, MAX_NEWEST_PARTITIONS);
  const reads = await Promise.all(due.map((offsets) => readEnd(topic, offsets, due.length, signal)));
  const left = [...unread.slice(due.length), ...reads.map(({ rest }) => rest).filter(hasRecords)];
  return {
    records: newestFirst(reads.flatMap(({ records }) => records)),
    next:
      left.length === 0 ? undefined : left.map((offsets) => `${offsets.partition}-${offsets.end}`).join('.'),
    missingCount: partitions.length - whole.size,
  };
}

/** The query for `count` partitions' replicas, from `first` on. */
export function replicaRange(first: number, count: number): string {
  return first === 0 ? `limit=${count}` : `after=${first - 1}&limit=${count}`;
}

function hasRecords({ start, end }: OffsetRange): boolean {
  return end > start;
}

function resume(before: string, whole: ReadonlyMap<number, OffsetRange>): OffsetRange[] {
  return Array.from(before.matchAll(/(\d+)-(\d+)/g)).flatMap(([, partition, end]) => {
    const offsets = whole.get(Number(partition));
    return offsets ? { ...offsets, end: Math.min(offsets.end, Number(end)) } : [];
  });
}

/**
 * Takes at most this partition's share of a page, from its newest records. If large records stop a read short of the
 * end, it starts nearer to it. If it finds only markers and transactions that are open or aborted, it goes further back.
 */
async function readEnd(
  topic: string,
  offsets: OffsetRange,
  shareCount: number,
  signal: AbortSignal,
): Promise<{ records: ShownRecord[]; rest: OffsetRange }> {
  const { partition, start } = offsets;
  const maxBytes = Math.floor(PAGE_BYTES / shareCount);
  const maxRecords = Math.floor(ROWS_PER_PAGE / shareCount);
  let { end } = offsets;
  let offsetCount = maxRecords;
  let growth = WINDOW_GROWTH;
  for (let reads = 0; reads < MAX_READS && end > start; reads++) {
    offsetCount = Math.min(offsetCount, end - start);
    const offset = end - offsetCount;
    const limit = Math.min(offsetCount, maxRecords);
    const page = await readRecords(topic, { partition, offset, limit, maxBytes }, signal);
    const records = page.records.filter((record) => record.offset < end);
    if (await isCutShort(topic, page, end, signal)) {
      offsetCount = Math.min(Math.floor(offsetCount / 2), records.length < limit ? records.length : Infinity);
      growth = 1;
      continue;
    }
    end = offset;
    if (records.length > 0) return { records, rest: { ...offsets, end } };
    offsetCount *= growth;
  }
  return { records: [], rest: { ...offsets, end } };
}

/** The offsets after a page's last record may hold none, which only a further read can tell. */
async function isCutShort(
  topic: string,
  page: RecordPage,
  end: number,
  signal: AbortSignal,
): Promise<boolean> {
  if ((page.records.at(-1)?.offset ?? end) >= end - 1) return false;
  const [next] = (await readRecords(topic, { cursor: page.cursor, limit: 1 }, signal)).records;
  return next !== undefined && next.offset < end;
}
