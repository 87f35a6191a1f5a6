/** Committed offsets. Nothing in this folder knows how a group's members are kept: its callers say who may commit. */
import type { ClusterView } from '@highwater/metadata';
import {
  ErrorCode,
  type OffsetCommit,
  type OffsetDelete,
  randomUuid,
  type RequestOf,
  type ResponseInit,
  ZERO_UUID,
} from '@highwater/protocol';
import { textBytes } from '../../coordinator/memory-budget.ts';
import type { Environment } from '../../coordinator/state-machine.ts';
import { type CommittedOffset, fitsOneBatch, type OffsetName, type OffsetRecord } from './records.ts';

/** By group, topic name and partition. It holds no empty map. */
export type OffsetTable<Value = CommittedOffset> = Map<string, Map<string, Map<number, Value>>>;
type TopicOffsets = ReadonlyMap<number, CommittedOffset>;
export type GroupOffsets<Value = CommittedOffset> = ReadonlyMap<string, ReadonlyMap<number, Value>>;

export type Commit = Omit<RequestOf<typeof OffsetCommit>, 'retentionTimeMs'> & {
  readonly retentionTimeMs?: number;
};
export type CommitReply = ResponseInit<typeof OffsetCommit>['topics'];
export type Deletion = RequestOf<typeof OffsetDelete>;
export type DeletionReply = ResponseInit<typeof OffsetDelete>;

const MINUTE_MS = 60_000;
/** What a commit gives as its retention time, and what is stored as its expiry, to leave both to the broker. */
const DEFAULT_RETENTION = -1;
/** About what each takes on the heap, beside its strings. */
const OFFSET_BYTES = 256;
const TOPIC_BYTES = 512;

/** Null deletes the entry. */
export function setEntry<Value>(
  table: OffsetTable<Value>,
  { groupId, topic, partition }: OffsetName,
  value: Value | null,
): void {
  const topics = table.get(groupId) ?? new Map<string, Map<number, Value>>();
  const partitions = topics.get(topic) ?? new Map<number, Value>();
  if (value === null) partitions.delete(partition);
  else partitions.set(partition, value);
  if (partitions.size === 0) topics.delete(topic);
  else topics.set(topic, partitions);
  if (topics.size === 0) table.delete(groupId);
  else table.set(groupId, topics);
}

/**
 * Each partition is accepted or refused by itself, unless no batch could hold them. A rewind is legal.
 * `growthOf` is for offsets that do not go straight into `offsets`.
 */
export function commit(
  offsets: GroupOffsets,
  request: Commit,
  { nowMs, random, cluster, config, memory, maxBytes }: Environment,
  growthOf?: (metadata: string) => number,
): { records?: OffsetRecord[]; reply: CommitReply } {
  const { groupId, topics, retentionTimeMs = DEFAULT_RETENTION } = request;
  const commitTimestampMs = Math.floor(nowMs);
  const expireTimestampMs =
    retentionTimeMs === DEFAULT_RETENTION
      ? DEFAULT_RETENTION
      : Math.min(Math.max(0, commitTimestampMs + retentionTimeMs), Number.MAX_SAFE_INTEGER);
  const stamp = { commitTimestampMs, expireTimestampMs, revision: randomUuid(random) };
  const records: OffsetRecord[] = [];
  const reply = topics.map((named) => {
    const { name: topic, topicId: namedId } = named;
    let stored = offsets.get(topic);
    return answerEach(named, (given) => {
      const { partitionIndex: partition, committedOffset: offset, committedLeaderEpoch: leaderEpoch } = given;
      const metadata = given.committedMetadata ?? '';
      const topicId = topicIdOf(cluster, topic, partition);
      // An offset from an earlier topic of this name would make the group skip records of this one.
      if (topicId === undefined || (namedId !== ZERO_UUID && namedId !== topicId))
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
      if (metadata.length > config.offsetMetadataMaxBytes) return ErrorCode.OFFSET_METADATA_TOO_LARGE;
      const growthBytes = growthOf?.(metadata) ?? offsetGrowth(stored, partition, metadata);
      if (!memory.admit(growthBytes, stored?.has(partition) === true)) return ErrorCode.POLICY_VIOLATION;
      // The topic's own memory is asked for only once.
      stored ??= new Map();
      const value = { offset, leaderEpoch, metadata, topicId, ...stamp };
      records.push({ kind: 'offset', groupId, topic, partition, value });
      return ErrorCode.NONE;
    });
  });
  if (fitsOneBatch(records, maxBytes)) return { records, reply };
  return { reply: refusedCommit(request, ErrorCode.INVALID_COMMIT_OFFSET_SIZE, cluster) };
}

export function refusedCommit({ topics }: Commit, errorCode: number, cluster: ClusterView): CommitReply {
  return topics.map((topic) =>
    answerEach(topic, ({ partitionIndex }) =>
      topicIdOf(cluster, topic.name, partitionIndex) === undefined
        ? ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        : errorCode,
    ),
  );
}

/** Deletes the named offsets, but for those of the topics that members may be reading. */
export function deleteNamed(
  offsets: GroupOffsets<unknown>,
  { groupId, topics }: Deletion,
  subscribed: ReadonlySet<string>,
  { cluster, maxBytes }: Environment,
): { records?: OffsetRecord[]; reply: DeletionReply } {
  const records: OffsetRecord[] = [];
  const deleted = topics.map(({ name: topic, partitions }) =>
    answerEach({ name: topic, partitions }, ({ partitionIndex: partition }) => {
      if (topicIdOf(cluster, topic, partition) === undefined) return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
      if (subscribed.has(topic)) return ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC;
      if (offsets.get(topic)?.has(partition))
        records.push({ kind: 'offset', groupId, topic, partition, value: null });
      return ErrorCode.NONE;
    }),
  );
  if (fitsOneBatch(records, maxBytes)) return { records, reply: { topics: deleted } };
  return { reply: { errorCode: ErrorCode.RECORD_LIST_TOO_LARGE, topics: [] } };
}

function answerEach<Partition extends { readonly partitionIndex: number }>(
  { name, topicId, partitions }: { name: string; topicId?: string; partitions: readonly Partition[] },
  errorCodeOf: (partition: Partition) => number,
): CommitReply[number] & { name: string } {
  const answers = partitions.map((one) => ({
    partitionIndex: one.partitionIndex,
    errorCode: errorCodeOf(one),
  }));
  return { name, topicId, partitions: answers };
}

/** Undefined if there is no such partition. */
export function topicIdOf(cluster: ClusterView, topic: string, partition: number): string | undefined {
  return cluster.topicsByName.get(topic)?.partitions[partition]?.topicId;
}

/** The records that delete some of a group's offsets. */
export function* tombstones<Value>(
  groupId: string,
  offsets: GroupOffsets<Value>,
  isDue: (topic: string, offset: Value, partition: number) => boolean,
): Generator<OffsetRecord> {
  for (const [topic, partitions] of offsets) {
    for (const [partition, offset] of partitions)
      if (isDue(topic, offset, partition)) yield { kind: 'offset', groupId, topic, partition, value: null };
  }
}

/** False once its topic is deleted, so that a new topic of that name starts with no offsets. */
export function isCurrent({ topicId }: CommittedOffset, cluster: ClusterView): boolean {
  return !cluster.deletedTopicIds.has(topicId);
}

export function retentionMs({ config }: Environment): number {
  return config.offsetsRetentionMinutes * MINUTE_MS;
}

/** Retention counts from the commit or from the group's last use, whichever is later (KIP-211). */
export function hasExpired(offset: CommittedOffset, usedAtMs: number, env: Environment): boolean {
  if (offset.expireTimestampMs >= 0) return offset.expireTimestampMs <= env.nowMs;
  return Math.max(offset.commitTimestampMs, usedAtMs) + retentionMs(env) <= env.nowMs;
}

/** By how much a commit of this metadata would grow the heap. */
export function offsetGrowth(
  partitions: TopicOffsets | undefined,
  partition: number,
  metadata: string,
): number {
  const stored = partitions?.get(partition);
  if (stored !== undefined) return textBytes(metadata) - textBytes(stored.metadata);
  return OFFSET_BYTES + textBytes(metadata) + (partitions === undefined ? TOPIC_BYTES : 0);
}

export function offsetsBytes(offsets: GroupOffsets): number {
  let sizeBytes = offsets.size * TOPIC_BYTES;
  for (const partitions of offsets.values())
    for (const { metadata } of partitions.values()) sizeBytes += OFFSET_BYTES + textBytes(metadata);
  return sizeBytes;
}
