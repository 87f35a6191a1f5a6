/** What the metadata alone says about the cluster's health. No particular broker has to answer for it. */
import type { BrokerDescription, PartitionDescription, TopicDescription } from './types.ts';

export interface TroubleCounts {
  readonly underReplicatedCount: number;
  readonly offlineCount: number;
}

interface BrokerHealth {
  readonly id: number;
  readonly isLive: boolean;
  leaderCount: number;
  replicaCount: number;
  inSyncCount: number;
}

interface UnhealthyPartition {
  readonly topic: string;
  readonly partition: number;
  readonly leader: number | null;
  readonly replicas: number[];
  readonly isr: number[];
}

export interface Health extends TroubleCounts {
  readonly brokers: BrokerHealth[];
  readonly topicCount: number;
  readonly partitionCount: number;
  readonly unhealthyPartitions: UnhealthyPartition[];
}

function isOffline({ leader }: PartitionDescription): boolean {
  return leader === null;
}

function isUnderReplicated({ leader, replicas, isr }: PartitionDescription): boolean {
  return leader !== null && isr.length < replicas.length;
}

export function countTrouble(partitions: readonly PartitionDescription[]): TroubleCounts {
  return {
    underReplicatedCount: partitions.filter(isUnderReplicated).length,
    offlineCount: partitions.filter(isOffline).length,
  };
}

/** Internal topics count in all but `topicCount`, since groups stop when their offsets are offline. */
export function healthOf(live: readonly BrokerDescription[], topics: readonly TopicDescription[]): Health {
  const usersFirst = topics.toSorted((a, b) => Number(a.isInternal) - Number(b.isInternal));
  const partitions = usersFirst.flatMap(({ partitions: own }) => own);
  const select = (isWanted: typeof isOffline): UnhealthyPartition[] =>
    usersFirst.flatMap(({ name: topic, partitions: own }) =>
      own.filter(isWanted).map(({ partition, leader, replicas, isr }) => {
        return { topic, partition, leader, replicas: [...replicas], isr: [...isr] };
      }),
    );
  return {
    brokers: brokersOf(new Set(live.map(({ id }) => id)), partitions),
    topicCount: topics.filter(({ isInternal }) => !isInternal).length,
    partitionCount: partitions.length,
    ...countTrouble(partitions),
    unhealthyPartitions: [...select(isOffline), ...select(isUnderReplicated)],
  };
}

function brokersOf(
  liveIds: ReadonlySet<number>,
  partitions: readonly PartitionDescription[],
): BrokerHealth[] {
  const brokers = new Map<number, BrokerHealth>();
  const brokerOf = (id: number): BrokerHealth => {
    const broker = brokers.get(id) ?? {
      id,
      isLive: liveIds.has(id),
      leaderCount: 0,
      replicaCount: 0,
      inSyncCount: 0,
    };
    brokers.set(id, broker);
    return broker;
  };
  for (const id of liveIds) brokerOf(id);
  for (const { leader, replicas, isr } of partitions) {
    if (leader !== null) brokerOf(leader).leaderCount++;
    for (const id of replicas) brokerOf(id).replicaCount++;
    for (const id of isr) brokerOf(id).inSyncCount++;
  }
  return [...brokers.values()].sort((a, b) => a.id - b.id);
}
