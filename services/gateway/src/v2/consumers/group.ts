/**
 * What is known of a group's consumer instances, and the changes that one instance's calls make to it.
 * Nothing here does I/O: each function edits a copy, which is then saved by compare-and-swap.
 */
import { partitionKey, type TopicPartition } from '@highwater/client';
import type { Workload } from '../../batch-pacing.ts';
import { byTopic } from '../../by-topic.ts';
import { quote } from '../../problem.ts';
import { ErrorCode, V2Error } from '../errors.ts';
import {
  INSTANCE_EXPIRY_MS,
  MAX_INSTANCES_PER_GROUP,
  MAX_PARTITIONS_PER_GROUP,
  MAX_TOPICS_PER_INSTANCE,
  UNCOMMITTED_IDLE_MS,
} from '../limits.ts';
import type { Format } from '../media.ts';

export interface Settings {
  readonly format: Format;
  readonly offsetReset: 'earliest' | 'latest' | 'none';
  readonly autoCommit: boolean;
  readonly minBytes: number;
  readonly waitMs: number;
}

export type Subscription =
  | { readonly kind: 'topics'; readonly topics: readonly string[] }
  | { readonly kind: 'pattern'; readonly pattern: string };

/** A partition that an instance reads, and how far it has come. */
export interface Claim extends TopicPartition {
  /** The topic that the offsets belong to. */
  readonly topicId?: string | undefined;
  /** Of the next record to deliver. Undefined until it has been looked up. */
  readonly offset?: number | undefined;
  readonly leaderEpoch?: number | undefined;
  /** Where another instance would go on: the last commit or, before any, where reading began. */
  readonly resumeOffset?: number | undefined;
  /** Of the group's committed offset, when this instance last saw or set it. Null if there was none. */
  readonly revision?: string | null | undefined;
  /** Whether `offset` has changed since the last commit. */
  readonly hasMoved?: boolean | undefined;
  /** A call died while it held the lock, so the client may have records from past `offset`. */
  readonly mayLag?: boolean | undefined;
  /** The log does not reach its last position, so the next comes from `auto.offset.reset`. */
  readonly isLost?: boolean | undefined;
}

export interface Instance {
  readonly name: string;
  /** Who created it, if authentication was on. It exists for nobody else, who may use its name for another. */
  readonly user?: string | undefined;
  /** Tells it from an earlier or later instance of the same name. */
  readonly id: string;
  readonly settings: Settings;
  /** `manual`: the claims were assigned by the caller, and take no part in the sharing. */
  selection: Subscription | { readonly kind: 'manual' | 'none' };
  /** Served in this order. */
  claims: Claim[];
  /** The subscribed topics and their partition counts at the last poll. Undefined before the first. */
  seen?: [topic: string, partitionCount: number][] | undefined;
  /** What it was last given, until it commits or polls again. */
  workload?: Workload | undefined;
  /** The most records for one poll, once its pace is known. */
  batchSize?: number | undefined;
  /** Under auto-commit, the longest time from a delivery to the call that committed it. */
  longestBatchMs?: number | undefined;
  /** Of its last poll or commit. */
  workedAtMs: number;
  expiresAtMs: number;
  /** When its entry in the count of instances was last renewed. */
  countedAtMs: number;
  /** The lock, stored under this name, that a call holds while it delivers or commits. Other calls wait, and no claim moves. */
  turn?: { readonly id: string; readonly untilMs: number } | undefined;
}

export interface Group {
  instances: Instance[];
  /** Whether an instance has expired with a workload, and none has finished one since. */
  hasLostBatch?: true | undefined;
}

export function isSubscribed(instance: Instance): instance is Instance & { selection: Subscription } {
  return instance.selection.kind === 'topics' || instance.selection.kind === 'pattern';
}

/** The topics that it reads. */
export function topicsOf(instance: Instance): Subscription {
  return isSubscribed(instance)
    ? instance.selection
    : { kind: 'topics', topics: [...byTopic(instance.claims).keys()] };
}

export function isLocked({ turn }: Instance, nowMs: number): boolean {
  return turn !== undefined && nowMs < turn.untilMs;
}

/**
 * How long an instance that makes no call keeps the partitions that it has not committed. Auto-commit waits for the
 * next poll, so consumers that poll seldom would otherwise take the same records from one another for ever.
 */
export function uncommittedIdleMs({ longestBatchMs = 0 }: Instance): number {
  return Math.min(Math.max(UNCOMMITTED_IDLE_MS, 2 * longestBatchMs), INSTANCE_EXPIRY_MS);
}

export function dropExpired(group: Group, nowMs: number): void {
  if (group.instances.some(({ expiresAtMs, workload }) => nowMs >= expiresAtMs && workload !== undefined))
    group.hasLostBatch = true;
  group.instances = group.instances.filter(({ expiresAtMs }) => nowMs < expiresAtMs);
}

export function addInstance(
  group: Group,
  { name, user, id, settings }: Pick<Instance, 'name' | 'user' | 'id' | 'settings'>,
  nowMs: number,
): void {
  const own = group.instances.filter((other) => other.user === user);
  if (own.some((other) => other.name === name)) {
    throw new V2Error(
      ErrorCode.instanceExists,
      `The group already has an instance named ${quote(name)}. Use it, delete it, or choose another name.`,
    );
  }
  if (group.instances.length >= MAX_INSTANCES_PER_GROUP) {
    throw new V2Error(
      ErrorCode.quota,
      `The group has ${MAX_INSTANCES_PER_GROUP} instances. Delete those that are no longer used, or let them expire.`,
    );
  }
  if (user !== undefined && own.length >= MAX_INSTANCES_PER_GROUP - group.instances.length) {
    throw new V2Error(
      ErrorCode.quota,
      `This user has ${own.length} instances in the group, which is a full share. Delete some, or let them expire.`,
    );
  }
  const expiresAtMs = nowMs + INSTANCE_EXPIRY_MS;
  group.instances.push({
    name,
    user,
    id,
    settings,
    selection: { kind: 'none' },
    claims: [],
    workedAtMs: 0,
    expiresAtMs,
    countedAtMs: nowMs,
  });
}

/** The next poll brings the claims into line with the new subscription. */
export function subscribe(instance: Instance, subscription: Subscription): void {
  if (instance.selection.kind === 'manual') throw mixed('has assigned partitions, so it cannot subscribe');
  if (JSON.stringify(instance.selection) === JSON.stringify(subscription)) return;
  instance.selection = subscription;
  instance.seen = undefined;
  if (subscription.kind === 'pattern') return;
  const topics = new Set(subscription.topics);
  instance.claims = instance.claims.filter(({ topic }) => topics.has(topic));
}

/** Partitions that it had already keep their positions. */
export function assign(group: Group, instance: Instance, partitions: readonly TopicPartition[]): void {
  if (isSubscribed(instance)) throw mixed('has a subscription, so it cannot be assigned partitions');
  const held = new Map(instance.claims.map((claim) => [partitionKey(claim), claim]));
  const wanted = new Map(
    partitions.map(({ topic, partition }) => [partitionKey({ topic, partition }), { topic, partition }]),
  );
  instance.selection = { kind: wanted.size === 0 ? 'none' : 'manual' };
  instance.claims = [...wanted].map(([key, fresh]) => held.get(key) ?? fresh);
  checkClaimCount(group, 0);
  if (byTopic(instance.claims).size <= MAX_TOPICS_PER_INSTANCE) return;
  throw new V2Error(422, `An instance reads ${MAX_TOPICS_PER_INSTANCE} topics at most. Use several.`);
}

export function checkClaimCount(group: Group, added: number): void {
  const count = group.instances.reduce((sum, { claims }) => sum + claims.length, added);
  if (count <= MAX_PARTITIONS_PER_GROUP) return;
  throw new V2Error(
    422,
    `The group's instances would read more than ${MAX_PARTITIONS_PER_GROUP} partitions, which is the most. Use several groups.`,
  );
}

export function checkAssigned(instance: Instance, partitions: readonly TopicPartition[]): void {
  const held = new Set(instance.claims.map(partitionKey));
  const stranger = partitions.find((at) => !held.has(partitionKey(at)));
  if (stranger === undefined) return;
  throw new V2Error(
    ErrorCode.illegalState,
    `Partition ${stranger.partition} of topic ${quote(stranger.topic)} is not assigned to this instance. ` +
      'Assign it, or subscribe and poll first.',
  );
}

/** Gives `edit` each claim for which there is an entry in `changes`, and keeps what it returns. */
export function editClaims<Change extends TopicPartition>(
  instance: Instance,
  changes: readonly Change[],
  edit: (claim: Claim, change: Change) => Claim,
): void {
  const byKey = new Map(changes.map((change) => [partitionKey(change), change]));
  instance.claims = instance.claims.map((claim) => {
    const change = byKey.get(partitionKey(claim));
    return change === undefined ? claim : edit(claim, change);
  });
}

function mixed(reason: string): V2Error {
  return new V2Error(
    ErrorCode.illegalState,
    `The instance ${reason}. Delete its subscription first, which clears both.`,
  );
}
