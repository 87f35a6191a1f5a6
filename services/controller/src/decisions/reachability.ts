import { type ChangeInit, effectiveMinIsr, NO_LEADER, type PartitionState } from '@highwater/metadata';
import type { Situation } from './decision.ts';
import { minInsyncReplicasOf, nextPartitions, outlookOf } from './next-partition.ts';

/** The running replicas that would be in sync under this leader: itself, and those that can connect to it. */
export function replicasReaching(
  { cluster, sessions }: Situation,
  { replicas }: PartitionState,
  leaderId: number,
): number[] {
  const leader = cluster.brokers.get(leaderId);
  return replicas.filter((id) => {
    const broker = cluster.brokers.get(id);
    return leader !== undefined && broker?.fenced === false && !sessions.cannotReach(broker, leader);
  });
}

/**
 * Replaces a leader that reaches the controller, but that too few followers reach for it to commit anything.
 * Left alone, it would drop them from the ISR one by one and refuse every write.
 */
export function reviewUnreachableLeaders(situation: Situation): ChangeInit | undefined {
  const { cluster, sessions } = situation;
  const suspectIds = new Set(
    [...cluster.brokers.values()].flatMap((broker) =>
      broker.fenced
        ? []
        : (sessions.of(broker).heartbeat?.unreachableBrokers.map(({ brokerId }) => brokerId) ?? []),
    ),
  );
  if (suspectIds.size === 0) return undefined;
  const outlook = outlookOf(cluster);
  const partitions = nextPartitions(cluster.partitions(), outlook, (partition) => {
    const { topicId, leader, isr, elr } = partition;
    if (leader === NO_LEADER || !suspectIds.has(leader)) return undefined;
    const minIsr = effectiveMinIsr(minInsyncReplicasOf(topicId, partition, outlook), partition);
    const couldCommit = (id: number): boolean => {
      const reaching = replicasReaching(situation, partition, id);
      return reaching.includes(id) && reaching.length >= minIsr;
    };
    const heir = couldCommit(leader) ? undefined : [...isr, ...elr].find(couldCommit);
    if (heir === undefined) return undefined;
    return { isr: [heir, ...isr.filter((id) => id !== leader)], preferredLeader: heir };
  });
  return partitions.length > 0 ? { partitions } : undefined;
}
