import { ErrorCode, OffsetDelete } from '@highwater/protocol';
import { brokerError, checkResult, nameGroup } from '../errors.ts';
import { parseTarget, resolveAssignments } from '../fetch/start-positions.ts';
import { commitOffsets, fetchOffsets, OUTSIDER, refusalsIn } from '../group/offsets.ts';
import { checkGroupId } from '../group/settings.ts';
import { checkArray, checkNames } from '../options.ts';
import { byTopic, comparePartitions } from '../partitions.ts';
import type { GroupOffset, TopicPartition } from '../types.ts';
import { type AdminCall, checkPartitions, partitionError } from './admin-call.ts';
import type { GroupOffsetChange } from './types.ts';

export function listGroupOffsets(call: AdminCall, groupId: string): Promise<GroupOffset[]> {
  return call.withCoordinator("Listing the group's offsets", groupId, async (coordinator) =>
    (await fetchOffsets(coordinator, null, call.timeoutMs)).sort(comparePartitions),
  );
}

export async function alterGroupOffsets(
  call: AdminCall,
  groupId: string,
  changes: readonly GroupOffsetChange[],
): Promise<GroupOffset[]> {
  const { cluster, lifetime, timeoutMs } = call;
  checkGroupId(groupId);
  checkArray('changes', changes);
  const targets = changes.map((change) => {
    checkNames('Each of changes', change, ['topic', 'partition', 'to']);
    parseTarget(change.to);
    return { topic: change.topic, partition: change.partition, from: change.to };
  });
  // Misuse must not pass through `retry`, which would make a `KafkaError` of it.
  const resolving = resolveAssignments(cluster, lifetime, targets);
  await lifetime.retry('Looking up offsets', timeoutMs, () => Promise.allSettled([resolving]));
  const offsets = [...(await resolving).values()]
    .map(({ topic, topicId, partition, position }) => ({ topic, topicId, partition, ...position }))
    .sort(comparePartitions);
  await call.withCoordinator("Changing the group's offsets", groupId, async (coordinator) => {
    const [refusal] = await commitOffsets(coordinator, OUTSIDER, offsets, timeoutMs);
    if (refusal === undefined) return;
    const { topic, partition, errorCode } = refusal;
    const hasMembers =
      errorCode === ErrorCode.UNKNOWN_MEMBER_ID || errorCode === ErrorCode.REBALANCE_IN_PROGRESS;
    throw hasMembers
      ? brokerError(ErrorCode.NON_EMPTY_GROUP, nameGroup(groupId))
      : partitionError(topic, partition, errorCode);
  });
  return offsets.map(({ topic, partition, offset, leaderEpoch }) => ({
    topic,
    partition,
    offset,
    leaderEpoch,
  }));
}

export function deleteGroupOffsets(
  call: AdminCall,
  groupId: string,
  partitions: readonly TopicPartition[],
): Promise<void> {
  checkPartitions('partitions', partitions, ['offset', 'leaderEpoch']);
  const topics = byTopic(partitions, ({ partition }) => ({ partitionIndex: partition }));
  return call.withCoordinator("Deleting the group's offsets", groupId, async (coordinator) => {
    const response = await coordinator.request(
      OffsetDelete,
      { groupId, topics },
      { timeoutMs: call.timeoutMs },
    );
    checkResult(nameGroup(groupId), response);
    const [refusal] = refusalsIn(response.topics);
    if (refusal !== undefined) throw partitionError(refusal.topic, refusal.partition, refusal.errorCode);
  });
}
