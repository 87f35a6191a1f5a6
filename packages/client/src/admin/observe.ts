/** Gathers what `healthOf` judges. The metadata alone cannot tell: without a controller, it stops changing. */
import { ErrorCode, Metadata, type ResponseOf } from '@highwater/protocol';
import type { ClientConnection } from '@highwater/transport';
import type { Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';
import { asKafkaError } from '../errors.ts';
import { inTime } from '../survey/in-time.ts';
import type { BrokerDescription, PartitionDescription, TopicDescription } from './types.ts';

/** Far above a healthy broker's answer, and short enough for a page that refreshes. */
const DEFAULT_PATIENCE_MS = 2_000;

type Response = ResponseOf<typeof Metadata>;

export interface BrokerReport {
  readonly hasControllerContact: boolean;
  readonly isDiskFull: boolean;
}

export interface ObservedBroker extends BrokerDescription {
  /** A fenced broker is not asked. */
  readonly isFenced: boolean;
  /** Why it gave no answer, if it was asked and gave none. */
  readonly failure: string | null;
  /** Apache Kafka and the first release answer without one. */
  readonly report: BrokerReport | null;
}

export interface ObservedPartition extends PartitionDescription {
  /** The ISR that acks=all needs. A broker that reports at all tells it while a replica is out of sync or of room. */
  readonly minIsr: number | null;
}

export interface ObservedTopic extends TopicDescription {
  readonly partitions: readonly ObservedPartition[];
}

export interface Observation {
  readonly id: string | null;
  readonly featureLevel: number | null;
  readonly brokers: readonly ObservedBroker[];
  /** Those that the user may describe, sorted by name. */
  readonly topics: readonly ObservedTopic[];
  /** These three are for a caller who has asked further. `faults` and `unknowns` are sentences. */
  readonly hasControllerAnswered?: boolean;
  readonly faults?: readonly string[];
  readonly unknowns?: readonly string[];
}

export interface ObserveOptions {
  /** Default: all. */
  readonly topics?: readonly string[];
  /** How long a broker may take to answer. */
  readonly patienceMs?: number;
}

/** Rejects if no broker answers within `requestTimeoutMs`. */
export async function observeCluster(cluster: Cluster, options: ObserveOptions = {}): Promise<Observation> {
  const { settings } = cluster;
  await new Scope(settings).retry('Reaching a broker', settings.requestTimeoutMs, () =>
    cluster.fetchMetadata([]),
  );
  return observeKnownBrokers(cluster, options);
}

/** Asks every broker once, starting from those in the cache, and takes the topics from the best informed. */
export async function observeKnownBrokers(
  cluster: Cluster,
  { topics, patienceMs = DEFAULT_PATIENCE_MS }: ObserveOptions,
): Promise<Observation> {
  const { clock, requestTimeoutMs: timeoutMs } = cluster.settings;
  const question =
    (names: readonly string[] | undefined) =>
    (connection: ClientConnection): Promise<Response> => {
      const wanted = names?.map((name) => ({ name })) ?? null;
      const body = { topics: wanted, allowAutoTopicCreation: false, includeStatus: true };
      return connection.request(Metadata, body, { timeoutMs });
    };
  const statuses = new Map<number, Response['status']>();
  const failures = new Map<number, string>();
  const poll = async (broker: BrokerDescription): Promise<void> => {
    if (statuses.has(broker.id) || failures.has(broker.id)) return;
    // An answer still counts if it comes after the patience has run out, but before the end.
    const asking = cluster.ask(broker, question([])).then(({ status }) => statuses.set(broker.id, status));
    await inTime(clock, 'Asking it', patienceMs, asking).catch((error: unknown) =>
      failures.set(broker.id, asKafkaError(error).message),
    );
  };

  const known = cluster.cachedBrokers;
  await Promise.all(known.map(poll));
  const versionOf = ({ id }: BrokerDescription): number => statuses.get(id)?.metadataVersion ?? -1;
  const [best] = known.filter(({ id }) => statuses.has(id)).sort((a, b) => versionOf(b) - versionOf(a));
  const askAny = (): Promise<Response> => cluster.askAny(question(topics));
  const response = await (best === undefined ? askAny() : cluster.ask(best, question(topics)).catch(askAny));
  const unfenced = response.brokers.map(brokerOf);
  await Promise.all(unfenced.map(poll));

  const fenced = response.status?.fencedBrokers.map(brokerOf) ?? [];
  return {
    id: response.clusterId,
    featureLevel: response.status?.featureLevel ?? null,
    brokers: [
      ...unfenced.map((broker) => ({
        ...broker,
        isFenced: false,
        failure: statuses.has(broker.id) ? null : (failures.get(broker.id) ?? null),
        report: statuses.get(broker.id) ?? null,
      })),
      ...fenced.map((broker) => ({ ...broker, isFenced: true, failure: null, report: null })),
    ],
    topics: response.topics.flatMap(topicOf).sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}

function brokerOf({ nodeId: id, host, port, rack }: Response['brokers'][number]): BrokerDescription {
  return { id, host, port, rack };
}

function topicOf(topic: Response['topics'][number]): ObservedTopic[] {
  const { errorCode, name, topicId: id, isInternal } = topic;
  if (errorCode !== ErrorCode.NONE || name === null) return [];
  const partitions = topic.partitions.map((each): ObservedPartition => ({
    partition: each.partitionIndex,
    leader: each.leaderId < 0 ? null : each.leaderId,
    leaderEpoch: each.leaderEpoch,
    replicas: each.replicaNodes,
    isr: each.isrNodes,
    minIsr: each.minIsr < 0 ? null : each.minIsr,
  }));
  return [{ name, id, isInternal, partitions: partitions.sort((a, b) => a.partition - b.partition) }];
}
