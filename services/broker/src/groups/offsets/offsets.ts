/** Committed offsets. Nothing in this folder knows how a group's members are kept: its callers say who may commit. */
import type { ClusterView } from '@highwater/metadata';
import {
  ErrorCode,
  type OffsetCommit,
  randomUuid,
  type RequestOf,
  type ResponseInit,
  ZERO_UUID,
} from '@highwater/protocol';
import type { BrokerConfig } from '../../config.ts';
import { textBytes } from '../../coordinator/memory-budget.ts';
import type { Environment } from '../../coordinator/state-machine.ts';
import { type CommittedOffset, type OffsetRecord, offsetRecordBytes } from '../records.ts';

/** By group, topic name and partition. It holds no empty map. */
export type OffsetTable = Map<string, Map<string, Map<number, CommittedOffset>>>;
type TopicOffsets = ReadonlyMap<number, CommittedOffset>;
export type GroupOffsets = ReadonlyMap<string, TopicOffsets>;

export type Commit = RequestOf<typeof OffsetCommit>;
export type CommitReply = ResponseInit<typeof OffsetCommit>['topics'];

const MINUTE_MS = 60_000;
/** What a commit gives as its retention time, and what is stored as its expiry, to leave both to the broker. */
const DEFAULT_RETENTION = -1;
/** About what each takes on the heap, beside its strings. */
const OFFSET_BYTES = 256;
const TOPIC_BYTES = 512;

export function replayOffset(table: OffsetTable, { groupId, topic, partition, value }: OffsetRecord): void {
  const topics = table.get(groupId) ?? new Map<string, Map<number, CommittedOffset>>();
  const partitions = topics.get(topic) ?? new Map<number, CommittedOffset>();
  if (value === null) partitions.delete(partition);
  else partitions.set(partition, value);
  if (partitions.size === 0) topics.delete(topic);
  else topics.set(topic, partitions);
  if (topics.size === 0) table.delete(groupId);
  else table.set(groupId, topics);
}

/** Each partition is accepted or refused by itself. An offset lower than the stored one is a legal rewind. */
export function commit(
  offsets: GroupOffsets,
  { groupId, topics, retentionTimeMs }: Commit,
  { nowMs, random, cluster, config, memory }: Environment,
): { records: OffsetRecord[]; reply: CommitReply } {
  const commitTimestampMs = Math.floor(nowMs);
  const expireTimestampMs =
    retentionTimeMs === DEFAULT_RETENTION
      ? DEFAULT_RETENTION
      : Math.min(Math.max(0, commitTimestampMs + retentionTimeMs), Number.MAX_SAFE_INTEGER);
  const stamp = { commitTimestampMs, expireTimestampMs, revision: randomUuid(random) };
  const records: OffsetRecord[] = [];
  const reply = topics.map(({ name: topic, topicId: namedId, partitions }) => {
    let stored = offsets.get(topic);
    const commitOne = (given: (typeof partitions)[number]): number => {
      const { partitionIndex: partition, committedOffset: offset, committedLeaderEpoch: leaderEpoch } = given;
      const metadata = given.committedMetadata ?? '';
      const topicId = cluster.topicsByName.get(topic)?.partitions[partition]?.topicId;
      // An offset from an earlier topic of this name would make the group skip records of this one.
      if (topicId === undefined || (namedId !== ZERO_UUID && namedId !== topicId))
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
      if (metadata.length > config.offsetMetadataMaxBytes) return ErrorCode.OFFSET_METADATA_TOO_LARGE;
      if (!memory.admit(offsetGrowth(stored, partition, metadata), stored?.has(partition) === true))
        return ErrorCode.POLICY_VIOLATION;
      // The topic's own memory is asked for only once.
      stored ??= new Map();
      const value = { offset, leaderEpoch, metadata, topicId, ...stamp };
      records.push({ kind: 'offset', groupId, topic, partition, value });
      return ErrorCode.NONE;
    };
    return {
      name: topic,
      partitions: partitions.map((given) => ({
        partitionIndex: given.partitionIndex,
        errorCode: commitOne(given),
      })),
    };
  });
  return { records, reply };
}

export function refusedCommit({ topics }: Commit, errorCode: number, cluster: ClusterView): CommitReply {
  return topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(({ partitionIndex }) => {
      const exists = cluster.topicsByName.get(name)?.partitions[partitionIndex] !== undefined;
      return { partitionIndex, errorCode: exists ? errorCode : ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
    }),
  }));
}

export function isCommitTooLarge({ groupId, topics }: Commit, env: Environment): boolean {
  const offsets = topics.flatMap(({ name: topic, partitions }) =>
    partitions.map(({ committedMetadata }) => {
      // Metadata that is too long is refused by itself, and takes no room.
      const metadata = committedMetadata ?? '';
      return { topic, metadata: metadata.length > env.config.offsetMetadataMaxBytes ? '' : metadata };
    }),
  );
  return !fitsOneBatch(groupId, offsets, env);
}

/** Whether one batch can hold the records of these offsets. Those without `metadata` are deletions. */
export function fitsOneBatch(
  groupId: string,
  offsets: Iterable<{ readonly topic: string; readonly metadata?: string }>,
  { maxBytes }: Environment,
): boolean {
  // The decision may store the group's own record as well.
  let sizeBytes = offsetRecordBytes(groupId, '', '');
  for (const { topic, metadata = null } of offsets) {
    sizeBytes += offsetRecordBytes(groupId, topic, metadata);
    if (sizeBytes > maxBytes) return false;
  }
  return true;
}

/** The records that delete some of a group's offsets. */
export function* tombstones(
  groupId: string,
  offsets: GroupOffsets,
  isDue: (topic: string, offset: CommittedOffset) => boolean,
): Generator<OffsetRecord> {
  for (const [topic, partitions] of offsets) {
    for (const [partition, offset] of partitions)
      if (isDue(topic, offset)) yield { kind: 'offset', groupId, topic, partition, value: null };
  }
}

/** False once its topic is deleted, so that a new topic of that name starts with no offsets. */
export function isCurrent({ topicId }: CommittedOffset, cluster: ClusterView): boolean {
  return !cluster.deletedTopicIds.has(topicId);
}

export function retentionMs(config: BrokerConfig): number {
  return config.offsetsRetentionMinutes * MINUTE_MS;
}

/** Retention counts from the commit or from the group's last use, whichever is later (KIP-211). */
export function hasExpired(
  offset: CommittedOffset,
  usedAtMs: number,
  { nowMs, config }: Environment,
): boolean {
  if (offset.expireTimestampMs >= 0) return offset.expireTimestampMs <= nowMs;
  return Math.max(offset.commitTimestampMs, usedAtMs) + retentionMs(config) <= nowMs;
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
