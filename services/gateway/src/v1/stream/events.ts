import type { PartitionPosition } from '@highwater/client';
import { expectedBytesOf, JsonWriter, type ReadFormat, recordWriter } from '@highwater/record-formats';
import type { Problem } from '../../problem.ts';
import { type Cursor, encodeCursor } from '../../read/cursor.ts';
import type { TopicPage } from '../../read/read-topic.ts';

/*
 * The stream's format. Only records are unnamed events, so `onmessage` gets nothing else. Each event but a
 * problem has as its id the cursor that continues after it.
 */

export const RETRY_MS = 1000;
export const RETRY_FIELD = `retry: ${RETRY_MS}\n`;
export const KEEP_ALIVE = ':\n\n';

/** The order of a cursor's positions says only which partition is read first. Without it, equal positions give equal ids. */
export function eventId(cursor: Cursor): string {
  return encodeCursor({ ...cursor, positions: byPartition(cursor) });
}

/** It has data because some clients ignore an id that comes without. */
export function cursorEvent(id: string): string {
  return `event: cursor\nid: ${id}\ndata: {"cursor":"${id}"}\n\n`;
}

/** Not named `error`, which is what an EventSource calls a broken connection. */
export function problemEvent(problem: Problem): string {
  return `event: problem\ndata: ${JSON.stringify(problem)}\n\n`;
}

/** One event for each of the page's records. The last has `endId`, which also covers gaps that were skipped. */
export function recordEvents(topic: string, page: TopicPage, endId: string, format: ReadFormat): Buffer {
  const { records, start } = page;
  const out = new JsonWriter(expectedBytesOf(topic, records) + records.length * (endId.length + 16));
  const writeRecord = recordWriter(out, topic, format);
  const positions = byPartition(start);
  const cursor = { ...start, positions };
  let at = 0;
  for (const [index, record] of records.entries()) {
    const { partition, offset, leaderEpoch } = record;
    if (positions[at]?.partition !== partition) at = positions.findIndex((p) => p.partition === partition);
    positions[at] = { partition, offset: offset + 1, leaderEpoch: leaderEpoch < 0 ? undefined : leaderEpoch };
    out.ascii('id: ');
    out.ascii(index === records.length - 1 ? endId : encodeCursor(cursor));
    out.ascii('\ndata: ');
    const dataStart = out.size;
    writeRecord(record);
    out.unfold(dataStart);
    out.ascii('\n\n');
  }
  return out.finish();
}

function byPartition({ positions }: Cursor): PartitionPosition[] {
  return positions.toSorted((a, b) => a.partition - b.partition);
}
