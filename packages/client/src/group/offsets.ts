import { ErrorCode, OffsetCommit, OffsetFetch } from '@highwater/protocol';
import { checkTopicName } from '../cluster/cluster.ts';
import { brokerError, checkResult, nameGroup, namePartition } from '../errors.ts';
import { checkArray, checkNames, integer, nonNegative } from '../options.ts';
import { byTopic } from '../partitions.ts';
import type { GroupOffset, TopicPartition } from '../types.ts';
import type { Coordinator } from '../cluster/coordinator.ts';

const NO_EPOCH = -1;

export interface Committer {
  readonly generationId: number;
  readonly memberId: string;
  readonly groupInstanceId: string | null;
}

/** May commit only while the group has no members. */
export const OUTSIDER: Committer = { generationId: -1, memberId: '', groupInstanceId: null };

export interface OffsetToCommit extends GroupOffset {
  /** Of the topic that the offset is from. Highwater refuses the commit if the name now belongs to another. */
  readonly topicId: string;
}

export interface Refusal extends TopicPartition {
  readonly errorCode: number;
}

/**
 * One attempt. Partitions with no committed offset are left out. Null asks for every partition. With `requireStable`,
 * which whoever reads from the offsets needs, it fails retriably while a transaction may still change one.
 */
export async function fetchOffsets(
  coordinator: Coordinator,
  partitions: readonly TopicPartition[] | null,
  timeoutMs: number,
  { requireStable = false } = {},
): Promise<GroupOffset[]> {
  const groupId = coordinator.key;
  const topics =
    partitions &&
    byTopic(partitions, (at) => at.partition).map((each) => ({
      name: each.name,
      partitionIndexes: each.partitions,
    }));
  const body = { groupId, topics, groups: [{ groupId, topics }], requireStable };
  const response = await coordinator.request(OffsetFetch, body, {
    timeoutMs,
    errorCodes: (answer) => [(answer.groups[0] ?? answer).errorCode],
  });
  const group = response.groups[0] ?? response;
  checkResult(nameGroup(groupId), group);
  return group.topics.flatMap(({ name: topic, partitions: answers }) =>
    answers.flatMap(
      ({ partitionIndex: partition, committedOffset: offset, committedLeaderEpoch, errorCode }) => {
        if (errorCode !== ErrorCode.NONE) throw brokerError(errorCode, namePartition(topic, partition));
        const leaderEpoch = committedLeaderEpoch < 0 ? undefined : committedLeaderEpoch;
        return offset < 0 ? [] : { topic, partition, offset, leaderEpoch };
      },
    ),
  );
}

/** One attempt. Returns the partitions whose offsets were not stored. */
export async function commitOffsets(
  coordinator: Coordinator,
  { generationId, memberId, groupInstanceId }: Committer,
  offsets: readonly OffsetToCommit[],
  timeoutMs: number,
): Promise<Refusal[]> {
  const topicIds = new Map(offsets.map(({ topic, topicId }) => [topic, topicId]));
  const topics = byTopic(offsets, ({ partition, offset, leaderEpoch }) => ({
    partitionIndex: partition,
    committedOffset: offset,
    committedLeaderEpoch: leaderEpoch ?? NO_EPOCH,
    committedMetadata: '',
  })).map((topic) => ({ ...topic, topicId: topicIds.get(topic.name) }));
  const groupId = coordinator.key;
  const body = { groupId, generationIdOrMemberEpoch: generationId, memberId, groupInstanceId, topics };
  const response = await coordinator.request(OffsetCommit, body, {
    timeoutMs,
    errorCodes: (answer) => refusalsIn(answer.topics).map(({ errorCode }) => errorCode),
  });
  return refusalsIn(response.topics);
}

export function refusalsIn(
  topics: readonly { name: string; partitions: readonly { partitionIndex: number; errorCode: number }[] }[],
): Refusal[] {
  return topics.flatMap(({ name, partitions }) =>
    partitions
      .filter(({ errorCode }) => errorCode !== ErrorCode.NONE)
      .map(({ partitionIndex, errorCode }) => ({ topic: name, partition: partitionIndex, errorCode })),
  );
}

/** Returns a copy, which the caller can no longer change. */
export function checkOffsets(offsets: readonly GroupOffset[]): GroupOffset[] {
  checkArray('offsets', offsets);
  return offsets.map((given) => {
    // This also refuses a record, whose offset is one less than what should be committed.
    checkNames('An offset to commit', given, ['topic', 'partition', 'offset', 'leaderEpoch']);
    const { topic, partition, offset, leaderEpoch } = given;
    checkTopicName(topic);
    return {
      topic,
      partition: integer('partition', partition, 0),
      offset: nonNegative('offset', offset),
      leaderEpoch: leaderEpoch === undefined ? undefined : integer('leaderEpoch', leaderEpoch, 0),
    };
  });
}
