/** The decisions that clients' requests lead to. Only here do membership, offsets and workers' holds meet. */
import {
  ErrorCode,
  type Heartbeat,
  type RequestOf,
  type SyncGroup,
  type TxnOffsetCommit,
} from '@highwater/protocol';
import { type Decide, PendingReply } from '../coordinator/state-machine.ts';
import type { Identity } from './classic/group.ts';
import { type Join, join } from './classic/join.ts';
import { joinRefusal, type JoinReply, type SyncReply } from './classic/member.ts';
import { commitError, heartbeat, leave, sync, transactionalCommitError } from './classic/membership.ts';
import {
  type Commit,
  commit,
  type CommitReply,
  deleteNamed,
  type Deletion,
  type DeletionReply,
  refusedCommit,
  tombstones,
} from './offsets/offsets.ts';
import { pendingOffsetBytes, withPending } from './offsets/pending.ts';
import { fitsOneBatch } from './offsets/records.ts';
import {
  accessRefusal,
  commitByRevision,
  holderAt,
  renewHold,
  workerRefusal,
  type WorkerReply,
  type WorkerRequest,
} from './offsets/workers.ts';
import {
  allowingNewGroup,
  changeMembership,
  type Groups,
  hasGroup,
  membershipOf,
  offsetsOf,
  pendingOf,
} from './state.ts';

export type GroupDecide<Request, Reply> = Decide<Groups, Request & { readonly groupId: string }, Reply>;
type VersionedCommit = Commit & { readonly version: number };
/** Its topics have their names, whatever its version. */
export type TransactionalCommit = RequestOf<typeof TxnOffsetCommit> & {
  readonly version: number;
  /** False once a marker has ended the transaction that the request was verified for. */
  isStillValid(): boolean;
};

const MIN_GROUP_NOT_FOUND_VERSION = 9;
/** From this version on, TxnOffsetCommit knows the errors of consumer groups. */
const MIN_TXN_GROUP_ERRORS_VERSION = 6;

export const joinGroup: GroupDecide<Join, JoinReply> = (state, request, context) => {
  const { groupId, memberId } = request;
  if (memberId !== '' && !hasGroup(state, groupId))
    return { reply: joinRefusal(ErrorCode.UNKNOWN_MEMBER_ID, memberId) };
  const env = allowingNewGroup(state, groupId, context);
  if (env === undefined) return { reply: joinRefusal(ErrorCode.POLICY_VIOLATION, memberId) };
  if (holderAt(state.soft.holds.get(groupId), env.monotonicMs) !== undefined)
    return { reply: joinRefusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, memberId) };
  return changeMembership(state, groupId, context, (group) => {
    const reply = new PendingReply<JoinReply>();
    join(group, request, reply.answer, env);
    return reply;
  });
};

export const syncGroup: GroupDecide<RequestOf<typeof SyncGroup>, SyncReply> = (state, request, context) =>
  changeMembership(state, request.groupId, context, (group) => {
    const reply = new PendingReply<SyncReply>();
    sync(group, request, reply.answer, context);
    // They are views of the request's frame, and the reply may wait for as long as the leader likes.
    request.assignments = [];
    return reply;
  });

export const keepMemberAlive: GroupDecide<RequestOf<typeof Heartbeat>, number> = (state, request, env) => ({
  reply: heartbeat(membershipOf(state, request.groupId, env), request, env.monotonicMs),
});

export const leaveGroup: GroupDecide<{ leavers: Identity[] }, number[]> = (state, request, context) =>
  changeMembership(state, request.groupId, context, (group) => leave(group, request.leavers, context));

export const deleteGroup: GroupDecide<unknown, number> = (state, { groupId }, context) => {
  if (!hasGroup(state, groupId)) return { reply: ErrorCode.GROUP_ID_NOT_FOUND };
  if (membershipOf(state, groupId, context).state !== 'Empty') return { reply: ErrorCode.NON_EMPTY_GROUP };
  const stored = withPending(offsetsOf(state, groupId), pendingOf(state, groupId));
  const offsets = [...tombstones(groupId, stored, () => true)];
  if (!context.acceptsWrites) return { reply: ErrorCode.COORDINATOR_NOT_AVAILABLE };
  if (!fitsOneBatch(offsets, context.maxBytes)) return { reply: ErrorCode.RECORD_LIST_TOO_LARGE };
  changeMembership(state, groupId, context, (group) => group.pendingIds.clear());
  state.soft.holds.delete(groupId);
  state.soft.atMostGroupCount--;
  return { records: [...offsets, { kind: 'group', groupId, value: null }], reply: ErrorCode.NONE };
};

export const commitOffsets: GroupDecide<VersionedCommit, CommitReply> = (state, request, context) => {
  const { groupId, generationIdOrMemberEpoch: generationId, version } = request;
  const refuse = (errorCode: number): { reply: CommitReply } => ({
    reply: refusedCommit(request, errorCode, context.cluster),
  });
  if (!context.acceptsWrites) return refuse(ErrorCode.COORDINATOR_NOT_AVAILABLE);
  if (generationId >= 0 && !hasGroup(state, groupId))
    return refuse(
      version >= MIN_GROUP_NOT_FOUND_VERSION ? ErrorCode.GROUP_ID_NOT_FOUND : ErrorCode.ILLEGAL_GENERATION,
    );
  const env = allowingNewGroup(state, groupId, context);
  if (env === undefined) return refuse(ErrorCode.POLICY_VIOLATION);
  const errorCode = commitError(membershipOf(state, groupId, env), request, generationId, env.monotonicMs);
  return errorCode === undefined ? commit(offsetsOf(state, groupId), request, env) : refuse(errorCode);
};

export const commitTransactionalOffsets: GroupDecide<TransactionalCommit, CommitReply> = (
  state,
  request,
  context,
) => {
  const { groupId, generationIdOrMemberEpoch: generationId, producerId, producerEpoch, version } = request;
  const refuse = (errorCode: number): { reply: CommitReply } => ({
    reply: refusedCommit(request, errorCode, context.cluster),
  });
  if (!request.isStillValid()) return refuse(ErrorCode.INVALID_TXN_STATE);
  if (!context.acceptsWrites) return refuse(ErrorCode.COORDINATOR_NOT_AVAILABLE);
  if (generationId >= 0 && !hasGroup(state, groupId))
    return refuse(
      version >= MIN_TXN_GROUP_ERRORS_VERSION ? ErrorCode.GROUP_ID_NOT_FOUND : ErrorCode.ILLEGAL_GENERATION,
    );
  const env = allowingNewGroup(state, groupId, context);
  if (env === undefined) return refuse(ErrorCode.POLICY_VIOLATION);
  const errorCode = transactionalCommitError(membershipOf(state, groupId, env), request, generationId);
  if (errorCode !== undefined) return refuse(errorCode);
  const decision = commit(offsetsOf(state, groupId), request, env, (metadata) =>
    pendingOffsetBytes(groupId, metadata),
  );
  return { ...decision, transaction: { producerId, producerEpoch } };
};

export const commitAsWorker: GroupDecide<WorkerRequest, WorkerReply> = (state, request, context) => {
  const { groupId, holder, commits } = request;
  const { holds } = state.soft;
  if (commits.length > 0 && !context.acceptsWrites)
    return { reply: workerRefusal(ErrorCode.COORDINATOR_NOT_AVAILABLE) };
  const env = allowingNewGroup(state, groupId, context);
  if (env === undefined)
    return { reply: workerRefusal(ErrorCode.POLICY_VIOLATION, 'its coordinator has too many groups') };
  const hasMembers = membershipOf(state, groupId, env).state !== 'Empty';
  const refusal = accessRefusal(request, hasMembers, holderAt(holds.get(groupId), env.monotonicMs));
  if (refusal !== undefined) return { reply: refusal };

  const offsets = offsetsOf(state, groupId);
  const { records, reply } = commitByRevision(offsets, request, env);
  if (records === undefined || holder === '') return { records: records ?? [], reply };
  if (!renewHold(holds, request, offsets.size + records.length > 0, env)) return { records, reply };
  const use = changeMembership(state, groupId, context, (group) => group.storeUse(env.nowMs));
  return { records: [...records, ...use.records], reply };
};

export const deleteOffsets: GroupDecide<Deletion, DeletionReply> = (state, request, context) => {
  const { groupId } = request;
  const refuse = (errorCode: number): { reply: DeletionReply } => ({ reply: { errorCode, topics: [] } });
  if (!hasGroup(state, groupId)) return refuse(ErrorCode.GROUP_ID_NOT_FOUND);
  const subscribed = membershipOf(state, groupId, context).subscribedTopics();
  if (subscribed === undefined) return refuse(ErrorCode.NON_EMPTY_GROUP);
  if (!context.acceptsWrites) return refuse(ErrorCode.COORDINATOR_NOT_AVAILABLE);
  const stored = withPending(offsetsOf(state, groupId), pendingOf(state, groupId));
  return deleteNamed(stored, request, subscribed, context);
};
