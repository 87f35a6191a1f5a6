/** Gathers what `healthOf` judges. The metadata alone cannot tell: without a controller, it stops changing. */
import { ErrorCode, Metadata } from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { inTime } from '../cluster/deadlines.ts';
import { Lifetime } from '../cluster/lifetime.ts';
import { describeBrokers, describeTopic, type MetadataResponse } from '../cluster/metadata-cache.ts';
import { asKafkaError } from '../errors.ts';
import type { BrokerDescription, PartitionDescription, TopicDescription } from '../types.ts';

/** Far above a healthy broker's answer, and short enough for a page that refreshes. */
const DEFAULT_PATIENCE_MS = 2_000;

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
  /** The ISR that acks=all needs. A broker that reports at all tells it while a replica is out of sync or has a full disk. */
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
  await new Lifetime(settings).retry('Reaching a broker', settings.requestTimeoutMs, () =>
    cluster.fetchMetadata([]),
  );
  return observeKnownBrokers(cluster, options);
}

/** Asks every broker once, starting from those in the cache, and takes the topics from the best informed. */
export async function observeKnownBrokers(
  cluster: Cluster,
  { topics, patienceMs = DEFAULT_PATIENCE_MS }: ObserveOptions,
): Promise<Observation> {
  const { clock } = cluster.settings;
  const request = { topics: [], allowAutoTopicCreation: false, includeStatus: true };
  const statuses = new Map<number, MetadataResponse['status']>();
  const failures = new Map<number, string>();
  const poll = async (broker: BrokerDescription): Promise<void> => {
    if (statuses.has(broker.id) || failures.has(broker.id)) return;
    // An answer still counts if it comes after `patienceMs`, but before this function returns.
    const asking = cluster
      .request(broker, Metadata, request)
      .then(({ status }) => statuses.set(broker.id, status));
    await inTime(clock, 'Asking it', patienceMs, asking).catch((error: unknown) =>
      failures.set(broker.id, asKafkaError(error).message),
    );
  };

  const known = cluster.cachedBrokers;
  await Promise.all(known.map(poll));
  const versionOf = ({ id }: BrokerDescription): number => statuses.get(id)?.metadataVersion ?? -1;
  const [best] = known.filter(({ id }) => statuses.has(id)).sort((a, b) => versionOf(b) - versionOf(a));
  const withTopics = { ...request, topics: topics?.map((name) => ({ name })) ?? null };
  const askAny = (): Promise<MetadataResponse> => cluster.requestAny(Metadata, withTopics);
  const response = await (best === undefined
    ? askAny()
    : cluster.request(best, Metadata, withTopics).catch(askAny));
  const unfenced = describeBrokers(response);
  await Promise.all(unfenced.map(poll));

  const fenced = describeBrokers({ brokers: response.status?.fencedBrokers ?? [] });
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

function topicOf(topic: MetadataResponse['topics'][number]): ObservedTopic[] {
  if (topic.errorCode !== ErrorCode.NONE || topic.name === null) return [];
  const minIsrs = new Map(
    topic.partitions.map((at) => [at.partitionIndex, at.minIsr < 0 ? null : at.minIsr]),
  );
  const described = describeTopic(topic.name, topic);
  const partitions = described.partitions.map((at) => ({ ...at, minIsr: minIsrs.get(at.partition) ?? null }));
  return [{ ...described, partitions }];
}
