/** The rules for groups whose workers are not members: holds, and commits that are fenced by revision. */
import { quote } from '@highwater/metadata';
import {
  type CommitWorkerOffsets,
  ErrorCode,
  type RequestOf,
  type ResponseInit,
  ZERO_UUID,
} from '@highwater/protocol';
import type { Group } from './group.ts';
import { hasOffset, offsetGrowth } from './group-memory.ts';
import { fitsOneBatch, isCurrent, retentionMs, storeOffset } from './offsets.ts';
import type { CommittedOffset } from './records.ts';
import type { Step } from './step.ts';

type Request = RequestOf<typeof CommitWorkerOffsets>;
type Commit = Request['commits'][number];
export type WorkerReply = ResponseInit<typeof CommitWorkerOffsets>;

const MAX_HOLD_MS = 24 * 3_600_000;
const MAX_HOLDER_CHARS = 64;
/** A new coordinator knows when a group was last used to within this share of the offsets' retention. */
const ACTIVITY_PRECISION = 0.01;

export function commitAsWorker(group: Group, request: Request, step: Step): WorkerReply {
  const refusal =
    accessRefusal(group, request, step) ??
    request.commits.map((commit) => commitRefusal(group, commit, request.revision, step)).find(Boolean);
  if (refusal !== undefined) return refusal;
  if (!fitsOneBatch(group, request.commits, step)) {
    const reason = `one commit stores at most ${step.maxBytes} bytes, so commit fewer partitions at a time`;
    return workerRefusal(ErrorCode.INVALID_COMMIT_OFFSET_SIZE, reason);
  }
  const growthBytes = request.commits.reduce(
    (sum, { topic, partition, metadata }) =>
      sum + Math.max(0, offsetGrowth(group, topic, partition, metadata)),
    0,
  );
  const isKnown =
    !group.isUnused && request.commits.every(({ topic, partition }) => hasOffset(group, topic, partition));
  if ((request.holder !== '' || growthBytes > 0) && !step.memory.admit(group, growthBytes, isKnown))
    return workerRefusal(ErrorCode.POLICY_VIOLATION, 'its coordinator has no memory left for groups');

  const stamp = {
    revision: request.revision,
    commitTimestampMs: Math.floor(step.nowMs),
    expireTimestampMs: -1,
  };
  for (const { topic, topicId, partition, offset, leaderEpoch, metadata } of request.commits) {
    storeOffset(group, topic, partition, { topicId, offset, leaderEpoch, metadata, ...stamp }, step);
  }
  if (request.holder !== '') hold(group, request, step);
  return { offsets: offsetsOf(group, request.topics, step) };
}

export function workerRefusal(errorCode: number, errorMessage: string | null = null): WorkerReply {
  return { errorCode, errorMessage, offsets: [] };
}

function accessRefusal(
  group: Group,
  { holder, holdMs, commits, revision }: Request,
  step: Step,
): WorkerReply | undefined {
  const isMalformed =
    holder.length > MAX_HOLDER_CHARS ||
    holdMs < 0 ||
    holdMs > MAX_HOLD_MS ||
    (commits.length > 0 && revision === ZERO_UUID);
  if (isMalformed) return workerRefusal(ErrorCode.INVALID_REQUEST);
  if (holder === '' && commits.length === 0) return undefined;
  if (group.state !== 'Empty')
    return workerRefusal(ErrorCode.NON_EMPTY_GROUP, 'it has Kafka-protocol members');
  const current = group.holderAt(step.monotonicMs);
  if (holder === '' || current === undefined || current === holder) return undefined;
  return workerRefusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, `it is in use through ${quote(current)}`);
}

function commitRefusal(group: Group, commit: Commit, revision: string, step: Step): WorkerReply | undefined {
  const { topic, partition, expectedRevisions } = commit;
  const topicId = step.cluster.topicsByName.get(topic)?.partitions[partition]?.topicId;
  const name = `partition ${partition} of topic ${quote(topic)}`;
  if (step.cluster.deletedTopicIds.has(commit.topicId)) {
    return workerRefusal(ErrorCode.INVALID_UPDATE_VERSION, `${name} has been deleted`);
  }
  if (topicId !== commit.topicId)
    return workerRefusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, `${name} is not known`);
  if (commit.offset < 0) return workerRefusal(ErrorCode.INVALID_REQUEST, `the offset of ${name} is negative`);
  if (commit.metadata.length > step.config.offsetMetadataMaxBytes) {
    return workerRefusal(ErrorCode.OFFSET_METADATA_TOO_LARGE);
  }
  const stored = currentOffset(group, topic, partition, step);
  const isRepeat = stored?.revision === revision && stored.offset === commit.offset;
  const isExpected =
    expectedRevisions.length === 0 || expectedRevisions.includes(stored?.revision ?? ZERO_UUID);
  if (isRepeat || isExpected) return undefined;
  return workerRefusal(ErrorCode.INVALID_UPDATE_VERSION, `the offset of ${name} has changed`);
}

/** The hold itself ends with this coordinator. The time of use is stored, since retention counts from it. */
function hold(group: Group, { holder, holdMs }: Request, step: Step): void {
  const { monotonicMs, nowMs, config } = step;
  const storedAtMs = group.hold?.storedAtMs ?? -Infinity;
  // A record that cannot be committed would keep the group's workers from reading until it is.
  const isDue =
    step.acceptsWrites &&
    group.offsets.size > 0 &&
    monotonicMs - storedAtMs >= retentionMs(config) * ACTIVITY_PRECISION;
  group.hold = { holder, untilMs: monotonicMs + holdMs, storedAtMs: isDue ? monotonicMs : storedAtMs };
  if (holdMs === 0) group.hold = undefined;
  group.noteUse(nowMs);
  if (!isDue) return;
  // Generation 0 marks a group that has no record of its own to delete.
  group.generationId ||= 1;
  step.records.push(group.toRecord());
}

/** Kafka's clients commit a negative offset to mean none. */
function isUsable(stored: CommittedOffset, { cluster }: Step): boolean {
  return stored.offset >= 0 && isCurrent(stored, cluster);
}

function currentOffset(
  group: Group,
  topic: string,
  partition: number,
  step: Step,
): CommittedOffset | undefined {
  const stored = group.offsets.get(topic)?.get(partition);
  return stored && isUsable(stored, step) ? stored : undefined;
}

function offsetsOf(group: Group, topics: readonly string[] | null, step: Step): WorkerReply['offsets'] {
  return [...new Set(topics ?? group.offsets.keys())].flatMap((topic) =>
    [...(group.offsets.get(topic) ?? [])]
      .filter(([, stored]) => isUsable(stored, step))
      .map(([partition, stored]) => ({ topic, partition, ...stored })),
  );
}
