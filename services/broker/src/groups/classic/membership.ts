/** What members do once they have joined: sync, send heartbeats, commit and leave. */
import { ErrorCode, type Heartbeat, type RequestOf, type SyncGroup } from '@highwater/protocol';
import type { Environment } from '../../coordinator/state-machine.ts';
import type { ClassicGroup, Identity } from './group.ts';
import { MAX_GROUP_BYTES } from './join.ts';
import {
  type Answer,
  answerSync,
  keepAlive,
  NO_BYTES,
  ownCopy,
  syncRefusal,
  type SyncReply,
} from './member.ts';
import { maybeCompleteJoin, rebalance, removeMember } from './rebalance.ts';

/** A follower that asks before the leader has handed in the assignments waits for them. */
export function sync(
  group: ClassicGroup,
  request: RequestOf<typeof SyncGroup>,
  answer: Answer<SyncReply>,
  env: Environment,
): void {
  const { protocolType, protocolName } = group;
  const member = group.identifyInGeneration(request, request.generationId);
  if (typeof member === 'number') return answer(syncRefusal(member));
  const isSameProtocol =
    (request.protocolType ?? protocolType) === protocolType &&
    (request.protocolName ?? protocolName) === protocolName;
  if (!isSameProtocol) return answer(syncRefusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL));
  if (group.state === 'PreparingRebalance') return answer(syncRefusal(ErrorCode.REBALANCE_IN_PROGRESS));

  const isAssigning = group.state === 'CompletingRebalance' && member.memberId === group.leaderId;
  const refusal = isAssigning ? assignmentRefusal(group, request, env) : undefined;
  if (refusal !== undefined) {
    answer(syncRefusal(refusal));
    return rebalance(group, env);
  }
  answerSync(member, syncRefusal(ErrorCode.REBALANCE_IN_PROGRESS), env.monotonicMs);
  member.answerSync = answer;
  member.owesSync = false;
  if (isAssigning) {
    const assignments = new Map(
      request.assignments.map(({ memberId, assignment }) => [memberId, ownCopy(assignment)]),
    );
    for (const each of group.members.values()) each.assignment = assignments.get(each.memberId) ?? NO_BYTES;
    group.moveTo('Stable', env.nowMs);
  }
  if (group.state !== 'Stable') return;
  for (const each of isAssigning ? group.members.values() : [member]) {
    answerSync(each, { protocolType, protocolName, assignment: each.assignment }, env.monotonicMs);
  }
}

function assignmentRefusal(
  group: ClassicGroup,
  { assignments }: RequestOf<typeof SyncGroup>,
  env: Environment,
): number | undefined {
  const sizeOf = (all: readonly { assignment: Buffer }[]): number =>
    all.reduce((sum, { assignment }) => sum + assignment.length, 0);
  if (sizeOf(assignments) > MAX_GROUP_BYTES) return ErrorCode.GROUP_MAX_SIZE_REACHED;
  const growthBytes = sizeOf(assignments) - sizeOf([...group.members.values()]);
  return env.memory.admit(growthBytes, true) ? undefined : ErrorCode.POLICY_VIOLATION;
}

export function heartbeat(
  group: ClassicGroup,
  request: RequestOf<typeof Heartbeat>,
  monotonicMs: number,
): number {
  const member = group.identifyInGeneration(request, request.generationId);
  if (typeof member === 'number') return member;
  keepAlive(member, monotonicMs);
  return group.state === 'PreparingRebalance' ? ErrorCode.REBALANCE_IN_PROGRESS : ErrorCode.NONE;
}

/** Only a member of the current generation may commit offsets, or anyone while the group has no members. */
export function commitError(
  group: ClassicGroup,
  committer: Identity,
  generationId: number,
  monotonicMs: number,
): number | undefined {
  if (generationId < 0 && group.state === 'Empty') return undefined;
  const member = group.identifyInGeneration(committer, generationId);
  if (typeof member === 'number') return member;
  // The member has its new generation, but not yet the partitions that come with it.
  if (group.state === 'CompletingRebalance') return ErrorCode.REBALANCE_IN_PROGRESS;
  keepAlive(member, monotonicMs);
  return undefined;
}

/** A transaction may commit offsets in a rebalance, since the partitions' next owners wait for its outcome. */
export function transactionalCommitError(
  group: ClassicGroup,
  committer: Identity,
  generationId: number,
): number | undefined {
  if (generationId < 0 && group.state === 'Empty') return undefined;
  const member = group.identifyInGeneration(committer, generationId);
  return typeof member === 'number' ? member : undefined;
}

/** Returns an error code for each. An operator names a static member by its instance id alone. */
export function leave(group: ClassicGroup, leavers: readonly Identity[], env: Environment): number[] {
  const memberCount = group.members.size;
  const errorCodes = leavers.map((leaver) => {
    const { memberId, groupInstanceId } = leaver;
    if (group.pendingIds.delete(memberId)) return ErrorCode.NONE;
    const member =
      (memberId === '' ? group.staticMember(groupInstanceId) : undefined) ?? group.identify(leaver);
    if (typeof member === 'number') return member;
    removeMember(group, member, ErrorCode.UNKNOWN_MEMBER_ID, env);
    return ErrorCode.NONE;
  });
  if (group.members.size < memberCount) rebalance(group, env);
  else maybeCompleteJoin(group, env);
  return errorCodes;
}
