/** What members do once they have joined: sync, send heartbeats and leave. */
import { ErrorCode, type Heartbeat, type RequestOf, type SyncGroup } from '@highwater/protocol';
import type { Group, Identity } from './group.ts';
import { ownCopy } from './group-memory.ts';
import { MAX_GROUP_BYTES } from './join.ts';
import { answerSync, keepAlive, NO_BYTES, syncRefusal, type SyncReply } from './member.ts';
import { maybeCompleteJoin, rebalance, removeMember } from './rebalance.ts';
import type { Answer, Step } from './step.ts';

/** A follower that asks before the leader has handed in the assignments waits for them. */
export function sync(
  group: Group,
  request: RequestOf<typeof SyncGroup>,
  answer: Answer<SyncReply>,
  step: Step,
): void {
  const { protocolType, protocolName } = group;
  const member = group.identifyInGeneration(request, request.generationId);
  if (typeof member === 'number') return answer(syncRefusal(member));
  if (
    (request.protocolType ?? protocolType) !== protocolType ||
    (request.protocolName ?? protocolName) !== protocolName
  ) {
    return answer(syncRefusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL));
  }
  if (group.state === 'PreparingRebalance') return answer(syncRefusal(ErrorCode.REBALANCE_IN_PROGRESS));

  const isAssigning = group.state === 'CompletingRebalance' && member.memberId === group.leaderId;
  const refusal = isAssigning ? assignmentRefusal(group, request, step) : undefined;
  if (refusal !== undefined) {
    answer(syncRefusal(refusal));
    return rebalance(group, step);
  }
  answerSync(member, syncRefusal(ErrorCode.REBALANCE_IN_PROGRESS), step.monotonicMs);
  member.answerSync = answer;
  member.owesSync = false;
  if (isAssigning) {
    const assignments = new Map(
      request.assignments.map(({ memberId, assignment }) => [memberId, ownCopy(assignment)]),
    );
    for (const each of group.members.values()) each.assignment = assignments.get(each.memberId) ?? NO_BYTES;
    group.moveTo('Stable', step.nowMs);
    step.records.push(group.toRecord());
  }
  if (group.state !== 'Stable') return;
  for (const each of isAssigning ? group.members.values() : [member]) {
    answerSync(each, { protocolType, protocolName, assignment: each.assignment }, step.monotonicMs);
  }
}

function assignmentRefusal(
  group: Group,
  { assignments }: RequestOf<typeof SyncGroup>,
  step: Step,
): number | undefined {
  const sizeOf = (all: readonly { assignment: Buffer }[]): number =>
    all.reduce((sum, { assignment }) => sum + assignment.length, 0);
  if (sizeOf(assignments) > MAX_GROUP_BYTES) return ErrorCode.GROUP_MAX_SIZE_REACHED;
  const growthBytes = sizeOf(assignments) - sizeOf([...group.members.values()]);
  return step.memory.admit(group, growthBytes, true) ? undefined : ErrorCode.POLICY_VIOLATION;
}

export function heartbeat(group: Group, request: RequestOf<typeof Heartbeat>, monotonicMs: number): number {
  const member = group.identifyInGeneration(request, request.generationId);
  if (typeof member === 'number') return member;
  keepAlive(member, monotonicMs);
  return group.state === 'PreparingRebalance' ? ErrorCode.REBALANCE_IN_PROGRESS : ErrorCode.NONE;
}

/** Returns an error code for each. An operator names a static member by its instance id alone. */
export function leave(group: Group, leavers: readonly Identity[], step: Step): number[] {
  const memberCount = group.members.size;
  const errorCodes = leavers.map((leaver) => {
    const { memberId, groupInstanceId } = leaver;
    if (group.pendingIds.delete(memberId)) return ErrorCode.NONE;
    const byInstance =
      memberId === '' && groupInstanceId !== null ? group.staticMember(groupInstanceId) : undefined;
    const member = byInstance ?? group.identify(leaver);
    if (typeof member === 'number') return member;
    removeMember(group, member, ErrorCode.UNKNOWN_MEMBER_ID, step);
    return ErrorCode.NONE;
  });
  if (group.members.size < memberCount) rebalance(group, step);
  else maybeCompleteJoin(group, step);
  return errorCodes;
}
