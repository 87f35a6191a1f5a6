/**
 * Produce, versions 3 to 13. Versions 0 to 2 are advertised and refused, as in Kafka. Unlike in Kafka, a
 * connection's next produce request is appended while earlier ones still wait for their followers.
 */
import { isCoordinatorTopic, type TopicState } from '@highwater/metadata';
import { ErrorCode, Produce, type RequestOf } from '@highwater/protocol';
import {
  CLOSE_CONNECTION,
  type Handler,
  handler,
  NO_RESPONSE,
  type Reply,
  type RequestContext,
} from '@highwater/transport';
import { type PartitionWrite, ProduceOperation } from '../produce/produce-operation.ts';
import { firstMentionCheck } from '../requests/first-mention.ts';
import { leaderHint } from '../requests/leader-hint.ts';
import { liveNodes, type Services } from '../requests/services.ts';

type Request = RequestOf<typeof Produce>;

const MIN_SERVED_VERSION = 3;
const MIN_STORAGE_ERROR_VERSION = 4;
const MIN_ZSTD_VERSION = 7;
const MIN_ABORTABLE_VERSION = 11;
const MIN_ADDING_VERSION = 12;
const MIN_TOPIC_ID_VERSION = 13;
const NO_RECORDS = Buffer.alloc(0);

export function produceHandler(services: Services): Handler {
  return handler(Produce, (request, context) => produce(services, request, context), {
    pipelined: true,
    maxAdvertisedVersion: () =>
      services.transactions.isServed ? Produce.maxVersion : MIN_ADDING_VERSION - 1,
  });
}

function produce(
  services: Services,
  request: Request,
  context: RequestContext,
): Reply<typeof Produce> | Promise<Reply<typeof Produce>> {
  const { acks, timeoutMs } = request;
  const { version } = context;
  const { cluster } = services.metadata;
  const access = services.authorizer.accessOf(context.peer);
  const transactionalId = request.transactionalId ?? undefined;
  const idDenial =
    transactionalId === undefined ? undefined : access.refusal('WRITE', 'TRANSACTIONAL_ID', transactionalId);
  const mayTransact = services.transactions.isServed && idDenial === undefined;
  const operation = new ProduceOperation(services, context, {
    acks,
    timeoutMs,
    allowsZstd: version >= MIN_ZSTD_VERSION,
    includeDiskState: request.includeDiskState,
    transactionalId: mayTransact ? transactionalId : undefined,
    addsPartitions: version >= MIN_ADDING_VERSION,
  });
  const isFirstMention = firstMentionCheck();
  const responses = request.topicData.map(({ name, topicId, partitionData }) => {
    const topic =
      version >= MIN_TOPIC_ID_VERSION ? cluster.topicsById.get(topicId) : cluster.topicsByName.get(name);
    const denial =
      version >= MIN_TOPIC_ID_VERSION && topic === undefined
        ? { errorCode: ErrorCode.UNKNOWN_TOPIC_ID }
        : access.refusal('WRITE', 'TOPIC', topic?.name ?? name);
    const partitionResponses = partitionData.map(({ index, records }) => {
      if (denial !== undefined) return operation.refuse(undefined, index, (idDenial ?? denial).errorCode);
      const refusal =
        refusalOf(topic, index, acks, version) ??
        (isFirstMention(topic, index) ? undefined : ErrorCode.INVALID_REQUEST);
      return refusal === undefined
        ? operation.write(topic, index, records ?? NO_RECORDS)
        : operation.refuse(topic, index, refusal);
    });
    return { name, topicId, partitionResponses };
  });

  const reply = (): Reply<typeof Produce> => {
    if (operation.failed.length > 0) services.stats.produceRefusals.add(operation.failed);
    if (acks === 0) return operation.failed.length > 0 ? CLOSE_CONNECTION : NO_RESPONSE;
    if (operation.failed.length === 0) return { responses };
    for (const write of operation.failed) explain(write, version);
    const isHinted = (nodeId: number): boolean =>
      operation.failed.some(({ currentLeader }) => currentLeader?.leaderId === nodeId);
    return { responses, nodeEndpoints: liveNodes(services).filter(({ nodeId }) => isHinted(nodeId)) };
  };
  return operation.finish()?.then(reply) ?? reply();
}

function refusalOf(
  topic: TopicState | undefined,
  index: number,
  acks: number,
  version: number,
): number | undefined {
  if (version < MIN_SERVED_VERSION) return ErrorCode.UNSUPPORTED_VERSION;
  if (topic?.partitions[index] === undefined) return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
  if (acks !== 0 && acks !== 1 && acks !== -1) return ErrorCode.INVALID_REQUIRED_ACKS;
  return isCoordinatorTopic(topic) ? ErrorCode.INVALID_TOPIC_EXCEPTION : undefined;
}

function explain(write: PartitionWrite, version: number): void {
  write.currentLeader = leaderHint(write.topic, write.index, write.errorCode);
  if (write.errorCode === ErrorCode.KAFKA_STORAGE_ERROR && version < MIN_STORAGE_ERROR_VERSION) {
    write.errorCode = ErrorCode.NOT_LEADER_OR_FOLLOWER;
  }
  if (write.errorCode === ErrorCode.TRANSACTION_ABORTABLE && version < MIN_ABORTABLE_VERSION)
    write.errorCode = ErrorCode.INVALID_TXN_STATE;
}
