/**
 * A rebalance has two phases. While it prepares, every member must join again; while it completes, the leader
 * works out the assignments and every member asks for its own. Whoever misses a phase's deadline is removed.
 */
import { ErrorCode } from '@highwater/protocol';
import type { Environment } from '../../coordinator/state-machine.ts';
import type { ClassicGroup } from './group.ts';
import {
  answerJoin,
  answerSync,
  deadlineOf,
  joinRefusal,
  type Member,
  NO_BYTES,
  syncRefusal,
} from './member.ts';

/** Even if members ask for no time at all, a phase that is repeated must not spin. */
const MIN_PHASE_MS = 100;

/** Starts a rebalance unless one is preparing, and ends that phase if every member is there. */
export function rebalance(group: ClassicGroup, env: Environment): void {
  const { monotonicMs, config } = env;
  if (group.state !== 'PreparingRebalance') {
    if (group.state === 'Empty' && config.groupInitialRebalanceDelayMs > 0) {
      group.initialDelayUntilMs = monotonicMs + config.groupInitialRebalanceDelayMs;
    }
    for (const member of group.members.values()) {
      member.owesSync = false;
      if (group.state === 'CompletingRebalance') member.assignment = NO_BYTES;
      answerSync(member, syncRefusal(ErrorCode.REBALANCE_IN_PROGRESS), monotonicMs);
    }
    group.moveTo('PreparingRebalance', env.nowMs);
    startPhase(group, env);
  }
  maybeCompleteJoin(group, env);
}

export function maybeCompleteJoin(group: ClassicGroup, env: Environment): void {
  const expectsOthers = group.initialDelayUntilMs !== undefined || group.pendingIds.size > 0;
  if (group.state !== 'PreparingRebalance' || expectsOthers) return;
  for (const member of group.members.values()) if (member.answerJoin === undefined) return;
  completeJoin(group, env);
}

/** The caller starts a rebalance once it has removed every member that must go. */
export function removeMember(
  group: ClassicGroup,
  member: Member,
  errorCode: number,
  { monotonicMs }: Environment,
): void {
  group.members.delete(member.memberId);
  answerJoin(member, joinRefusal(errorCode, member.memberId), monotonicMs);
  answerSync(member, syncRefusal(errorCode), monotonicMs);
}

/** When `expire` will next have something to do, if nobody is heard from. */
export function nextDeadlineMs(group: ClassicGroup): number {
  let deadlineMs = Math.min(group.phaseDeadlineMs, group.initialDelayUntilMs ?? Infinity);
  for (const member of group.members.values()) deadlineMs = Math.min(deadlineMs, deadlineOf(member));
  for (const pendingMs of group.pendingIds.values()) deadlineMs = Math.min(deadlineMs, pendingMs);
  return deadlineMs;
}

/** Acts on every deadline that has passed. */
export function expire(group: ClassicGroup, env: Environment): void {
  const { monotonicMs } = env;
  for (const [memberId, deadlineMs] of group.pendingIds)
    if (deadlineMs <= monotonicMs) group.pendingIds.delete(memberId);
  const isPhaseOver = group.phaseDeadlineMs <= monotonicMs;
  if (isPhaseOver) group.phaseDeadlineMs = Infinity;
  if (isPhaseOver || (group.initialDelayUntilMs ?? Infinity) <= monotonicMs)
    group.initialDelayUntilMs = undefined;

  const gone = [...group.members.values()].filter(
    (member) => deadlineOf(member) <= monotonicMs || (isPhaseOver && member.owesSync),
  );
  for (const member of gone) removeMember(group, member, ErrorCode.UNKNOWN_MEMBER_ID, env);
  if (isPhaseOver && group.state === 'PreparingRebalance') completeJoin(group, env);
  else if (gone.length > 0) rebalance(group, env);
  else maybeCompleteJoin(group, env);
}

function startPhase(group: ClassicGroup, { monotonicMs }: Environment): void {
  let timeoutMs = MIN_PHASE_MS;
  for (const member of group.members.values()) timeoutMs = Math.max(timeoutMs, member.rebalanceTimeoutMs);
  group.phaseDeadlineMs = monotonicMs + timeoutMs;
}

/** A static member that is late stays until its session ends, and is given an assignment. */
function completeJoin(group: ClassicGroup, env: Environment): void {
  for (const member of group.members.values()) {
    if (member.answerJoin === undefined && member.groupInstanceId === null)
      group.members.delete(member.memberId);
  }
  const joined = [...group.members.values()].filter((member) => member.answerJoin !== undefined);
  const leader = joined.find(({ memberId }) => memberId === group.leaderId) ?? joined[0];
  if (leader === undefined && group.members.size > 0) return startPhase(group, env);

  group.generationId++;
  group.leaderId = leader?.memberId ?? null;
  group.protocolName = group.chooseProtocol();
  if (leader === undefined) {
    group.moveTo('Empty', env.nowMs);
    group.phaseDeadlineMs = Infinity;
    return;
  }
  group.moveTo('CompletingRebalance', env.nowMs);
  startPhase(group, env);
  for (const member of joined) {
    member.owesSync = true;
    answerJoin(member, group.joinReply(member), env.monotonicMs);
  }
}
