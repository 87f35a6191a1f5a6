/**
 * Fits the polls of an instance to its pace. A batch that it cannot finish before its partitions pass on, or before
 * it expires, would be delivered again and again and never be committed. No I/O.
 */
import { nextBatchSize } from '../../batch-pacing.ts';
import { MAX_READ_RECORDS } from '../../limits.ts';
import { CAUTIOUS_POLL_RECORDS, FIRST_POLL_RECORDS, INSTANCE_EXPIRY_MS } from '../limits.ts';
import { type Group, type Instance, isSubscribed, uncommittedIdleMs } from './group.ts';

/** At a commit or a poll, whichever comes first after a delivery. */
export function endBatch(instance: Instance, group: Group, nowMs: number): void {
  const { workload } = instance;
  if (workload === undefined) return;
  if (instance.settings.autoCommit)
    instance.longestBatchMs = Math.max(instance.longestBatchMs ?? 0, nowMs - workload.deliveredAtMs);
  const allowedMs = sharesPartitions(instance, group) ? uncommittedIdleMs(instance) : INSTANCE_EXPIRY_MS;
  const size = nextBatchSize(batchSizeOf(instance, group), workload, allowedMs, nowMs);
  instance.batchSize = Math.min(size, MAX_READ_RECORDS);
  instance.workload = undefined;
  group.hasLostBatch = undefined;
}

export function batchSizeOf(instance: Instance, group: Group): number {
  if (instance.batchSize !== undefined) return instance.batchSize;
  if (group.hasLostBatch === true) return CAUTIOUS_POLL_RECORDS;
  // With default settings, the first poll of a lone instance returns all that is there.
  const isUnpaced = instance.settings.autoCommit && !sharesPartitions(instance, group);
  return isUnpaced ? MAX_READ_RECORDS : FIRST_POLL_RECORDS;
}

function sharesPartitions(instance: Instance, group: Group): boolean {
  return isSubscribed(instance) && group.instances.filter(isSubscribed).length > 1;
}
