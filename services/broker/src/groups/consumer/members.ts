/** What holds for the members of a consumer group whichever protocol they speak: admission, expiry and commits. */
import { isDeepStrictEqual } from 'node:util';
import { ErrorCode } from '@highwater/protocol';
import type { Environment } from '../../coordinator/state-machine.ts';
import { MAX_GROUP_BYTES } from '../classic/join.ts';
import { type Commit, topicIdOf } from '../offsets/offsets.ts';
import { type ConsumerGroup, memberBytes, storedBytes } from './group.ts';
import { assignmentEpochsOf } from './reconcile.ts';
import type { Member } from './records.ts';

export interface Refusal {
  readonly errorCode: number;
  readonly errorMessage: string;
}

export const NO_MEMORY: Refusal = {
  errorCode: ErrorCode.POLICY_VIOLATION,
  errorMessage: "The group's coordinator has no memory left for groups",
};

/** A member as it is to be. */
export interface Enrolment {
  readonly memberId: string;
  readonly member: Member;
  /** Its id so far: the same, or that of the static member that it replaces. Undefined if it is new. */
  readonly knownId: string | undefined;
}

/** In the form in which subscriptions are stored and compared. */
export function sortedNames(names: Iterable<string>): string[] {
  return [...new Set(names)].sort();
}

/** `otherBytes` is any further memory that the same request needs. */
export function admissionRefusal(
  group: ConsumerGroup,
  { memberId, member, knownId }: Enrolment,
  otherBytes: number,
  { config, memory }: Environment,
): Refusal | undefined {
  const full = (errorMessage: string): Refusal => ({
    errorCode: ErrorCode.GROUP_MAX_SIZE_REACHED,
    errorMessage,
  });
  if (knownId === undefined && group.members.size >= config.consumerMaxSize)
    return full(`A group has at most ${config.consumerMaxSize} members (group.consumer.max.size)`);
  const known = knownId === undefined ? undefined : group.members.get(knownId);
  const growthOf = (sizeOf: (memberId: string, member: Member) => number): number =>
    sizeOf(memberId, member) - (known === undefined ? 0 : sizeOf(knownId ?? '', known));
  const storedGrowth = growthOf((...each) => storedBytes(group.groupId, ...each));
  if (storedGrowth > 0 && group.storedMemberBytes + storedGrowth > MAX_GROUP_BYTES)
    return full(`A group's members and their subscriptions take at most ${MAX_GROUP_BYTES} bytes`);
  return memory.admit(growthOf(memberBytes) + otherBytes, known !== undefined) ? undefined : NO_MEMORY;
}

/** Stores a member that has been admitted. Returns whether it was a member before, with another subscription. */
export function enrol(
  group: ConsumerGroup,
  { memberId, member, knownId }: Enrolment,
  env: Environment,
): boolean {
  const known = knownId === undefined ? undefined : group.members.get(knownId);
  if (knownId !== undefined && knownId !== memberId) {
    // A static member's new process takes over its partitions, and the group's epoch stays.
    const [current, target] = [group.currentOf(knownId), group.stored.target.get(knownId)];
    for (const part of ['current', 'target', 'member'] as const) group.put(part, knownId, null);
    group.sessions.delete(knownId);
    group.put('current', memberId, { ...current, memberEpoch: 0, previousMemberEpoch: 0 });
    if (target !== undefined) group.put('target', memberId, target);
  }
  if (knownId !== memberId || !isDeepStrictEqual(member, known)) group.put('member', memberId, member);
  const session = group.keepAlive(memberId, env);
  group.mustReviewTarget ||= member.serverAssignor !== known?.serverAssignor;
  const subscriptionOf = (each?: Member): unknown =>
    each && [each.topicNames, each.pattern, each.hiddenTopics];
  if (isDeepStrictEqual(subscriptionOf(member), subscriptionOf(known))) return false;
  session.subscriptionKey = undefined;
  group.dropIfUnused(known?.pattern ?? null);
  group.raiseEpoch(env);
  return known !== undefined;
}

export function deadlineOf(group: ConsumerGroup, memberId: string): number {
  const { deadlineMs = Infinity, stepDeadlineMs = Infinity } = group.sessions.get(memberId) ?? {};
  return Math.min(deadlineMs, stepDeadlineMs);
}

/** Removes the members whose sessions have ended, and those that have kept partitions past their rebalance timeouts. */
export function expire(group: ConsumerGroup, env: Environment): void {
  for (const memberId of [...group.members.keys()])
    if (deadlineOf(group, memberId) <= env.monotonicMs) group.removeMember(memberId, env);
}

/**
 * A member's epoch can rise while its commit is on the way. So an older epoch will do for partitions that the member
 * has had ever since that epoch, for nobody else can have committed for those (KIP-1251).
 */
export function commitError(
  group: ConsumerGroup,
  request: Commit,
  { cluster }: Environment,
): number | undefined {
  const { memberId, generationIdOrMemberEpoch: epoch, topics } = request;
  if (epoch < 0 && !group.isActive) return undefined;
  if (!group.members.has(memberId)) return ErrorCode.UNKNOWN_MEMBER_ID;
  const { memberEpoch, assigned, revoking } = group.currentOf(memberId);
  if (epoch === memberEpoch) return undefined;
  const epochs = assignmentEpochsOf([...assigned, ...revoking]);
  const isHeldSince = (name: string, partition: number): boolean => {
    const topicId = topicIdOf(cluster, name, partition);
    return topicId === undefined || (epochs.get(topicId, partition) ?? Infinity) <= epoch;
  };
  const isValid =
    epoch < memberEpoch &&
    topics.every(({ name, partitions }) =>
      partitions.every(({ partitionIndex }) => isHeldSince(name, partitionIndex)),
    );
  return isValid ? undefined : staleEpochError(group, memberId);
}

/** Anyone may fetch a group's offsets, but who says that it is a member must be one, in its present epoch. */
export function fetchError(
  group: ConsumerGroup,
  memberId: string | null,
  memberEpoch: number,
): number | undefined {
  if (!memberId && memberEpoch < 0) return undefined;
  if (memberId === null || !group.members.has(memberId)) return ErrorCode.UNKNOWN_MEMBER_ID;
  return memberEpoch === group.currentOf(memberId).memberEpoch ? undefined : staleEpochError(group, memberId);
}

function staleEpochError(group: ConsumerGroup, memberId: string): number {
  return group.members.get(memberId)?.classic ? ErrorCode.ILLEGAL_GENERATION : ErrorCode.STALE_MEMBER_EPOCH;
}
