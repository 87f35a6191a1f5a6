import type { AlterPartition, ChangeInit, PartitionState } from '@highwater/metadata';
import type { RequestOf, ResponseInit } from '@highwater/protocol';
import { type Decision, isRefusal, type Situation } from './decision.ts';
import { senderOf } from './membership.ts';
import { nextPartitions, outlookOf, type Wish } from './next-partition.ts';

/**
 * Commits leaders' ISR proposals by compare-and-set. One that would admit a fenced broker, or an earlier
 * process of a broker, is not granted but still raises the partition epoch. So a leader learns every outcome
 * from the metadata alone, and no delayed copy of a request can take effect after the leader has moved on.
 */
export function alterPartition(
  { cluster }: Situation,
  request: RequestOf<typeof AlterPartition>,
): Decision<ResponseInit<typeof AlterPartition>> {
  const sender = senderOf(cluster, request);
  if (isRefusal(sender)) return { reply: sender };
  const wishes = new Map<PartitionState, Wish>();
  for (const { topicId, index, leaderEpoch, partitionEpoch, isr } of request.proposals) {
    const partition = cluster.partition(topicId, index);
    if (partition?.leader !== sender.brokerId) continue;
    if (partition.leaderEpoch !== leaderEpoch || partition.partitionEpoch !== partitionEpoch) continue;
    const isEligible = isr.every(({ brokerId, brokerEpoch }) => {
      const broker = cluster.brokers.get(brokerId);
      return partition.isr.includes(brokerId) || (broker?.brokerEpoch === brokerEpoch && !broker.fenced);
    });
    const ids = isr.map(({ brokerId }) => brokerId);
    wishes.set(partition, {
      isr: isEligible && ids.includes(sender.brokerId) ? ids : partition.isr,
      raises: 'partitionEpoch',
    });
  }
  const partitions = nextPartitions(wishes.keys(), outlookOf(cluster), (partition) => wishes.get(partition));
  return { change: partitions.length > 0 ? { partitions } : undefined, reply: {} };
}

/**
 * Takes failed and damaged replicas out of the ISR and ELR. The new leader epoch fences the fetches that they
 * made before, so that none readmits them on the strength of records they no longer have. A damaged replica
 * that can still be read stays while no sound one is in sync: most of its records beat none.
 */
export function reviewFaultyReplicas({ cluster, sessions }: Situation): ChangeInit | undefined {
  const reports = new Map<
    PartitionState,
    Map<number, { readonly isReadable: boolean; readonly isCurrent: boolean }>
  >();
  for (const broker of cluster.brokers.values()) {
    for (const { topicId, index, partitionEpoch, isReadable } of sessions.of(broker).heartbeat
      ?.faultyReplicas ?? []) {
      const partition = cluster.partition(topicId, index);
      if (partition?.replicas.includes(broker.brokerId) !== true) continue;
      if (!reports.has(partition)) reports.set(partition, new Map());
      reports
        .get(partition)
        ?.set(broker.brokerId, { isReadable, isCurrent: partition.partitionEpoch === partitionEpoch });
    }
  }
  if (reports.size === 0) return undefined;
  const partitions = nextPartitions(reports.keys(), outlookOf(cluster), (partition) => {
    const faulty = reports.get(partition) ?? new Map<number, never>();
    const hasSoundMember = partition.isr.some((id) => !faulty.has(id));
    const [brokerId] =
      [...faulty].find(([, { isReadable, isCurrent }]) => isCurrent && (!isReadable || hasSoundMember)) ?? [];
    return brokerId === undefined
      ? undefined
      : { incomplete: { brokerId, cause: 'crashed' }, raises: 'leaderEpoch' };
  });
  return partitions.length > 0 ? { partitions } : undefined;
}
