import { ErrorCode, type Metadata, type ResponseOf } from '@highwater/protocol';
import { type Address, formatAddress } from '@highwater/transport';
import type { BrokerDescription, PartitionDescription, TopicDescription } from '../types.ts';

/** How long the epochs of a topic that seems deleted are kept, in case only a lagging broker said so. */
const REMEMBER_MISSING_MS = 60_000;

export type MetadataResponse = ResponseOf<typeof Metadata>;
type TopicMetadata = MetadataResponse['topics'][number];

export interface Broker extends Address {
  readonly id: number;
  /** Equal for two brokers if both id and address are. */
  readonly key: string;
}

interface Entry {
  readonly topic: TopicDescription;
  readonly updatedAtMs: number;
  readonly isMissing: boolean;
}

/** Keeps the newest state of each partition that any broker has reported. Answers come from brokers that lag by different amounts. */
export class MetadataCache {
  readonly #topics = new Map<string, Entry>();
  /** Never shrinks: a lagging broker may leave out a leader that a newer answer named. */
  readonly #brokers = new Map<number, Broker>();
  #liveBrokers: readonly BrokerDescription[] = [];
  #clusterId: string | null = null;

  get clusterId(): string | null {
    return this.#clusterId;
  }

  get liveBrokers(): readonly BrokerDescription[] {
    return this.#liveBrokers;
  }

  topic(name: string): TopicDescription | undefined {
    const entry = this.#topics.get(name);
    return entry?.isMissing === false ? entry.topic : undefined;
  }

  ageMs(name: string, nowMs: number): number {
    return nowMs - (this.#topics.get(name)?.updatedAtMs ?? -Infinity);
  }

  leader(name: string, partition: number): Broker | undefined {
    const id = this.topic(name)?.partitions[partition]?.leader;
    return id == null ? undefined : this.#brokers.get(id);
  }

  update(response: MetadataResponse, nowMs: number): void {
    this.#clusterId = response.clusterId ?? this.#clusterId;
    this.#liveBrokers = describeBrokers(response);
    for (const { id, host, port } of this.#liveBrokers) {
      this.#brokers.set(id, { id, host, port, key: `${id}@${formatAddress({ host, port })}` });
    }
    for (const metadata of response.topics) {
      const { name, errorCode } = metadata;
      if (name === null) continue;
      if (errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) this.markMissing(name, nowMs);
      if (errorCode !== ErrorCode.NONE || metadata.partitions.length === 0) continue;
      const topic = newest(this.#topics.get(name)?.topic, describeTopic(name, metadata));
      this.#topics.set(name, { topic, updatedAtMs: nowMs, isMissing: false });
    }
  }

  markMissing(name: string, nowMs: number): void {
    const topic = this.topic(name);
    if (topic === undefined) return;
    for (const [otherName, { isMissing, updatedAtMs }] of this.#topics) {
      if (isMissing && nowMs - updatedAtMs > REMEMBER_MISSING_MS) this.#topics.delete(otherName);
    }
    this.#topics.set(name, { topic, updatedAtMs: nowMs, isMissing: true });
  }
}

export function describeBrokers({ brokers }: Pick<MetadataResponse, 'brokers'>): BrokerDescription[] {
  return brokers
    .map(({ nodeId, host, port, rack }) => ({ id: nodeId, host, port, rack }))
    .sort((a, b) => a.id - b.id);
}

export function describeTopic(
  name: string,
  { topicId, isInternal, partitions }: TopicMetadata,
): TopicDescription {
  const described = partitions.map((partition): PartitionDescription => ({
    partition: partition.partitionIndex,
    leader: partition.leaderId < 0 ? null : partition.leaderId,
    leaderEpoch: partition.leaderEpoch,
    replicas: partition.replicaNodes,
    isr: partition.isrNodes,
  }));
  return { name, id: topicId, isInternal, partitions: described.sort((a, b) => a.partition - b.partition) };
}

/** Under one topic id, leader epochs and the partition count only grow. A new id starts afresh. */
function newest(known: TopicDescription | undefined, told: TopicDescription): TopicDescription {
  if (known?.id !== told.id) return told;
  const partitions = told.partitions.map((partition, index) => {
    const before = known.partitions[index];
    return before !== undefined && before.leaderEpoch > partition.leaderEpoch ? before : partition;
  });
  return { ...told, partitions: partitions.concat(known.partitions.slice(partitions.length)) };
}
