import {
  KafkaError,
  partitionKey,
  type TopicPartition,
  type WorkerCommit,
  type WorkerOffset,
} from '@highwater/client';
import type { Caller } from '../../auth/caller.ts';
import type { Brokers } from '../../brokers/brokers.ts';
import { byTopic } from '../../by-topic.ts';
import { quote } from '../../problem.ts';
import { ErrorCode, V2Error } from '../errors.ts';
import { GROUP_HOLD_MS } from '../limits.ts';
import { type Instance, isLocked } from './group.ts';
import { autoCommitsOf, commitsOf, noteCommits, withoutOvertaken } from './positions.ts';
import type { InstanceHandle } from './registry.ts';
import type { OffsetRequest } from './requests.ts';
import type { TopicFinder } from './topics.ts';

const HOLD = { holder: 'rest-v2', holdMs: GROUP_HOLD_MS };

/** What the work of one call under an instance's path needs. */
export interface InstanceCall {
  readonly caller: Caller;
  readonly brokers: Brokers;
  readonly finder: TopicFinder;
  readonly handle: InstanceHandle;
}

/** By `partitionKey`. Unless `isPassive`, this also keeps other kinds of consumer out of the group, or is refused for them. */
export async function fetchOffsets(
  { brokers, handle }: InstanceCall,
  partitions: readonly TopicPartition[],
  isPassive = false,
): Promise<Map<string, WorkerOffset>> {
  const topics = [...byTopic(partitions).keys()];
  const stored = await brokers.workers.fetch({
    groupId: handle.groupId,
    hold: isPassive ? undefined : HOLD,
    topics,
  });
  return new Map(stored.map((offset) => [partitionKey(offset), offset]));
}

/** Lets other kinds of consumer in at once. If this fails, the hold still runs out. */
export async function releaseGroup({ brokers, handle }: InstanceCall): Promise<void> {
  await brokers.workers
    .fetch({ groupId: handle.groupId, hold: { ...HOLD, holdMs: 0 }, topics: [] })
    .catch(ignoreRefusal);
}

/** Stores the offsets that the caller named. */
export async function commitOffsets(call: InstanceCall, offsets: readonly OffsetRequest[]): Promise<void> {
  const { caller, handle, finder } = call;
  const found = await finder.find(caller, { kind: 'topics', topics: [...byTopic(offsets).keys()] }, true);
  const topics = new Map(found.map((topic) => [topic.name, topic]));
  const wanted = [...new Map(offsets.map((at) => [partitionKey(at), at])).values()].map((at) => {
    const topic = topics.get(at.topic);
    if (topic !== undefined && at.partition < topic.partitions.length) return { ...at, topicId: topic.id };
    const name = `Partition ${at.partition} of topic ${quote(at.topic)}`;
    throw new V2Error(ErrorCode.unknownTopicOrPartition, `${name} does not exist. Nothing was committed.`);
  });
  const { instance, commits } = await handle.update((instance, group, nowMs) => {
    handle.lock(instance, nowMs);
    return { instance, commits: withoutOvertaken(group, instance, wanted) };
  });
  await commitAndUnlock(call, async () => {
    const stored = await fetchOffsets(call, commits);
    // Had this gateway stalled before the fetch, the revisions would be those of commits that came after this one.
    if (!isLocked(instance, call.brokers.clock.nowMs())) throw overtaken();
    return commits.map((commit) => ({
      ...commit,
      expectedRevision: stored.get(partitionKey(commit))?.revision ?? null,
    }));
  }).catch(explainRefusal);
}

/** Stores the positions after the records that have been delivered. */
export async function commitPositions(call: InstanceCall): Promise<void> {
  await commitChosen(call, ({ claims }) =>
    commitsOf(
      claims.filter(({ hasMoved, offset, resumeOffset }) => hasMoved === true || offset !== resumeOffset),
    ),
  ).catch(explainRefusal);
}

/** Nobody asked for this commit, so nobody hears if it fails. The next poll tries again. */
export async function autoCommit(call: InstanceCall, instance: Instance): Promise<void> {
  if (autoCommitsOf(instance).length > 0) await commitChosen(call, autoCommitsOf).catch(ignoreRefusal);
}

async function commitAndUnlock(
  { brokers: { workers }, handle }: InstanceCall,
  prepare: () => Promise<readonly WorkerCommit[]>,
): Promise<void> {
  const revision = workers.newRevision();
  let stored: readonly WorkerCommit[] = [];
  try {
    const commits = await prepare();
    if (commits.length > 0)
      await workers.commit({ groupId: handle.groupId, hold: HOLD, topics: [], revision }, commits);
    stored = commits;
  } finally {
    await handle.unlock((instance, group) => noteCommits(group, instance, stored, revision));
  }
}

function ignoreRefusal(error: unknown): void {
  if (!(error instanceof KafkaError)) throw error;
}

async function commitChosen(
  call: InstanceCall,
  choose: (instance: Instance) => WorkerCommit[],
): Promise<void> {
  const commits = await call.handle.update((instance, _group, nowMs) => {
    call.handle.lock(instance, nowMs);
    return choose(instance);
  });
  await commitAndUnlock(call, () => Promise.resolve(commits));
}

function explainRefusal(error: unknown): never {
  throw error instanceof KafkaError && error.code === 'INVALID_UPDATE_VERSION' ? overtaken() : error;
}

function overtaken(): V2Error {
  return new V2Error(
    ErrorCode.illegalState,
    'A newer commit or an offset reset may have overtaken this commit, so nothing was stored. Poll again.',
  );
}
