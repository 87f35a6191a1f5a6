/**
 * Offsets that were stored in a transaction, and count only once its marker commits them (KIP-447).
 *
 * Of the records of one partition that count, the one with the highest log offset wins, whichever marker comes last,
 * and a tombstone is such a record. Compaction keeps just that one, so a compacted log gives the same state.
 */
import type { Marker } from '@highwater/log-engine';
import { textBytes } from '../../coordinator/memory-budget.ts';
import type { ReadOnly } from '../../coordinator/state-machine.ts';
import { type GroupOffsets, offsetGrowth, type OffsetTable, setEntry } from './offsets.ts';
import type { CommittedOffset, OffsetName, OffsetRecord } from './records.ts';

/** About what one takes on the heap with its maps, which is more than it takes once it is committed. */
const PENDING_BYTES = 1024;

interface PendingOffset extends OffsetName {
  readonly value: CommittedOffset;
  readonly logOffset: number;
  /** A later record counts already, so this one never will. */
  isSuperseded: boolean;
}

/** By producer id. */
type Writes = Map<number, PendingOffset>;
export type GroupPending = GroupOffsets<ReadOnly<Writes>>;

export interface OffsetState {
  readonly offsets: OffsetTable;
  readonly pending: OffsetTable<Writes>;
  /** By producer id and then by `textOf`, the same pending offsets. */
  readonly transactions: Map<number, Map<string, PendingOffset>>;
}

/** A topic's name has no space, so no two names have the same text. */
function textOf({ groupId, topic, partition }: OffsetName): string {
  return `${partition} ${topic} ${groupId}`;
}

function writesOf({ pending }: OffsetState, { groupId, topic, partition }: OffsetName): Writes | undefined {
  return pending.get(groupId)?.get(topic)?.get(partition);
}

export function replayOffset(
  state: OffsetState,
  record: OffsetRecord,
  logOffset: number,
  producerId: number,
): void {
  const { groupId, topic, partition, value } = record;
  if (value === null) {
    setEntry(state.offsets, record, null);
    for (const writerId of writesOf(state, record)?.keys() ?? []) forget(state, record, writerId);
  } else if (producerId < 0) {
    apply(state, record, value, logOffset);
  } else {
    const offset = { groupId, topic, partition, value, logOffset, isSuperseded: false };
    const writes = writesOf(state, record) ?? new Map<number, PendingOffset>();
    const transaction = state.transactions.get(producerId) ?? new Map<string, PendingOffset>();
    setEntry(state.pending, record, writes.set(producerId, offset));
    state.transactions.set(producerId, transaction.set(textOf(record), offset));
  }
}

export function endTransaction(
  state: OffsetState,
  { producerId, isCommit }: Marker,
): { groupIds: Set<string>; freedBytes: number } {
  const groupIds = new Set<string>();
  let freedBytes = 0;
  for (const offset of state.transactions.get(producerId)?.values() ?? []) {
    const { groupId, topic, partition, value } = offset;
    groupIds.add(groupId);
    forget(state, offset, producerId);
    freedBytes += pendingOffsetBytes(groupId, value.metadata);
    if (!isCommit || offset.isSuperseded) continue;
    freedBytes -= offsetGrowth(state.offsets.get(groupId)?.get(topic), partition, value.metadata);
    apply(state, offset, value, offset.logOffset);
  }
  return { groupIds, freedBytes };
}

function apply(state: OffsetState, name: OffsetName, value: CommittedOffset, logOffset: number): void {
  setEntry(state.offsets, name, value);
  for (const other of writesOf(state, name)?.values() ?? [])
    other.isSuperseded ||= other.logOffset < logOffset;
}

function forget(state: OffsetState, name: OffsetName, producerId: number): void {
  const writes = writesOf(state, name);
  writes?.delete(producerId);
  if (writes?.size === 0) setEntry(state.pending, name, null);
  const transaction = state.transactions.get(producerId);
  transaction?.delete(textOf(name));
  if (transaction?.size === 0) state.transactions.delete(producerId);
}

/** The partitions that have an offset of either kind, which are those that a deletion must cover. */
export function withPending(offsets: GroupOffsets, pending: GroupPending): GroupOffsets<unknown> {
  const all = new Map<string, ReadonlyMap<number, unknown>>(offsets);
  for (const [topic, partitions] of pending)
    all.set(topic, new Map([...(all.get(topic) ?? []), ...partitions]));
  return all;
}

export function pendingOffsetBytes(groupId: string, metadata: string): number {
  return PENDING_BYTES + 2 * textBytes(groupId) + textBytes(metadata);
}

export function pendingBytes(pending: GroupPending): number {
  let sizeBytes = 0;
  for (const partitions of pending.values()) {
    for (const writes of partitions.values())
      for (const { groupId, value } of writes.values())
        sizeBytes += pendingOffsetBytes(groupId, value.metadata);
  }
  return sizeBytes;
}
