import {
  type BrokerState,
  canRun,
  type ChangeInit,
  type ClusterView,
  type RegisterBroker,
  SECOND_LEVEL,
} from '@highwater/metadata';
import { ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { formatAddress } from '@highwater/transport';
import { type Decision, nextUnique, type Refusal, refuse, type Situation } from './decision.ts';
import { nextPartitions, outlookOf } from './next-partition.ts';

/** A further broker is refused with `POLICY_VIOLATION`. */
export const MAX_BROKERS = 1_000;

/** The broker that sent a request, unless its registration has been replaced or removed since. */
export function senderOf(
  cluster: ClusterView,
  { brokerId, brokerEpoch }: { readonly brokerId: number; readonly brokerEpoch: number },
): BrokerState | Refusal {
  const broker = cluster.brokers.get(brokerId);
  if (broker?.brokerEpoch === brokerEpoch) return broker;
  return refuse(
    ErrorCode.STALE_BROKER_EPOCH,
    `Broker ${brokerId} is not registered under epoch ${brokerEpoch}`,
  );
}

/**
 * A new process starts fenced, under a new epoch. In the same change its predecessor leaves every ISR and,
 * unless it synced its logs and stopped, every ELR: a crash may have cost it records that it had counted.
 */
export function registerBroker(
  { cluster, sessions, nowMs }: Situation,
  request: RequestOf<typeof RegisterBroker>,
): Decision<ResponseInit<typeof RegisterBroker>> {
  const { clusterId, cleanShutdownEpoch, lostReplicas, hasKeptWrites, minLevel, maxLevel, ...identity } =
    request;
  const { brokerId } = identity;
  const previous = cluster.brokers.get(brokerId);
  if (clusterId !== cluster.clusterId) {
    const message = `Broker ${brokerId} belongs to cluster ${clusterId ?? 'none'}, not to ${cluster.clusterId ?? 'none'}`;
    return { reply: refuse(ErrorCode.INCONSISTENT_CLUSTER_ID, message) };
  }
  if (!canRun(request, cluster.featureLevel)) {
    const message = `The cluster is at feature level ${cluster.featureLevel}, and broker ${brokerId} runs levels ${minLevel} to ${maxLevel}`;
    return { reply: refuse(ErrorCode.UNSUPPORTED_VERSION, message) };
  }
  if (previous === undefined && cluster.brokers.size >= MAX_BROKERS) {
    return {
      reply: refuse(
        ErrorCode.POLICY_VIOLATION,
        `The cluster has reached its limit of ${MAX_BROKERS} brokers`,
      ),
    };
  }
  if (previous?.incarnationId === identity.incarnationId)
    return { reply: { brokerEpoch: previous.brokerEpoch } };

  const hasSameDisk = previous?.directoryId === identity.directoryId;
  if (previous !== undefined && !previous.shuttingDown && sessions.isLive(previous)) {
    // The lock on the data folder shows that the previous process is gone, unless the folder is a copy.
    if (!hasSameDisk || sessions.of(previous).peer !== undefined) {
      const addresses = previous.endpoints.map(formatAddress).join(', ');
      const message = `Broker id ${brokerId} is taken by the running broker at ${addresses}`;
      return { reply: refuse(ErrorCode.DUPLICATE_BROKER_REGISTRATION, message) };
    }
  }

  const brokerEpoch = nextUnique(cluster.lastBrokerEpoch, nowMs);
  const broker = {
    ...identity,
    brokerEpoch,
    fenced: true,
    shuttingDown: false,
    retiring: previous?.retiring ?? false,
    machineId: '',
    isDiskFull: false,
  };
  const isOlderCopy = hasSameDisk && ![0, previous.brokerEpoch].includes(cleanShutdownEpoch);
  const lostTails = new Map(
    lostReplicas.map(({ topicId, index, lostTail }) => [cluster.partition(topicId, index), lostTail]),
  );
  const partitions = nextPartitions(cluster.partitions(), outlookOf(cluster, [broker]), (partition) => {
    if (previous === undefined || !partition.replicas.includes(brokerId)) return undefined;
    if (lostTails.get(partition) === true && hasSameDisk) return { incomplete: { brokerId, cause: 'lost' } };
    // A log is also missing if its partition was created while the broker was down.
    const isMissing = lostTails.has(partition) && partition.hasRecords;
    const log = { brokerId, hasKeptWrites: hasKeptWrites && !isOlderCopy && !isMissing };
    if (!hasSameDisk) {
      // A folder that comes back without its newest records is not the one that was left.
      const directoryId = lostTails.get(partition) === true ? '' : identity.directoryId;
      return {
        incomplete: { ...log, cause: 'swapped', leftDirectoryId: previous.directoryId, directoryId },
      };
    }
    const isComplete = cleanShutdownEpoch === previous.brokerEpoch && !lostTails.has(partition);
    return isComplete ? {} : { incomplete: { ...log, cause: 'crashed' } };
  });
  return { change: { brokers: [broker], partitions, lastBrokerEpoch: brokerEpoch }, reply: { brokerEpoch } };
}

/**
 * Fences brokers that fell silent, are stuck or asked to stop, unfences those that are back, and moves leaders to
 * match. While every broker is stuck, as on one shared disk, fencing them would only stop the reads as well.
 */
export function reviewFencing({ cluster, sessions }: Situation): ChangeInit | undefined {
  const brokers: BrokerState[] = [];
  const isAnySound = [...cluster.brokers.values()].some(
    (broker) => !broker.fenced && !sessions.isStuck(broker),
  );
  for (const broker of cluster.brokers.values()) {
    const { heartbeat, isCaughtUp } = sessions.of(broker);
    const shuttingDown = broker.shuttingDown || heartbeat?.wantsShutdown === true;
    const isUnfit = broker.fenced
      ? !isCaughtUp || sessions.isStuck(broker)
      : isAnySound && sessions.isStuck(broker);
    const fenced = shuttingDown || !sessions.isLive(broker) || isUnfit;
    const { machineId, isDiskFull } =
      (cluster.featureLevel >= SECOND_LEVEL ? heartbeat : undefined) ?? broker;
    const isNews = machineId !== broker.machineId || isDiskFull !== broker.isDiskFull;
    if (fenced !== broker.fenced || shuttingDown !== broker.shuttingDown || isNews)
      brokers.push({ ...broker, fenced, shuttingDown, machineId, isDiskFull });
  }
  if (brokers.length === 0) return undefined;
  const partitions = nextPartitions(cluster.partitions(), outlookOf(cluster, brokers), ({ replicas }) =>
    brokers.some(({ brokerId }) => replicas.includes(brokerId)) ? {} : undefined,
  );
  return { brokers, partitions };
}
