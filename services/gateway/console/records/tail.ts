/**
 * Follows a topic by waiting reads. Unlike a stream they cover any number of partitions, and the reader sets the
 * pace and the size, so a firehose costs the browser no more than a few small pages a second.
 */
import { asProblem, UNREACHABLE } from '../api/request.ts';
import { MAX_FULL_TAIL_READS, MAX_TAIL_ROWS, TAIL_READ, TAIL_WAIT_MS } from '../limits.ts';
import { readNewest } from './newest.ts';
import { newestFirst, readRecords, type ShownRecord } from './shown-record.ts';

export interface Tail {
  /** The newest first. */
  readonly rows: readonly ShownRecord[];
  /** Undefined while a partition has no leader to say where it ends. Till then only the newest page is read. */
  readonly cursor: string | undefined;
  readonly fullReadCount: number;
  /** When it last jumped to the end, past records that it had not read. */
  readonly skippedAtMs?: number | undefined;
}

const LOST_POSITION = ['position_expired', 'log_truncated', 'topic_recreated'];

/** The tail after one more read. */
export async function advanceTail(topic: string, tail: Tail | undefined, signal: AbortSignal): Promise<Tail> {
  if (tail?.cursor === undefined) return startTail(topic, signal);
  if (tail.fullReadCount >= MAX_FULL_TAIL_READS)
    return { ...(await startTail(topic, signal)), skippedAtMs: Date.now() };
  try {
    const parameters = { ...TAIL_READ, cursor: tail.cursor, waitMs: TAIL_WAIT_MS };
    const { records, cursor } = await readRecords(topic, parameters, signal);
    const sizeBytes = records.reduce((sum, record) => sum + record.sizeBytes, 0);
    // One large record fills a read, and says nothing of a backlog.
    const isFull =
      records.length === TAIL_READ.limit || (records.length > 1 && sizeBytes > TAIL_READ.maxBytes / 2);
    const shown = new Set(tail.rows.map(({ id }) => id));
    const fresh = newestFirst(records.filter(({ id }) => !shown.has(id)));
    const rows = [...fresh, ...tail.rows].slice(0, MAX_TAIL_ROWS);
    return { ...tail, rows, cursor, fullReadCount: isFull ? tail.fullReadCount + 1 : 0 };
  } catch (error) {
    if (!LOST_POSITION.includes(asProblem(error).code)) throw error;
    return startTail(topic, signal);
  }
}

/** The cursor is taken first, so a record that arrives in between is read twice rather than missed. */
async function startTail(topic: string, signal: AbortSignal): Promise<Tail> {
  const first = await readRecords(topic, { ...TAIL_READ, from: 'latest' }, signal).catch((error: unknown) => {
    const { isRetriable, code } = asProblem(error);
    if (!isRetriable || code === UNREACHABLE) throw error;
    return { records: [], cursor: undefined };
  });
  const { records } = await readNewest(topic, {}, signal);
  const distinct = new Map([...first.records, ...records].map((record) => [record.id, record]));
  return {
    rows: newestFirst([...distinct.values()]).slice(0, MAX_TAIL_ROWS),
    cursor: first.cursor,
    fullReadCount: 0,
  };
}
