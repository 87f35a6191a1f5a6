/** What `GroupMember` needs of a group protocol, which is the classic one or Kafka 4's consumer protocol. */
import type { Cluster } from '../cluster/cluster.ts';
import type { Coordinator } from '../cluster/coordinator.ts';
import type { Lifetime } from '../cluster/lifetime.ts';
import type { KafkaError } from '../errors.ts';
import type { AssignedPartition } from '../fetch/assigned-partition.ts';
import type { IsolationLevel, TopicPartition } from '../types.ts';
import type { PartitionCounts } from './assignors.ts';
import type { Committer } from './offsets.ts';

/** A generation, or member epoch, whose assignment has arrived. Answers about any other object than the current one are stale. */
export type Generation = Committer;

export type MemberAction<Active> =
  /** `lose`: another member may have them already. `revoke`: they are ours until we tell the group otherwise. */
  | { readonly kind: 'lose' | 'revoke'; readonly partitions: readonly Active[] }
  | { readonly kind: 'start'; readonly partitions: readonly TopicPartition[] }
  /** `join`: the coordinator must hear from the member before anything else can happen. */
  | { readonly kind: 'join' | 'rest' };

/** One member's state in its group, and what it must do next. It does no I/O and reads no clock. */
export interface MemberState {
  /** What heartbeats and commits are sent with. During a rebalance it is still the previous one. */
  readonly generation: Generation | undefined;
  /** By `partitionKey`, what the member is to read. It is another object after every change. */
  readonly assigned: ReadonlyMap<string, TopicPartition>;
  /** Why the member has given up, until the next `subscribe` or `tryAgain`. */
  readonly failure: KafkaError | undefined;
  readonly topics: readonly string[];
  /** True from a loss until the partitions that were being read have all been dropped. */
  readonly isLost: boolean;
  /** After a whole session without an answer the partitions may have moved, and reading waits to find out. */
  mayRead(nowMs: number): boolean;
  /** `active` is what the consumer reads now. Ask again after each action and each event. */
  next<Active extends TopicPartition & { readonly topicId: string }>(
    active: ReadonlyMap<string, Active>,
  ): MemberAction<Active>;
  subscribe(topics: readonly string[]): void;
  /** Makes a `join` due. */
  requestRebalance(): void;
  /** A heartbeat or commit was refused for a reason that concerns the membership. */
  refused(generation: Generation, errorCode: number): void;
  fail(error: KafkaError): void;
  tryAgain(): void;
  /** Stays out until `comeBack`. Returns the member id to tell the coordinator, if it must be told. */
  leave(): string | undefined;
  /** Returns whether it had been away. */
  comeBack(): boolean;
}

/** The topics and partition counts from which a leader made the assignment. */
export interface AssignedTopics {
  readonly topics: readonly string[];
  readonly counts: PartitionCounts;
}

export type JoinOutcome =
  | { readonly status: 'member'; readonly assigned: AssignedTopics | undefined }
  /** `again`: the group is alive and expects another join at once. */
  | { readonly status: 'again' | 'failed' };

/** A member's requests. Each makes one try, and tells `membership` the outcome. */
export interface MemberProtocol {
  readonly membership: MemberState;
  /** The time until the next heartbeat. */
  readonly heartbeatIntervalMs: number;
  /** Never rejects. */
  join(): Promise<JoinOutcome>;
  /** Resolves with whether the coordinator answered. */
  heartbeat(generation: Generation): Promise<boolean>;
  /** Rejects if the coordinator did not answer. Whatever it answers, the member is out. */
  leave(memberId: string, reason: string): Promise<void>;
}

export type ProtocolParts = Omit<MemberParts, 'membership'>;

export interface MemberParts {
  readonly cluster: Cluster;
  readonly lifetime: Lifetime;
  readonly coordinator: Coordinator;
  readonly membership: MemberState;
  readonly active: ReadonlyMap<string, AssignedPartition>;
  readonly isolationLevel: IsolationLevel;
  readonly onChange: () => void;
}
