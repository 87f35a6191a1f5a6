import { Lifetime, type ListedOffset, listOffsets, type OffsetQuery } from '@highwater/client';
import type { Brokers } from './brokers.ts';

/** Where a reader starts. `latest` is the last stable offset, since a later start would tear an open transaction. */
export function findReadStarts(
  { cluster }: Brokers,
  topic: string,
  partitions: readonly number[],
  query: OffsetQuery,
): Promise<ListedOffset[]> {
  const lookup = { topic, partitions, query, timeoutMs: cluster.settings.requestTimeoutMs };
  return listOffsets(cluster, new Lifetime(cluster.settings), {
    ...lookup,
    isolationLevel: 'read_committed',
  });
}
