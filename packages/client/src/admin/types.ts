import type { SeekTarget } from '../consumer/types.ts';
import type { CallOptions, TopicPartition } from '../types.ts';

export interface ChangeOptions extends CallOptions {
  /** Rejects if the brokers would refuse the change, and makes none either way. */
  readonly validateOnly?: boolean;
}

export interface NewTopic {
  readonly name: string;
  /** Default: the cluster's. */
  readonly partitions?: number | undefined;
  /** Default: the cluster's. */
  readonly replicationFactor?: number | undefined;
  /** Topic settings under Kafka's names, such as `retention.ms`. */
  readonly config?: Readonly<Record<string, string | number | boolean>> | undefined;
}

export interface PartitionDescription {
  readonly partition: number;
  /** A broker id, or null while the partition has no leader. */
  readonly leader: number | null;
  readonly leaderEpoch: number;
  readonly replicas: readonly number[];
  readonly isr: readonly number[];
}

export interface TopicDescription {
  readonly name: string;
  /** Differs from that of any earlier topic with this name. 22 characters of base64url. */
  readonly id: string;
  readonly isInternal: boolean;
  /** Indexed by partition number. */
  readonly partitions: readonly PartitionDescription[];
}

export interface BrokerDescription {
  readonly id: number;
  readonly host: string;
  readonly port: number;
  readonly rack: string | null;
}

export interface ClusterDescription {
  readonly id: string | null;
  /** The broker that takes admin requests. */
  readonly controllerId: number | null;
  readonly brokers: readonly BrokerDescription[];
}

/** `{ broker: 'all' }` holds the settings that apply to every broker that has no value of its own. */
export type ConfigResource = { readonly topic: string } | { readonly broker: number | 'all' };

/** New values by Kafka's names. Null removes a value, so that the default applies again. */
export type ConfigChanges = Readonly<Record<string, string | number | boolean | null>>;

export interface ConfigEntry {
  readonly name: string;
  /** Null if it is unset or secret. */
  readonly value: string | null;
  /** Where the value was set. */
  readonly source: 'topic' | 'broker' | 'default' | 'unknown';
}

export interface ListedOffset {
  readonly partition: number;
  /** For a time later than every record, the high watermark. */
  readonly offset: number;
  /** The epoch that the leader reports for `offset`. Not that of the record before it, as in `Position`. */
  readonly leaderEpoch: number | undefined;
  /** The time of the record at `offset`, if a lookup by time found one. */
  readonly timestamp: number | undefined;
}

export interface PartitionOffset {
  readonly partition: number;
  readonly offset: number;
}

export interface PartitionMove extends TopicPartition {
  /** Broker ids, the preferred leader first. Null cancels a move that is under way. */
  readonly replicas: readonly number[] | null;
}

export interface Reassignment extends TopicPartition {
  /** Old and new together. */
  readonly replicas: readonly number[];
  readonly adding: readonly number[];
  readonly removing: readonly number[];
}

export interface LogDirDescription {
  readonly path: string;
  /** Why the folder cannot be used, as Kafka's name for the error. Null if it can. */
  readonly error: string | null;
  /** The size of its volume, and the room left there. Undefined if the broker does not say. */
  readonly totalBytes: number | undefined;
  readonly usableBytes: number | undefined;
  readonly replicas: readonly (TopicPartition & { readonly sizeBytes: number })[];
}

export interface GroupListing {
  readonly groupId: string;
  /** Kafka's word, such as `Stable`, `Empty`, `PreparingRebalance` or `CompletingRebalance`. */
  readonly state: string;
  /** `consumer` for consumers, and empty for a group that has only ever stored offsets. */
  readonly protocolType: string;
}

export interface GroupDescription extends GroupListing {
  /** Null unless the group is stable. */
  readonly assignor: string | null;
  readonly members: readonly GroupMemberDescription[];
}

export interface GroupMemberDescription {
  readonly memberId: string;
  readonly groupInstanceId: string | null;
  readonly clientId: string;
  readonly clientHost: string;
  /** The topics that it asked for. Empty unless the group is a stable group of consumers. */
  readonly subscription: readonly string[];
  /** Empty unless the group is a stable group of consumers. */
  readonly assignment: readonly TopicPartition[];
}

export interface GroupOffsetChange {
  readonly topic: string;
  /** Default: every partition of the topic. */
  readonly partition?: number;
  readonly to: SeekTarget;
}
