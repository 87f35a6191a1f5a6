import { ErrorCode, type JoinGroup, randomUuid, type RequestOf } from '@highwater/protocol';
import { textBytes } from '../../coordinator/memory-budget.ts';
import type { Environment } from '../../coordinator/state-machine.ts';
import type { ClassicGroup } from './group.ts';
import {
  type Answer,
  answerJoin,
  joinRefusal,
  type JoinReply,
  keepAlive,
  type Member,
  memberBytes,
  metadataOf,
  NO_BYTES,
  sameProtocols,
} from './member.ts';
import { rebalance, removeMember } from './rebalance.ts';
import { owesSecondRound } from './withheld.ts';

/** More gets `GROUP_MAX_SIZE_REACHED`. With as much for assignments, a group's record still fits a segment. */
export const MAX_GROUP_BYTES = 4 * 1024 * 1024;
/** A join with more gets `INVALID_REQUEST`. */
export const MAX_PROTOCOLS = 100;
const MAX_ID_PREFIX_CHARS = 255;
const MIN_MEMBER_ID_REQUIRED_VERSION = 4;
const MIN_SKIP_ASSIGNMENT_VERSION = 9;

export interface Join extends RequestOf<typeof JoinGroup> {
  readonly version: number;
  readonly clientId: string;
  readonly clientHost: string;
}

export function join(group: ClassicGroup, request: Join, answer: Answer<JoinReply>, env: Environment): void {
  const { memberId, groupInstanceId } = request;
  const isNew = memberId === '' || group.pendingIds.has(memberId);
  const found = isNew ? group.staticMember(groupInstanceId) : group.identify(request);
  const known = typeof found === 'number' ? undefined : found;
  const errorCode =
    admissionError(group, request, known, env) ?? (typeof found === 'number' ? found : undefined);
  if (errorCode !== undefined) return answer(joinRefusal(errorCode, memberId));
  if (!env.memory.admit(growthBytes(group, request, known), known !== undefined))
    return answer(joinRefusal(ErrorCode.POLICY_VIOLATION, memberId));
  // Equal bytes are held once, by the member and the stored record together.
  if (known && sameProtocols(known.protocols, request.protocols)) request.protocols = known.protocols;
  if (!isNew && known !== undefined) return rejoin(group, known, request, answer, env);

  const newId = memberId || newMemberId(request, env);
  if (needsMemberId(request)) {
    group.pendingIds.set(newId, env.monotonicMs + request.sessionTimeoutMs);
    return answer(joinRefusal(ErrorCode.MEMBER_ID_REQUIRED, newId));
  }
  group.pendingIds.delete(newId);
  const member = newMember(newId, request, answer);
  group.protocolType = request.protocolType;
  if (known !== undefined) return replaceStatic(group, known, member, request.version, env);
  group.members.set(newId, member);
  if (group.initialDelayUntilMs !== undefined)
    group.initialDelayUntilMs = env.monotonicMs + env.config.groupInitialRebalanceDelayMs;
  rebalance(group, env);
}

export function newMemberId({ groupInstanceId, clientId }: Join, { random }: Environment): string {
  const prefix = (groupInstanceId ?? clientId).slice(0, MAX_ID_PREFIX_CHARS).replace(/[\ud800-\udbff]$/, '');
  return `${prefix}-${randomUuid(random)}`;
}

/** A client that loses the reply to its first join would otherwise leave a member behind at every retry. */
export function needsMemberId({ memberId, groupInstanceId, version }: Join): boolean {
  return memberId === '' && groupInstanceId === null && version >= MIN_MEMBER_ID_REQUIRED_VERSION;
}

function admissionError(
  group: ClassicGroup,
  request: Join,
  known: Member | undefined,
  { config }: Environment,
): number | undefined {
  const { memberId, protocolType, protocols } = request;
  if (protocols.length > MAX_PROTOCOLS) return ErrorCode.INVALID_REQUEST;
  const others = [...group.members.values()].filter((member) => member !== known);
  const otherCount = others.length + group.pendingIds.size - Number(group.pendingIds.has(memberId));
  const sizeBytes = others.reduce((sum, member) => sum + sizeOf(member), sizeOf(request));
  if ((known === undefined && otherCount >= config.groupMaxSize) || sizeBytes > MAX_GROUP_BYTES) {
    return ErrorCode.GROUP_MAX_SIZE_REACHED;
  }
  return group.accepts(protocolType, protocols, known) ? undefined : ErrorCode.INCONSISTENT_GROUP_PROTOCOL;
}

function growthBytes(group: ClassicGroup, request: Join, known: Member | undefined): number {
  const addedBytes = memberBytes(request) + textBytes(request.protocolType) - textBytes(group.protocolType);
  if (known === undefined) return addedBytes;
  // The stored record keeps the old subscription until the rebalance is over.
  const isKept = !sameProtocols(known.protocols, request.protocols);
  return addedBytes - memberBytes(known) + (isKept ? metadataOf(known, group.protocolName).length : 0);
}

/** Only one protocol's metadata is stored, so the largest counts. */
function sizeOf(member: Pick<Member, 'clientId' | 'groupInstanceId' | 'protocols'>): number {
  const largestBytes = Math.max(0, ...member.protocols.map(({ metadata }) => metadata.length));
  return largestBytes + Buffer.byteLength(member.clientId) + Buffer.byteLength(member.groupInstanceId ?? '');
}

function newMember(memberId: string, request: Join, answer: Answer<JoinReply>): Member {
  const { groupInstanceId, clientId, clientHost, sessionTimeoutMs, rebalanceTimeoutMs, protocols } = request;
  const identity = { memberId, groupInstanceId, clientId, clientHost };
  const session = { sessionTimeoutMs, sessionDeadlineMs: Infinity, owesSync: false, answerJoin: answer };
  return { ...identity, ...session, rebalanceTimeoutMs, protocols, assignment: NO_BYTES };
}

/** A repeated join gets the same generation again. The leader's, in a stable group, is how it asks for a rebalance. */
function rejoin(
  group: ClassicGroup,
  member: Member,
  request: Join,
  answer: Answer<JoinReply>,
  env: Environment,
): void {
  const isRepeat =
    group.state === 'CompletingRebalance' || (group.state === 'Stable' && member.memberId !== group.leaderId);
  if (isRepeat && sameProtocols(member.protocols, request.protocols)) {
    keepAlive(member, env.monotonicMs);
    return answer(group.joinReply(member));
  }
  answerJoin(member, joinRefusal(ErrorCode.REBALANCE_IN_PROGRESS, member.memberId), env.monotonicMs);
  member.sessionTimeoutMs = request.sessionTimeoutMs;
  member.rebalanceTimeoutMs = request.rebalanceTimeoutMs;
  member.protocols = request.protocols;
  member.answerJoin = answer;
  rebalance(group, env);
}

/** A static member's new process fences the old one and, in a stable group, takes over without a rebalance. */
function replaceStatic(
  group: ClassicGroup,
  old: Member,
  member: Member,
  version: number,
  env: Environment,
): void {
  const wasLeader = group.leaderId === old.memberId;
  // The new process would never start that round. Kafka leaves the partition unread until the next rebalance.
  const mustRebalance = group.state !== 'Stable' || owesSecondRound(group, old);
  removeMember(group, old, ErrorCode.FENCED_INSTANCE_ID, env);
  member.assignment = old.assignment;
  group.members.set(member.memberId, member);
  if (wasLeader) group.leaderId = member.memberId;
  if (mustRebalance || group.chooseProtocol() !== group.protocolName) return rebalance(group, env);

  group.mustStore = true;
  const reply = group.joinReply(member);
  // An older leader cannot be told to skip the assignment, so it is not told that it leads (KIP-814).
  const asLeader =
    version >= MIN_SKIP_ASSIGNMENT_VERSION ? { skipAssignment: true } : { leader: old.memberId, members: [] };
  answerJoin(member, wasLeader ? { ...reply, ...asLeader } : reply, env.monotonicMs);
}
