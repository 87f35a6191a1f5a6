import type { ClusterView, PartitionState } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { type Refusal, refuse } from './decision.ts';
import type { Assignment } from './next-partition.ts';

export function isReassigning({ addingReplicas, removingReplicas }: PartitionState): boolean {
  return addingReplicas.length + removingReplicas.length > 0;
}

/** The replicas that the partition will have once any reassignment is done. */
export function targetOf({ replicas, removingReplicas }: PartitionState): number[] {
  return replicas.filter((id) => !removingReplicas.includes(id));
}

/** The replicas that it had before. */
export function originOf({ replicas, addingReplicas }: PartitionState): number[] {
  return replicas.filter((id) => !addingReplicas.includes(id));
}

/**
 * Adds now and removes later: every replica that may be complete stays until the target has caught up. Only
 * one that an earlier reassignment was still filling is dropped at once.
 */
export function assignmentTowards(partition: PartitionState, target: readonly number[]): Assignment {
  const { isr, elr, lastKnownElr, absentLogs } = partition;
  const absent = absentLogs.map(({ brokerId }) => brokerId);
  const origin = originOf(partition);
  const kept = partition.replicas.filter((id) =>
    [origin, isr, elr, lastKnownElr, absent].some((ids) => ids.includes(id)),
  );
  const removingReplicas = kept.filter((id) => !target.includes(id));
  return {
    replicas: [...target, ...removingReplicas],
    addingReplicas: target.filter((id) => !origin.includes(id)),
    removingReplicas,
  };
}

/** Why a list of brokers that a user gave cannot hold a partition. */
export function assignmentProblem(cluster: ClusterView, replicas: readonly number[]): Refusal | undefined {
  const invalid = (message: string): Refusal => refuse(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message);
  if (replicas.length === 0) return invalid('A partition needs at least one replica');
  if (new Set(replicas).size < replicas.length)
    return invalid('A partition cannot have two replicas on one broker');
  const unusable = replicas.find((id) => cluster.brokers.get(id)?.retiring !== false);
  return unusable === undefined ? undefined : invalid(`Broker ${unusable} is not registered, or is retiring`);
}
