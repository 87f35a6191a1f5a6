/** Reads the partitions that a poll has reserved, from their committed offsets. */
import {
  type KafkaError,
  type PartitionRead,
  payloadBytesOf,
  type WorkerCommit,
  type WorkerOffset,
} from '@highwater/client';
import type { Brokers } from '../../brokers/brokers.ts';
import { byTopic } from '../../by-topic.ts';
import { BROKER_TIMEOUT_MS } from '../../limits.ts';
import type { Page } from './leases.ts';

export interface PageLimits {
  readonly maxRecords: number;
  readonly maxBytes: number;
  readonly signal: AbortSignal;
}

/** A committed offset that the log no longer has, and where the group goes on instead. */
export interface Gap {
  readonly topic: string;
  readonly partition: number;
  readonly reason: 'position_expired' | 'log_truncated';
  readonly offset: number;
  readonly resumeOffset: number;
}

export interface ReservedRead {
  readonly pages: Page[];
  /** Offsets that must move though there is nothing to deliver. */
  readonly moves: WorkerCommit[];
  readonly gaps: Gap[];
  failure: KafkaError | undefined;
}

export async function readReserved(
  { reader }: Brokers,
  offsets: readonly WorkerOffset[],
  limits: PageLimits,
): Promise<ReservedRead> {
  const reading: ReservedRead = { pages: [], moves: [], gaps: [], failure: undefined };
  let { maxRecords, maxBytes } = limits;
  for (const [topic, partitions] of byTopic(offsets)) {
    if (maxRecords <= 0 || maxBytes <= 0) break;
    const request = { topic, topicId: partitions[0]?.topicId, partitions, signal: limits.signal };
    const { partitions: reads } = await reader.read({
      ...request,
      maxRecords,
      maxBytes,
      waitMs: 0,
      timeoutMs: BROKER_TIMEOUT_MS,
    });
    const records = reads.flatMap((read) => (read.status === 'ok' ? read.records : []));
    maxRecords -= records.length;
    maxBytes -= records.reduce((sum, record) => sum + payloadBytesOf(record), 0);
    // A record over the limit comes alone.
    if (maxBytes < 0 && reading.pages.length > 0) break;
    for (const [index, read] of reads.entries()) {
      const from = partitions[index];
      if (from !== undefined) add(reading, from, read);
    }
  }
  return reading;
}

function add(reading: ReservedRead, from: WorkerOffset, read: PartitionRead): void {
  const { topic, topicId, partition, offset, revision } = from;
  const moveTo = (to: number, leaderEpoch?: number): void => {
    reading.moves.push({ topic, topicId, partition, offset: to, leaderEpoch, expectedRevision: revision });
  };
  const resumeAt = (resumeOffset: number): void => {
    const reason = resumeOffset > offset ? 'position_expired' : 'log_truncated';
    reading.gaps.push({ topic, partition, reason, offset, resumeOffset });
    moveTo(resumeOffset);
  };
  switch (read.status) {
    case 'ok': {
      const { records, nextOffset: endOffset, nextLeaderEpoch: endLeaderEpoch } = read;
      const delivery = {
        topic,
        topicId,
        partition,
        startOffset: offset,
        revision,
        endOffset,
        endLeaderEpoch,
      };
      if (records.length > 0) reading.pages.push({ delivery, records });
      else if (endOffset > offset) moveTo(endOffset, endLeaderEpoch);
      return;
    }
    case 'out-of-range':
      return resumeAt(offset < read.logStartOffset ? read.logStartOffset : read.highWatermark);
    case 'diverged':
      return resumeAt(read.endOffset);
    case 'error':
      reading.failure ??= read.error;
      return;
    case 'recreated':
      // The next attempt finds the new topic.
      return;
  }
}
