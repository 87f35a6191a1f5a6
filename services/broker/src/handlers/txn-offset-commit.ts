/** TxnOffsetCommit, versions 0 to 6. Its offsets are verified with the transaction's coordinator, as a batch is. */
import { OFFSETS_TOPIC, SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, type RequestOf, TxnOffsetCommit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { commitTransactionalOffsets } from '../groups/decisions.ts';
import { type CommitReply, refusedCommit } from '../groups/offsets/offsets.ts';
import { splitTopics } from '../requests/named-topics.ts';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import { fromLevel, type Services } from '../requests/services.ts';

const MIN_LOADING_VERSION = 2;
const MIN_ABORTABLE_VERSION = 4;
const MIN_ADDING_VERSION = 5;
const MIN_TOPIC_ID_VERSION = 6;

export function txnOffsetCommitHandler(services: Services): Handler {
  const { metadata, authorizer } = services;
  return handler(
    TxnOffsetCommit,
    async (request, { version, peer }) => {
      const access = authorizer.accessOf(peer);
      const denial =
        access.refusal('WRITE', 'TRANSACTIONAL_ID', request.transactionalId) ??
        access.refusal('READ', 'GROUP', request.groupId);
      const hasIds = version >= MIN_TOPIC_ID_VERSION;
      const { allowed, refused } = splitTopics(
        request.topics,
        { cluster: metadata.cluster, hasIds, denial },
        (name) => access.refusal('READ', 'TOPIC', name),
      );
      const committed =
        allowed.length > 0 ? await commit(services, { ...request, topics: allowed }, version) : [];
      const topicIds = new Map(allowed.map(({ name, topicId }) => [name, topicId]));
      return {
        topics: [
          ...refused.map((topic) => ({ ...refusePartitions(topic), topicId: topic.topicId })),
          ...committed.map((topic) => ({ ...topic, topicId: topicIds.get(topic.name ?? '') })),
        ],
      };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}

async function commit(
  { groups, transactions, replicas, metadata }: Services,
  request: RequestOf<typeof TxnOffsetCommit>,
  version: number,
): Promise<CommitReply> {
  const { transactionalId, producerId, producerEpoch } = request;
  const refuse = (errorCode: number): CommitReply =>
    refusedCommit(request, errorAt(version, errorCode), metadata.cluster);
  const topic = metadata.cluster.topicsByName.get(OFFSETS_TOPIC);
  const partition = groups.partitionOf(request.groupId)?.index ?? -1;
  const leadership = replicas.leadershipOf(topic, partition);
  if (topic === undefined || typeof leadership === 'number') return refuse(ErrorCode.NOT_COORDINATOR);

  const adds = version >= MIN_ADDING_VERSION;
  const write = { transactionalId, producerId, producerEpoch, topic, partition, leadership, adds };
  const verification = transactions.verifier.verify(write);
  try {
    const errorCode = await verification.errorCode;
    if (leadership.hasEnded) return refuse(ErrorCode.NOT_COORDINATOR);
    // The trouble is not with this coordinator, so the client should ask again without looking for another.
    if (errorCode === ErrorCode.COORDINATOR_NOT_AVAILABLE || errorCode === ErrorCode.CONCURRENT_TRANSACTIONS)
      return refuse(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS);
    if (errorCode !== ErrorCode.NONE) return refuse(errorCode);
    const verified = { ...request, version, isStillValid: () => verification.isStillValid() };
    const outcome = await groups.decide(commitTransactionalOffsets, verified);
    return 'reply' in outcome ? outcome.reply : refuse(outcome.errorCode);
  } finally {
    verification.close();
  }
}

function errorAt(version: number, errorCode: number): number {
  if (errorCode === ErrorCode.COORDINATOR_LOAD_IN_PROGRESS && version < MIN_LOADING_VERSION)
    return ErrorCode.COORDINATOR_NOT_AVAILABLE;
  if (errorCode === ErrorCode.TRANSACTION_ABORTABLE && version < MIN_ABORTABLE_VERSION)
    return ErrorCode.INVALID_TXN_STATE;
  return errorCode;
}
