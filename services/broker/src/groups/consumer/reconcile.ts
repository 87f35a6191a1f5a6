/**
 * Moves one member towards its target. It first gives up what is no longer its own, in its old epoch. Once it has
 * confirmed that, it enters the target's epoch, and gets each further partition as soon as nobody else has it.
 */
import type { Partitions } from '../assignors/assignor.ts';
import { countPartitions, filterPartitions, PartitionMap } from '../assignors/partition-map.ts';
import type { ConsumerGroup } from './group.ts';
import { type Current, MemberState } from './records.ts';

type Held = Current['assigned'];

/**
 * `owned` is what the member says that it has, if it has said. `knownEpoch` is the epoch that it knows of, which
 * it may use again however many replies are lost.
 */
export function reconcile(
  group: ConsumerGroup,
  memberId: string,
  owned: Partitions | null,
  knownEpoch: number,
): void {
  if (group.isReconciled(memberId)) return;
  const current = group.currentOf(memberId);
  const reported = owned && PartitionMap.of(owned);
  const mayOwnAny = (list: Partitions): boolean =>
    filterPartitions(list, (topicId, partition) => reported?.has(topicId, partition) !== false).length > 0;
  if (mayOwnAny(current.revoking)) return;

  const target = group.targetOf(memberId);
  const isTargeted = PartitionMap.of(target);
  const epochs = assignmentEpochsOf(current.assigned);
  const withEpochs = (list: Partitions): Held =>
    list.map(({ topicId, partitions }) => ({
      topicId,
      partitions,
      assignmentEpochs: partitions.map((partition) => epochs.get(topicId, partition) ?? group.targetEpoch),
    }));
  const revoking = filterPartitions(
    current.assigned,
    (topicId, partition) => !isTargeted.has(topicId, partition),
  );
  if (mayOwnAny(revoking)) {
    const kept = filterPartitions(current.assigned, (topicId, partition) =>
      isTargeted.has(topicId, partition),
    );
    return group.put('current', memberId, {
      memberEpoch: current.memberEpoch,
      previousMemberEpoch: knownEpoch,
      state: MemberState.UNREVOKED,
      assigned: withEpochs(kept),
      revoking: withEpochs(revoking),
    });
  }

  const assigned = filterPartitions(
    target,
    (topicId, partition) => (group.ownerOf(topicId, partition) ?? memberId) === memberId,
  );
  const isStillWaiting =
    current.state === MemberState.UNRELEASED &&
    current.memberEpoch === group.targetEpoch &&
    countPartitions(assigned) === countPartitions(current.assigned);
  if (isStillWaiting) return;
  group.put('current', memberId, {
    memberEpoch: group.targetEpoch,
    previousMemberEpoch: knownEpoch,
    state: countPartitions(assigned) < countPartitions(target) ? MemberState.UNRELEASED : MemberState.STABLE,
    assigned: withEpochs(assigned),
    revoking: [],
  });
}

export function assignmentEpochsOf(held: Held): PartitionMap<number> {
  const epochs = new PartitionMap<number>();
  for (const { topicId, partitions, assignmentEpochs } of held)
    partitions.forEach((partition, index) => epochs.set(topicId, partition, assignmentEpochs?.[index] ?? 0));
  return epochs;
}
