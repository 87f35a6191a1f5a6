/** Judges a cluster by what its brokers said. It adds to the HTTP API's health what only an operator may see. */
import {
  type BrokerDescription,
  type Health,
  healthOf,
  partitionKey,
  type Reassignment,
  type TopicDescription,
} from '@highwater/client';
import { effectiveMinIsr } from '@highwater/metadata';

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

/** Null for a broker that is down. */
interface BrokerDetails {
  readonly host: string | null;
  readonly port: number | null;
  readonly rack: string | null;
  readonly sizeBytes: number | null;
}

export interface ClusterStatus extends Health {
  readonly id: string | null;
  readonly isHealthy: boolean;
  readonly brokers: (Health['brokers'][number] & BrokerDetails)[];
  /** Those of the under-replicated partitions that refuse writes with acks=all. */
  readonly underMinIsrCount: number;
  readonly unhealthyPartitions: (Health['unhealthyPartitions'][number] & {
    readonly isUnderMinIsr: boolean;
  })[];
  readonly moves: readonly Reassignment[];
  readonly problems: readonly string[];
}

export function judge({
  id,
  brokers: live,
  topics,
  moves,
  sizeBytes,
  minIsr,
  problems,
}: Observation): ClusterStatus {
  const health = healthOf(live, topics);
  const adding = new Map(moves.map((move) => [partitionKey(move), move.adding]));
  const unhealthyPartitions = health.unhealthyPartitions.map((state) => {
    const needed = effectiveMinIsr(minIsr.get(state.topic) ?? 0, {
      replicas: state.replicas,
      addingReplicas: adding.get(partitionKey(state)) ?? [],
    });
    return { ...state, isUnderMinIsr: state.leader !== null && state.isr.length < needed };
  });
  const brokers = health.brokers.map((broker) => {
    const { host = null, port = null, rack = null } = live.find((each) => each.id === broker.id) ?? {};
    return { ...broker, host, port, rack, sizeBytes: sizeBytes.get(broker.id) ?? null };
  });
  return {
    id,
    isHealthy: unhealthyPartitions.length + problems.length === 0 && brokers.every(({ isLive }) => isLive),
    ...health,
    brokers,
    underMinIsrCount: unhealthyPartitions.filter(({ isUnderMinIsr }) => isUnderMinIsr).length,
    unhealthyPartitions,
    moves,
    problems,
  };
}
