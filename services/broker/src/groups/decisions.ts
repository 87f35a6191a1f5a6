/** The decisions that clients' requests lead to. Only here do membership, offsets and workers' holds meet. */
import {
  type CommitWorkerOffsets,
  ErrorCode,
  type Heartbeat,
  type OffsetDelete,
  type RequestOf,
  type ResponseInit,
  type SyncGroup,
} from '@highwater/protocol';
import { type Decide, PendingReply } from '../coordinator/state-machine.ts';
import type { Identity } from './classic/group.ts';
import { type Join, join } from './classic/join.ts';
import { joinRefusal, type JoinReply, type SyncReply } from './classic/member.ts';
import { commitError, heartbeat, leave, sync } from './classic/membership.ts';
import {
  type Commit,
  commit,
  refusedCommit,
  type CommitReply,
  fitsOneBatch,
  isCommitTooLarge,
  tombstones,
} from './offsets/offsets.ts';
import {
  accessRefusal,
  commitByRevision,
  holderAt,
  renewHold,
  workerRefusal,
  type WorkerReply,
} from './offsets/workers.ts';
import type { GroupRecord } from './records.ts';
import {
  allowingNewGroup,
  changeMembership,
  type Groups,
  hasGroup,
  membershipOf,
  offsetsOf,
} from './state.ts';

export type GroupDecide<Request, Reply> = Decide<Groups, Request & { readonly groupId: string }, Reply>;

const MIN_GROUP_NOT_FOUND_VERSION = 9;

export const joinGroup: GroupDecide<Join, JoinReply> = (state, request, context) => {
  const { groupId, memberId } = request;
  if (memberId !== '' && !hasGroup(state, groupId))
    return { reply: joinRefusal(ErrorCode.UNKNOWN_MEMBER_ID, memberId) };
  const env = allowingNewGroup(state, groupId, context);
  if (env === undefined) return { reply: joinRefusal(ErrorCode.POLICY_VIOLATION, memberId) };
  const isHeld = holderAt(state.soft.holds.get(groupId), env.monotonicMs) !== undefined;
  return changeMembership(state, groupId, context, (group) => {
    const reply = new PendingReply<JoinReply>();
    join(group, request, isHeld, reply.answer, env);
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

export const keepMemberAlive: GroupDecide<RequestOf<typeof Heartbeat>, number> = (
  state,
  request,
  context,
) => ({
  reply: heartbeat(membershipOf(state, request.groupId, context), request, context.monotonicMs),
});

export const leaveGroup: GroupDecide<{ leavers: readonly Identity[] }, number[]> = (
  state,
  request,
  context,
) => changeMembership(state, request.groupId, context, (group) => leave(group, request.leavers, context));

export const deleteGroup: GroupDecide<unknown, number> = (state, { groupId }, context) => {
  if (!hasGroup(state, groupId)) return { reply: ErrorCode.GROUP_ID_NOT_FOUND };
  if (membershipOf(state, groupId, context).state !== 'Empty') return { reply: ErrorCode.NON_EMPTY_GROUP };
  const offsets = [...tombstones(groupId, offsetsOf(state, groupId), () => true)];
  if (!fitsOneBatch(groupId, offsets, context)) return { reply: ErrorCode.RECORD_LIST_TOO_LARGE };
  changeMembership(state, groupId, context, (group) => group.pendingIds.clear());
  state.soft.holds.delete(groupId);
  return { records: [...offsets, { kind: 'group', groupId, value: null }], reply: ErrorCode.NONE };
};

export const commitOffsets: GroupDecide<Commit & { version: number }, CommitReply> = (
  state,
  request,
  context,
) => {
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
  if (isCommitTooLarge(request, env)) return refuse(ErrorCode.INVALID_COMMIT_OFFSET_SIZE);
  const errorCode = commitError(membershipOf(state, groupId, env), request, generationId, env.monotonicMs);
  return errorCode === undefined ? commit(offsetsOf(state, groupId), request, env) : refuse(errorCode);
};

export const commitAsWorker: GroupDecide<RequestOf<typeof CommitWorkerOffsets>, WorkerReply> = (
  state,
  request,
  context,
) => {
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
  const { hold, mustStore } = renewHold(holds.get(groupId), request, offsets.size + records.length > 0, env);
  if (hold === undefined) holds.delete(groupId);
  else holds.set(groupId, hold);
  if (!mustStore) return { records, reply };
  const use = changeMembership(state, groupId, context, (group) => group.storeUse(env.nowMs));
  return { records: [...records, ...use.records], reply };
};

export const deleteOffsets: GroupDecide<RequestOf<typeof OffsetDelete>, ResponseInit<typeof OffsetDelete>> = (
  state,
  { groupId, topics },
  context,
) => {
  if (!hasGroup(state, groupId)) return { reply: { errorCode: ErrorCode.GROUP_ID_NOT_FOUND, topics: [] } };
  const subscribed = membershipOf(state, groupId, context).subscribedTopics();
  if (subscribed === undefined) return { reply: { errorCode: ErrorCode.NON_EMPTY_GROUP, topics: [] } };
  const named = topics.flatMap(({ name, partitions }) => partitions.map(() => ({ topic: name })));
  if (!fitsOneBatch(groupId, named, context))
    return { reply: { errorCode: ErrorCode.RECORD_LIST_TOO_LARGE, topics: [] } };

  const offsets = offsetsOf(state, groupId);
  const records: GroupRecord[] = [];
  const deleteOne = (topic: string, partition: number): number => {
    if (context.cluster.topicsByName.get(topic)?.partitions[partition] === undefined)
      return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
    if (subscribed.has(topic)) return ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC;
    if (offsets.get(topic)?.has(partition))
      records.push({ kind: 'offset', groupId, topic, partition, value: null });
    return ErrorCode.NONE;
  };
  const deleted = topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(({ partitionIndex }) => ({
      partitionIndex,
      errorCode: deleteOne(name, partitionIndex),
    })),
  }));
  return { records, reply: { topics: deleted } };
};
