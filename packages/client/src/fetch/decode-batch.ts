import {
  CorruptBatchError,
  isControl,
  lastOffset,
  partitionLeaderEpoch,
  readCheckedRecords,
} from '@highwater/log-engine/records';
import { KafkaError, messageOf, namePartition } from '../errors.ts';
import type { ConsumerRecord, Position, TopicPartition } from '../types.ts';

/** Far above any batch that a stock producer makes, and well below what would exhaust the process. */
const LIMITS = { maxDecompressedBytes: 512 * 1024 * 1024 };

type Location = TopicPartition & { readonly offset: number };

/**
 * Returns the records from `from.offset` on of a batch that has been checked. A control batch, which stands for
 * markers and aborted batches, has none. A batch that cannot be read gives an error, never a rejection.
 */
export async function decodeBatch(batch: Buffer, from: Location): Promise<ConsumerRecord[] | KafkaError> {
  const { topic, partition } = from;
  try {
    if (isControl(batch)) return [];
    const stored = await readCheckedRecords(batch, LIMITS);
    const leaderEpoch = partitionLeaderEpoch(batch);
    const records: ConsumerRecord[] = [];
    for (const { offset, timestampMs, key, value, headers } of stored) {
      if (offset < from.offset) continue;
      records.push({ topic, partition, offset, leaderEpoch, timestamp: timestampMs, key, value, headers });
    }
    return records;
  } catch (cause) {
    return unreadable(from, cause);
  }
}

/** Compaction can remove a batch's last records, so this may lie further on than its last record says. */
export function positionAfterBatch(batch: Buffer): Position {
  return positionAfter({ offset: lastOffset(batch), leaderEpoch: partitionLeaderEpoch(batch) });
}

export function positionAfter({ offset, leaderEpoch }: { offset: number; leaderEpoch: number }): Position {
  return { offset: offset + 1, leaderEpoch: leaderEpoch < 0 ? undefined : leaderEpoch };
}

export function unreadable({ topic, partition, offset }: Location, cause: unknown): KafkaError {
  const message = `${namePartition(topic, partition)} cannot be read at offset ${offset}: ${messageOf(cause)}`;
  const code = cause instanceof CorruptBatchError ? 'CORRUPT_MESSAGE' : 'CLIENT_ERROR';
  return new KafkaError(code, message, { cause, location: { topic, partition, offset } });
}
