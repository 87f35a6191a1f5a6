import { ErrorCode, OffsetDelete } from '@highwater/protocol';
import { parseTarget, resolveAssignments } from '../consumer/start-positions.ts';
import type { GroupOffset } from '../consumer/types.ts';
import { brokerError, nameGroup } from '../errors.ts';
import { commitOffsets, fetchOffsets, OUTSIDER, refusalsIn } from '../group/offsets.ts';
import { checkGroupId } from '../group/settings.ts';
import { checkArray, checkNames } from '../options.ts';
import { byTopic, comparePartitions } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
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
  const { cluster, scope, timeoutMs } = call;
  checkGroupId(groupId);
  checkArray('changes', changes);
  const targets = changes.map((change) => {
    checkNames('Each of changes', change, ['topic', 'partition', 'to']);
    parseTarget(change.to);
    return { topic: change.topic, partition: change.partition, from: change.to };
  });
  // Misuse must not pass through `retry`, which would make a `KafkaError` of it.
  const resolving = resolveAssignments(cluster, scope, targets);
  await scope.retry('Looking up offsets', timeoutMs, () => Promise.allSettled([resolving]));
  const offsets = [...(await resolving).values()]
    .map(({ topic, partition, position }) => ({ topic, partition, ...position }))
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
  return offsets;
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
      { timeoutMs: call.timeoutMs, errorCodes: ({ errorCode }) => [errorCode] },
    );
    if (response.errorCode !== ErrorCode.NONE) throw brokerError(response.errorCode, nameGroup(groupId));
    const [refusal] = refusalsIn(response.topics);
    if (refusal !== undefined) throw partitionError(refusal.topic, refusal.partition, refusal.errorCode);
  });
}
