/** Judges a cluster's health. It is what the command line, HTTP, the console and the metrics all show. */
import type { Observation, ObservedBroker, ObservedPartition, ObservedTopic } from './observe.ts';

/** `down` is fenced by the controller. `unreachable` is not, but gave no answer. */
export const BROKER_STATES = ['up', 'down', 'unreachable'] as const;
/** The worst first. All but the last make writes at acks=all fail. */
export const PARTITION_PROBLEMS = [
  'offline',
  'leader_unreachable',
  'disk_full',
  'under_min_isr',
  'follower_unreachable',
  'under_replicated',
] as const;
/** `failing`: some writes or changes are refused. `degraded`: something is wrong, but none is known to be. */
export const HEALTH_STATUSES = ['healthy', 'unknown', 'degraded', 'failing'] as const;

const NO_FINDING = [1, 'healthy', 'Healthy', ''] as const;

export type PartitionProblem = (typeof PARTITION_PROBLEMS)[number];

export interface JudgedPartition extends ObservedPartition {
  /** Null if the broker did not tell the minimum. */
  readonly isUnderMinIsr: boolean | null;
  readonly problem: PartitionProblem | null;
}

export interface JudgedTopic extends ObservedTopic {
  readonly partitions: readonly JudgedPartition[];
}

export interface TroubleCounts {
  readonly underReplicatedCount: number;
  readonly offlineCount: number;
  /** This and the next are null if they depend on a minimum that the broker did not tell. */
  readonly underMinIsrCount: number | null;
  readonly unwritableCount: number | null;
}

export interface TopicSummary extends TroubleCounts {
  readonly name: string;
  readonly id: string;
  readonly partitionCount: number;
  readonly replicationFactor: number;
}

interface BrokerHealth {
  readonly id: number;
  readonly state: (typeof BROKER_STATES)[number];
  readonly isLive: boolean;
  /** Null for a broker that is known only as the holder of a replica. */
  readonly host: string | null;
  readonly port: number | null;
  readonly rack: string | null;
  /** Null unless the broker itself said. */
  readonly isDiskFull: boolean | null;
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
  readonly isUnderMinIsr: boolean | null;
  readonly problem: PartitionProblem;
}

export interface Health extends TroubleCounts {
  readonly id: string | null;
  readonly status: (typeof HEALTH_STATUSES)[number];
  readonly isHealthy: boolean;
  /** The worst finding, in a few words. */
  readonly summary: string;
  /** What could not be found out, or is wrong and does not show in a broker's or partition's being down. */
  readonly problems: string[];
  readonly hasActiveController: boolean | null;
  readonly featureLevel: number | null;
  readonly brokers: BrokerHealth[];
  readonly topicCount: number;
  readonly partitionCount: number;
  readonly unhealthyCount: number;
  /** The worst first. */
  readonly unhealthyPartitions: UnhealthyPartition[];
}

/** Internal topics count in all but `topicCount`, since groups stop when their offsets are offline. */
export function healthOf(observation: Observation): Health {
  const topics = judgeTopics(observation).sort((a, b) => Number(a.isInternal) - Number(b.isInternal));
  const partitions = topics.flatMap((topic) => topic.partitions);
  const hasActiveController = isControllerActive(observation);
  const brokers = brokersOf(observation.brokers, partitions);
  const counts = countTrouble(partitions);
  const unhealthyPartitions = topics
    .flatMap(({ name: topic, partitions: own }) =>
      own.flatMap(({ partition, leader, replicas, isr, isUnderMinIsr, problem }) =>
        problem === null
          ? []
          : { topic, partition, leader, replicas: [...replicas], isr: [...isr], isUnderMinIsr, problem },
      ),
    )
    .sort((a, b) => PARTITION_PROBLEMS.indexOf(a.problem) - PARTITION_PROBLEMS.indexOf(b.problem));
  const faults = [...faultsOf(observation.brokers, hasActiveController), ...(observation.faults ?? [])];
  const unknowns = [...unknownsOf(hasActiveController, counts), ...(observation.unknowns ?? [])];

  const refusingCount = partitions.filter(isUnwritable).length;
  const brokerCount = (test: (broker: BrokerHealth) => boolean): number => brokers.filter(test).length;
  // The worst first. Each row has a count, a status, and the summary for one and for several.
  const findings = [
    [counts.offlineCount, 'failing', '1 partition offline', 'partitions offline'],
    [refusingCount, 'failing', '1 partition refuses writes', 'partitions refuse writes'],
    [Number(hasActiveController === false), 'failing', 'No active controller', ''],
    [brokerCount(({ isDiskFull }) => isDiskFull === true), 'degraded', '1 disk full', 'disks full'],
    [brokerCount(({ state }) => state === 'down'), 'degraded', '1 broker down', 'brokers down'],
    [brokerCount(({ isLive }) => !isLive), 'degraded', '1 broker unreachable', 'brokers unreachable'],
    [counts.underReplicatedCount, 'degraded', '1 partition under-replicated', 'partitions under-replicated'],
    [faults.length, 'degraded', '1 problem', 'problems'],
    [Math.min(unknowns.length, 1), 'unknown', 'Health unknown', ''],
  ] as const;
  const [count, status, one, several] = findings.find(([found]) => found > 0) ?? NO_FINDING;
  return {
    id: observation.id,
    status,
    isHealthy: status === 'healthy',
    summary: count === 1 ? one : `${count} ${several}`,
    problems: [...faults, ...unknowns],
    hasActiveController,
    featureLevel: observation.featureLevel,
    brokers,
    topicCount: topics.filter(({ isInternal }) => !isInternal).length,
    partitionCount: partitions.length,
    ...counts,
    unhealthyCount: unhealthyPartitions.length,
    unhealthyPartitions,
  };
}

export function judgeTopics(observation: Observation): JudgedTopic[] {
  const idsOf = (test: (broker: ObservedBroker) => boolean): Set<number> =>
    new Set(observation.brokers.filter(test).map(({ id }) => id));
  const unreachable = idsOf(({ failure }) => failure !== null);
  const full = idsOf(({ report }) => report?.isDiskFull === true);
  // Only a controller can take a replica out of the ISR, and until then nothing is committed without it.
  const isIsrFrozen = isControllerActive(observation) === false;
  const problemOf = (partition: ObservedPartition): PartitionProblem | null => {
    const { leader, isr, minIsr } = partition;
    if (leader === null) return 'offline';
    if (unreachable.has(leader)) return 'leader_unreachable';
    if (full.has(leader)) return 'disk_full';
    if (isUnderMinIsr(partition) === true) return 'under_min_isr';
    if (isr.filter((id) => !full.has(id)).length < (minIsr ?? 0)) return 'disk_full';
    if (isIsrFrozen && isr.some((id) => unreachable.has(id))) return 'follower_unreachable';
    return lacksReplica(partition) ? 'under_replicated' : null;
  };
  return observation.topics.map((topic) => ({
    ...topic,
    partitions: topic.partitions.map((partition) => ({
      ...partition,
      isUnderMinIsr: isUnderMinIsr(partition),
      problem: problemOf(partition),
    })),
  }));
}

export function summarizeTopic({ name, id, partitions }: JudgedTopic): TopicSummary {
  const replicationFactor = partitions[0]?.replicas.length ?? 0;
  return { name, id, partitionCount: partitions.length, replicationFactor, ...countTrouble(partitions) };
}

export function lacksReplica({ replicas, isr }: Pick<ObservedPartition, 'replicas' | 'isr'>): boolean {
  return isr.length < replicas.length;
}

/** The minimum is capped at the replica count, so a whole ISR meets it whatever it is. */
function isUnderMinIsr(partition: ObservedPartition): boolean | null {
  const { leader, isr, minIsr } = partition;
  if (leader === null || !lacksReplica(partition)) return false;
  return minIsr === null ? null : isr.length < minIsr;
}

function isUnwritable({ problem }: JudgedPartition): boolean {
  return problem !== null && problem !== 'under_replicated';
}

function countTrouble(partitions: readonly JudgedPartition[]): TroubleCounts {
  const count = (test: (partition: JudgedPartition) => boolean): number => partitions.filter(test).length;
  const doubtful = partitions.filter((partition) => partition.isUnderMinIsr === null);
  return {
    underReplicatedCount: count((partition) => partition.leader !== null && lacksReplica(partition)),
    offlineCount: count(({ leader }) => leader === null),
    underMinIsrCount: doubtful.length === 0 ? count((partition) => partition.isUnderMinIsr === true) : null,
    unwritableCount: doubtful.every(isUnwritable) ? count(isUnwritable) : null,
  };
}

/** One broker that hears from a controller proves it. None does only if every broker that answered says so. */
function isControllerActive({ brokers, hasControllerAnswered }: Observation): boolean | null {
  const reports = brokers.flatMap(({ isFenced, failure, report }) =>
    isFenced || failure !== null ? [] : report,
  );
  if (hasControllerAnswered === true || reports.some((report) => report?.hasControllerContact)) return true;
  return hasControllerAnswered ?? (reports.length === 0 || reports.includes(null) ? null : false);
}

function faultsOf(brokers: readonly ObservedBroker[], hasActiveController: boolean | null): string[] {
  const faults: string[] = [];
  if (hasActiveController === false) {
    faults.push(
      'No controller is active, so topics cannot be changed and a broker that fails is not replaced. Check the controllers and their Redis.',
    );
  }
  for (const { id, failure, report } of brokers) {
    if (failure !== null) faults.push(`Broker ${id} does not answer: ${failure}`);
    if (report?.isDiskFull === true) {
      faults.push(
        `Broker ${id} has a full disk, and refuses writes. Delete a topic, lower a retention or grow the volume.`,
      );
    }
    if (hasActiveController === true && report?.hasControllerContact === false)
      faults.push(`Broker ${id} does not hear from the active controller.`);
  }
  return faults;
}

function unknownsOf(hasActiveController: boolean | null, { unwritableCount }: TroubleCounts): string[] {
  return [
    ...(hasActiveController === null ? ['The brokers do not say whether a controller is active.'] : []),
    ...(unwritableCount === null
      ? ['The brokers do not say which partitions are below their minimum ISR.']
      : []),
  ];
}

function brokersOf(
  observed: readonly ObservedBroker[],
  partitions: readonly JudgedPartition[],
): BrokerHealth[] {
  const brokers = new Map(observed.map((broker) => [broker.id, newBroker(broker.id, broker)]));
  const brokerOf = (id: number): BrokerHealth => {
    const broker = brokers.get(id) ?? newBroker(id, undefined);
    brokers.set(id, broker);
    return broker;
  };
  for (const { leader, replicas, isr } of partitions) {
    if (leader !== null) brokerOf(leader).leaderCount++;
    for (const id of replicas) brokerOf(id).replicaCount++;
    for (const id of isr) brokerOf(id).inSyncCount++;
  }
  return [...brokers.values()].sort((a, b) => a.id - b.id);
}

function newBroker(id: number, observed: ObservedBroker | undefined): BrokerHealth {
  const { host = null, port = null, rack = null, isFenced = true, failure, report } = observed ?? {};
  const state = isFenced ? 'down' : failure === null ? 'up' : 'unreachable';
  return {
    ...{ id, state, isLive: state === 'up', host, port, rack, isDiskFull: report?.isDiskFull ?? null },
    ...{ leaderCount: 0, replicaCount: 0, inSyncCount: 0 },
  };
}
