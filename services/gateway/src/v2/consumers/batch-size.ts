/**
 * Fits the polls of an instance that commits by hand to its pace. A batch that it cannot finish before its partitions
 * pass on, or before it expires, would be delivered again and again and never be committed. No I/O.
 */
import { MAX_READ_RECORDS } from '../../limits.ts';
import { nextBatchSize } from '../../pace.ts';
import {
  CAUTIOUS_POLL_RECORDS,
  FIRST_POLL_RECORDS,
  INSTANCE_EXPIRY_MS,
  UNCOMMITTED_IDLE_MS,
} from '../limits.ts';
import { type Group, type Instance, isSubscribed } from './group.ts';

export function beginBatch(instance: Instance, recordCount: number, nowMs: number): void {
  if (!instance.settings.autoCommit) instance.workload = { recordCount, deliveredAtMs: nowMs };
}

/** At a commit or a poll, whichever comes first after a delivery. */
export function endBatch(instance: Instance, group: Group, nowMs: number): void {
  const { workload } = instance;
  if (workload === undefined) return;
  const hasCompany = isSubscribed(instance) && group.instances.filter(isSubscribed).length > 1;
  const allowedMs = hasCompany ? UNCOMMITTED_IDLE_MS : INSTANCE_EXPIRY_MS;
  const size = nextBatchSize(batchSizeOf(instance, group), workload, allowedMs, nowMs);
  instance.batchSize = Math.min(size, MAX_READ_RECORDS);
  instance.workload = undefined;
  group.hasLostBatch = undefined;
}

export function batchSizeOf({ settings, batchSize }: Instance, { hasLostBatch }: Group): number {
  if (settings.autoCommit) return MAX_READ_RECORDS;
  return batchSize ?? (hasLostBatch === true ? CAUTIOUS_POLL_RECORDS : FIRST_POLL_RECORDS);
}
