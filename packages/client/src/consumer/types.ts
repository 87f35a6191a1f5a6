import type { ClientOptions, OffsetQuery, Position, TopicPartition } from '../types.ts';

export type Deserializer<T> = (bytes: Buffer, topic: string) => T;

export interface ConsumerHeader {
  readonly key: string;
  readonly value: Buffer | null;
}

/** Its buffers are views of a whole fetch response: copy what you keep for long. */
export interface ConsumerRecord<Key = Buffer, Value = Buffer> {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  /** The epoch of the leader that stored it. */
  readonly leaderEpoch: number;
  /** Epoch milliseconds. */
  readonly timestamp: number;
  readonly key: Key | null;
  readonly value: Value | null;
  readonly headers: readonly ConsumerHeader[];
}

/** Where to read from: an offset, a saved position, or something to look up. */
export type SeekTarget = number | Position | OffsetQuery;

export interface Assignment {
  readonly topic: string;
  /** Default: every partition that the topic has now. */
  readonly partition?: number;
  /** Default `earliest`. */
  readonly from?: SeekTarget;
}

/** How a group's leader shares out partitions. Each works with the Java assignor of the same name. */
export type AssignorName = 'range' | 'roundrobin' | 'cooperative-sticky';

/** Nothing is delivered until it has finished. It may call `commit`, `seek`, `pause` and `position`. */
export type RebalanceCallback = (partitions: readonly TopicPartition[]) => unknown;

/** The next record that a group will read from a partition. */
export interface GroupOffset extends TopicPartition, Position {}

/** A consumer's options for its group. The others need `groupId`. */
export interface GroupOptions {
  /** Makes the consumer a member of this group once it subscribes. */
  readonly groupId?: string;
  /** Makes it a static member, which keeps its partitions if it restarts within `sessionTimeoutMs`. */
  readonly groupInstanceId?: string;
  /**
   * In order of preference. Default `['range', 'cooperative-sticky']`. With `cooperative-sticky` alone, a
   * rebalance interrupts only the partitions that move.
   */
  readonly assignors?: readonly AssignorName[];
  /** Commits, at intervals and before giving up a partition, what you have finished with. Default true. */
  readonly autoCommit?: boolean;
  /** The time between automatic commits. Default 5,000. */
  readonly autoCommitIntervalMs?: number;
  /** Where to start a partition that has no committed offset. Default `earliest`. */
  readonly onNoOffset?: 'error' | 'earliest' | 'latest';
  /** How long the group waits for a silent member. Default 45,000. */
  readonly sessionTimeoutMs?: number;
  /** It bounds how soon a rebalance is noticed. Default 1,000, and at most a third of `sessionTimeoutMs`. */
  readonly heartbeatIntervalMs?: number;
  /** If you ask for no records for this long, the consumer leaves its group until you do. Default 300,000. */
  readonly maxPollIntervalMs?: number;
  /** Runs before the first record of these partitions is delivered. */
  readonly onAssigned?: RebalanceCallback;
  /** Runs before these partitions are given up, while their offsets can still be committed. */
  readonly onRevoked?: RebalanceCallback;
  /** Runs in place of `onRevoked` if another member may have them already. Commits would be refused. */
  readonly onLost?: RebalanceCallback;
}

export interface ConsumerOptions<Key = Buffer, Value = Buffer> extends ClientOptions, GroupOptions {
  /** The most that one fetch asks for. A larger batch still arrives, alone. Default 8 MiB. */
  readonly maxFetchBytes?: number;
  /** The most that one fetch asks of a partition. Default 1 MiB. */
  readonly maxPartitionFetchBytes?: number;
  /** How long a broker holds a fetch that finds nothing. Default 500. */
  readonly fetchWaitMs?: number;
  /** Where to go on when a position is outside the log. By default, `error`, `poll` rejects. */
  readonly onOutOfRange?: 'error' | 'earliest' | 'latest';
  readonly keyDeserializer?: Deserializer<Key>;
  readonly valueDeserializer?: Deserializer<Value>;
}

export interface PollOptions {
  /** How long to wait for a first record. Default 1,000. */
  readonly waitMs?: number;
  /** The most records to return. Default 500. */
  readonly maxRecords?: number;
}
