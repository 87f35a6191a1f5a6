import type { ClusterView } from '@highwater/metadata';
import {
  ErrorCode,
  type OffsetCommit,
  randomUuid,
  type RequestOf,
  type ResponseInit,
} from '@highwater/protocol';
import type { BrokerConfig } from '../config.ts';
import type { Group } from './group.ts';
import { hasOffset, offsetGrowth } from './group-memory.ts';
import { keepAlive } from './member.ts';
import { type CommittedOffset, offsetRecordBytes } from './records.ts';
import type { Step } from './step.ts';

type Commit = RequestOf<typeof OffsetCommit>;

const MINUTE_MS = 60_000;
const BROKERS_RETENTION = -1;

/** Whether one batch can hold the records of these offsets. Those with null for `metadata` are deletions. */
export function fitsOneBatch(
  { groupId }: Group,
  offsets: Iterable<{ readonly topic: string; readonly metadata: string | null }>,
  { maxBytes }: Step,
): boolean {
  // The decision may store the group's own record as well.
  let sizeBytes = offsetRecordBytes(groupId, '', '');
  for (const { topic, metadata } of offsets) {
    sizeBytes += offsetRecordBytes(groupId, topic, metadata);
    if (sizeBytes > maxBytes) return false;
  }
  return true;
}

/** Only a member of the current generation may commit, or anyone while the group has no members. */
export function commitError(group: Group, request: Commit, step: Step): number | undefined {
  const offsets = request.topics.flatMap(({ name: topic, partitions }) =>
    partitions.map(({ committedMetadata }) => {
      // Metadata that is too long is refused by itself, and takes no room.
      const metadata = committedMetadata ?? '';
      return { topic, metadata: metadata.length > step.config.offsetMetadataMaxBytes ? '' : metadata };
    }),
  );
  if (!fitsOneBatch(group, offsets, step)) return ErrorCode.INVALID_COMMIT_OFFSET_SIZE;
  const { generationIdOrMemberEpoch: generationId } = request;
  if (generationId < 0 && group.state === 'Empty') return undefined;
  const member = group.identifyInGeneration(request, generationId);
  if (typeof member === 'number') return member;
  // The member has its new generation, but not yet the partitions that come with it.
  if (group.state === 'CompletingRebalance') return ErrorCode.REBALANCE_IN_PROGRESS;
  keepAlive(member, step.monotonicMs);
  return undefined;
}

/** An offset lower than the stored one is a legal rewind. */
export function commit(
  group: Group,
  request: Commit,
  step: Step,
): ResponseInit<typeof OffsetCommit>['topics'] {
  const commitTimestampMs = Math.floor(step.nowMs);
  const revision = randomUuid(step.random);
  const { retentionTimeMs } = request;
  const expireTimestampMs =
    retentionTimeMs === BROKERS_RETENTION
      ? -1
      : Math.min(Math.max(0, commitTimestampMs + retentionTimeMs), Number.MAX_SAFE_INTEGER);
  return request.topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(
      ({ partitionIndex, committedOffset: offset, committedLeaderEpoch: leaderEpoch, committedMetadata }) => {
        const metadata = committedMetadata ?? '';
        const topicId = step.cluster.topicsByName.get(name)?.partitions[partitionIndex]?.topicId;
        if (topicId === undefined) return { partitionIndex, errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
        if (metadata.length > step.config.offsetMetadataMaxBytes)
          return { partitionIndex, errorCode: ErrorCode.OFFSET_METADATA_TOO_LARGE };
        const growthBytes = offsetGrowth(group, name, partitionIndex, metadata);
        if (!step.memory.admit(group, growthBytes, hasOffset(group, name, partitionIndex)))
          return { partitionIndex, errorCode: ErrorCode.POLICY_VIOLATION };
        storeOffset(
          group,
          name,
          partitionIndex,
          { offset, leaderEpoch, metadata, commitTimestampMs, topicId, expireTimestampMs, revision },
          step,
        );
        return { partitionIndex };
      },
    ),
  }));
}

export function storeOffset(
  group: Group,
  topic: string,
  partition: number,
  value: CommittedOffset | null,
  step: Step,
): void {
  if (value === null && group.offsets.get(topic)?.has(partition) !== true) return;
  group.setOffset(topic, partition, value);
  step.records.push({ kind: 'offset', groupId: group.groupId, topic, partition, value });
}

/** False once its topic is deleted, so that a new topic of that name starts with no offsets. */
export function isCurrent({ topicId }: CommittedOffset, cluster: ClusterView): boolean {
  return !cluster.deletedTopicIds.has(topicId);
}

/** Whether one batch can hold the deletion of all the group's offsets. */
export function canDeleteAtOnce(group: Group, step: Step): boolean {
  const offsets = [...group.offsets].flatMap(([topic, { size }]) =>
    Array.from({ length: size }, () => ({ topic, metadata: null })),
  );
  return fitsOneBatch(group, offsets, step);
}

export function deleteOffsets(
  group: Group,
  isDue: (topic: string, offset: CommittedOffset) => boolean,
  step: Step,
): void {
  for (const [topic, partitions] of group.offsets) {
    for (const [partition, offset] of partitions)
      if (isDue(topic, offset)) storeOffset(group, topic, partition, null, step);
  }
}

export function retentionMs(config: BrokerConfig): number {
  return config.offsetsRetentionMinutes * MINUTE_MS;
}

/** Offsets never expire while a member subscribes to their topic or workers hold the group, and the clock starts when the group empties (KIP-211). */
export function expireOffsets(group: Group, step: Step): void {
  const { nowMs, monotonicMs, config, cluster } = step;
  const subscribed = group.subscribedTopics();
  const isIdle = (topic: string): boolean =>
    (group.state === 'Empty' || group.state === 'Stable') &&
    subscribed?.has(topic) === false &&
    group.holderAt(monotonicMs) === undefined;
  const expiryOf = ({ expireTimestampMs, commitTimestampMs }: CommittedOffset): number =>
    expireTimestampMs >= 0
      ? expireTimestampMs
      : Math.max(commitTimestampMs, group.state === 'Empty' ? group.stateTimestampMs : 0) +
        retentionMs(config);
  deleteOffsets(
    group,
    (topic, offset) => !isCurrent(offset, cluster) || (isIdle(topic) && expiryOf(offset) <= nowMs),
    step,
  );
}
