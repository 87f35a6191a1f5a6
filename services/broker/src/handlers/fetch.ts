/**
 * Fetch, versions 4 to 17, for consumers and followers. Only followers get fetch sessions. A consumer's is
 * declined with session id 0, so every partition in its request is answered. Only whole batches are sent.
 */
import { ErrorCode, Fetch, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler, type RequestContext } from '@highwater/transport';
import { FollowerSessions } from '../fetch/follower-sessions.ts';
import { longPoll } from '../fetch/long-poll.ts';
import {
  type FollowerId,
  PartitionRead,
  type PartitionRequest,
  READ_COMMITTED,
} from '../fetch/partition-read.ts';
import { firstMentionCheck } from '../requests/first-mention.ts';
import { leaderHint } from '../requests/leader-hint.ts';
import { liveNodes, type Services } from '../requests/services.ts';

type Request = RequestOf<typeof Fetch>;

const MIN_STORAGE_ERROR_VERSION = 6;
/**
 * segmentio/kafka-go panics on the second of two batches without records in a row, and compaction leaves more of
 * those here than in Kafka. Below this version a response ends there, and the next starts past them.
 */
const MIN_EMPTY_RUN_VERSION = 12;
const MIN_TOPIC_ID_VERSION = 13;
const MIN_LEADER_HINT_VERSION = 16;
/** The session epochs of a full request: one that would open a session, and one that wants none. */
const FULL_REQUEST_EPOCHS = [0, -1];

export function fetchHandler(services: Services): Handler {
  const sessions = new FollowerSessions(services);
  return handler(Fetch, (request, context) => fetch(services, sessions, request, context));
}

async function fetch(
  services: Services,
  sessions: FollowerSessions,
  request: Request,
  context: RequestContext,
): Promise<ResponseInit<typeof Fetch>> {
  const { version, peer } = context;
  const follower = followerOf(request);
  if (follower !== undefined && !services.authorizer.mayFetchAsFollower(peer)) return refuseAll(request);
  const session = sessions.find(request, peer);
  if (session === undefined && !FULL_REQUEST_EPOCHS.includes(request.sessionEpoch)) {
    return { errorCode: ErrorCode.FETCH_SESSION_ID_NOT_FOUND, responses: [] };
  }
  const access = services.authorizer.accessOf(peer);
  const mayRead = (topic: string): boolean =>
    follower !== undefined || access.refusal('READ', 'TOPIC', topic) === undefined;
  session?.begin(request);
  const named = session === undefined ? readsOf(services, request, version, mayRead) : [];
  const reads = named.flatMap(({ partitions }) => partitions);
  try {
    await longPoll(services, reads, request, context, session);
  } catch (error) {
    for (const read of reads) read.release();
    throw error;
  }

  const hintedIds = new Set<number | undefined>();
  for (const read of reads) {
    // The permission may have been taken away during the wait.
    if (read.topic !== undefined && !mayRead(read.topic.name)) read.deny();
    read.countSent();
    if (read.errorCode === ErrorCode.NONE) continue;
    if (version >= MIN_LEADER_HINT_VERSION)
      read.currentLeader = leaderHint(read.topic, read.partitionIndex, read.errorCode);
    hintedIds.add(read.currentLeader?.leaderId);
    if (read.errorCode === ErrorCode.KAFKA_STORAGE_ERROR && version < MIN_STORAGE_ERROR_VERSION) {
      read.errorCode = ErrorCode.NOT_LEADER_OR_FOLLOWER;
    }
  }
  const response = { sessionId: session?.id ?? 0, responses: session?.finish() ?? named };
  if (hintedIds.size === 0) return response;
  services.stats.fetchRefusals.add(reads.filter(({ errorCode }) => errorCode !== ErrorCode.NONE));
  return { ...response, nodeEndpoints: liveNodes(services).filter(({ nodeId }) => hintedIds.has(nodeId)) };
}

function readsOf(
  { metadata: { cluster }, replicas }: Services,
  request: Request,
  version: number,
  mayRead: (topic: string) => boolean,
): { topic: string; topicId: string; partitions: PartitionRead[] }[] {
  const follower = followerOf(request);
  const usesIds = version >= MIN_TOPIC_ID_VERSION;
  const stopsAtEmptyRun = follower === undefined && version < MIN_EMPTY_RUN_VERSION;
  const readsCommitted = follower === undefined && request.isolationLevel === READ_COMMITTED;
  const needs = { wantsFirstBatch: request.wantsFirstBatch, stopsAtEmptyRun, readsCommitted };
  const isFirstMention = firstMentionCheck();
  return request.topics.map(({ topic: name, topicId, partitions }) => {
    const topic = usesIds ? cluster.topicsById.get(topicId) : cluster.topicsByName.get(name);
    const isDenied = (topic !== undefined || !usesIds) && !mayRead(topic?.name ?? name);
    const distinct = partitions.filter(({ partition }) => isFirstMention(topic, partition));
    const reads = distinct.map((wanted) => {
      const { partition, currentLeaderEpoch } = wanted;
      if (isDenied) return deniedRead(wanted);
      const read = new PartitionRead(topic, wanted, follower, needs);
      if (usesIds) read.begin(replicas.leadershipById(topic, partition, currentLeaderEpoch));
      else read.begin(replicas.leadershipOf(topic, partition, currentLeaderEpoch));
      return read;
    });
    return { topic: name, topicId, partitions: reads };
  });
}

function deniedRead(wanted: PartitionRequest): PartitionRead {
  const read = new PartitionRead(undefined, wanted, undefined);
  read.deny();
  return read;
}

function refuseAll({ topics }: Request): ResponseInit<typeof Fetch> {
  return {
    responses: topics.map(({ topic, topicId, partitions }) => ({
      topic,
      topicId,
      partitions: partitions.map(deniedRead),
    })),
  };
}

/** Before version 15 a follower cannot give its broker epoch, so it is refused as an unknown process. */
function followerOf({ replicaId, replicaState }: Request): FollowerId | undefined {
  if (replicaState.replicaId >= 0) return replicaState;
  return replicaId >= 0 ? { replicaId, replicaEpoch: -1 } : undefined;
}
