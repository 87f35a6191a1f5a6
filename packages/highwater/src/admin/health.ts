/** Judges a cluster by what its brokers said. */
import {
  type BrokerDescription,
  partitionKey,
  type Reassignment,
  type TopicDescription,
  type TopicPartition,
} from '@highwater/client';

export interface Observation {
  readonly id: string | null;
  /** The live ones. */
  readonly brokers: readonly BrokerDescription[];
  readonly topics: readonly TopicDescription[];
  readonly moves: readonly Reassignment[];
  /** By broker, for those that told it. */
  readonly sizeBytes: ReadonlyMap<number, number>;
  /** By topic, for those that lack a replica and whose settings could be read. */
  readonly minIsr: ReadonlyMap<string, number>;
  /** What could not be found out, or is wrong beside brokers and partitions. */
  readonly problems: readonly string[];
}

export interface BrokerStatus {
  readonly id: number;
  readonly state: 'up' | 'down';
  /** The address and rack of a broker that is down are not known. */
  readonly host: string | null;
  readonly port: number | null;
  readonly rack: string | null;
  readonly leaderCount: number;
  readonly replicaCount: number;
  readonly sizeBytes: number | null;
}

export interface PartitionStatus extends TopicPartition {
  readonly leader: number | null;
  readonly replicas: readonly number[];
  readonly isr: readonly number[];
}

export interface ClusterStatus {
  readonly id: string | null;
  readonly healthy: boolean;
  readonly brokers: readonly BrokerStatus[];
  readonly topicCount: number;
  readonly partitionCount: number;
  readonly offline: readonly PartitionStatus[];
  /** These refuse writes with acks=all. They are under-replicated too. */
  readonly underMinIsr: readonly PartitionStatus[];
  readonly underReplicated: readonly PartitionStatus[];
  readonly moves: readonly Reassignment[];
  readonly problems: readonly string[];
}

export function partitionsOf(topics: readonly TopicDescription[]): PartitionStatus[] {
  return topics.flatMap(({ name: topic, partitions }) =>
    partitions.map(({ partition, leader, replicas, isr }) => ({ topic, partition, leader, replicas, isr })),
  );
}

/** The brokers that hold replicas and are not live. */
export function downBrokerIds(
  brokers: readonly BrokerDescription[],
  partitions: readonly PartitionStatus[],
): number[] {
  const holders = new Set(partitions.flatMap(({ replicas }) => replicas));
  for (const { id } of brokers) holders.delete(id);
  return [...holders].sort((a, b) => a - b);
}

export function judge({
  id,
  brokers,
  topics,
  moves,
  sizeBytes,
  minIsr,
  problems,
}: Observation): ClusterStatus {
  const partitions = partitionsOf(topics);
  const adding = new Map(moves.map((move) => [partitionKey(move), move.adding]));
  // A replica that a move is still filling is not missed, and does not make up for one that is.
  const expectedOf = (state: PartitionStatus): number[] =>
    state.replicas.filter((replica) => adding.get(partitionKey(state))?.includes(replica) !== true);
  const offline = partitions.filter(({ leader }) => leader === null);
  const underReplicated = partitions.filter(
    (state) => state.leader !== null && expectedOf(state).some((replica) => !state.isr.includes(replica)),
  );
  const underMinIsr = underReplicated.filter(
    (state) => state.isr.length < Math.min(minIsr.get(state.topic) ?? 0, expectedOf(state).length),
  );
  const downIds = downBrokerIds(brokers, partitions);
  const statuses = [
    ...brokers.map(({ id: brokerId, host, port, rack }) => ({
      id: brokerId,
      state: 'up' as const,
      host,
      port,
      rack,
    })),
    ...downIds.map((brokerId) => ({
      id: brokerId,
      state: 'down' as const,
      host: null,
      port: null,
      rack: null,
    })),
  ].map((broker) => ({
    ...broker,
    leaderCount: partitions.filter(({ leader }) => leader === broker.id).length,
    replicaCount: partitions.filter(({ replicas }) => replicas.includes(broker.id)).length,
    sizeBytes: sizeBytes.get(broker.id) ?? null,
  }));
  return {
    id,
    healthy: [downIds, offline, underReplicated, problems].every(({ length }) => length === 0),
    brokers: statuses.sort((a, b) => a.id - b.id),
    topicCount: topics.length,
    partitionCount: partitions.length,
    offline,
    underMinIsr,
    underReplicated,
    moves,
    problems,
  };
}
