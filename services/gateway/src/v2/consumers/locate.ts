/** Finds out which partitions an instance reads, and where in each it stands. */
import {
  type OffsetQuery,
  partitionKey,
  type TopicDescription,
  type TopicPartition,
} from '@highwater/client';
import { findReadStarts } from '../../brokers/read-starts.ts';
import { byTopic } from '../../by-topic.ts';
import { quote } from '../../problem.ts';
import { ErrorCode, V2Error } from '../errors.ts';
import { fetchOffsets, type InstanceCall } from './commits.ts';
import { checkAssigned, type Claim, editClaims, type Instance, isSubscribed, topicsOf } from './group.ts';
import { reconcile, seekTo, startAt } from './positions.ts';
import type { SeekRequest } from './requests.ts';
import { join } from './sharing.ts';

export async function findTopics(
  { caller, finder }: InstanceCall,
  instance: Instance,
): Promise<TopicDescription[]> {
  const isFirstLook = isSubscribed(instance)
    ? instance.seen === undefined
    : instance.claims.some(({ topicId }) => !topicId);
  const topics = await finder.find(caller, topicsOf(instance), isFirstLook);
  const ids = new Map(topics.map(({ name, id }) => [name, id]));
  // Either the topic is gone or recreated, or another gateway has newer metadata than this one.
  const isInDoubt = instance.claims.some(
    ({ topic, topicId }) => topicId !== undefined && topicId !== ids.get(topic),
  );
  return isInDoubt && !isFirstLook ? finder.find(caller, topicsOf(instance), true) : topics;
}

/** Takes a subscriber's share of `topics`, which were found for `known`. */
export function takeShare(
  { handle }: InstanceCall,
  known: Instance,
  topics: readonly TopicDescription[],
): Promise<Instance> {
  return handle.update((instance, group, nowMs) => {
    const isUnchanged = JSON.stringify(instance.selection) === JSON.stringify(known.selection);
    if (isSubscribed(instance) && isUnchanged) join(group, instance, topics, nowMs);
    return instance;
  });
}

/** Gives every claim on `topics` a position and the current revision, and returns the instance as it then is. */
export async function locateClaims(
  call: InstanceCall,
  known: Instance,
  topics: readonly TopicDescription[],
): Promise<Instance> {
  const byName = new Map(topics.map((topic) => [topic.name, topic]));
  const stored = await fetchOffsets(call, known.claims);
  const reconciled = known.claims.flatMap((claim) => {
    const topic = byName.get(claim.topic);
    if (topic === undefined || claim.partition >= topic.partitions.length) return [];
    return [reconcile(claim, topic.id, stored.get(partitionKey(claim)), isSubscribed(known))];
  });
  // A partition with no leader would hold up the rest. It gets its position from a later poll.
  const unpositioned = reconciled.filter(
    ({ topic, partition, offset }) =>
      offset === undefined && byName.get(topic)?.partitions[partition]?.leader !== null,
  );
  const starts = await lookUpStarts(call, known, unpositioned);
  const before = new Map(known.claims.map((claim) => [partitionKey(claim), JSON.stringify(claim)]));
  const isAsBefore = (claim: Claim): boolean => JSON.stringify(claim) === before.get(partitionKey(claim));
  const changed = reconciled
    .map((claim) => {
      const start = starts.get(partitionKey(claim));
      return start === undefined ? claim : startAt(claim, start);
    })
    .filter((claim) => !isAsBefore(claim));
  if (changed.length === 0) return known;
  return call.handle.update((instance) => {
    // A claim that another call has changed meanwhile knows better.
    editClaims(instance, changed, (claim, located) => (isAsBefore(claim) ? located : claim));
    return instance;
  });
}

/** A subscriber need not have polled first. `choose` is given the partitions that the instance has. */
export async function seek(
  call: InstanceCall,
  choose: (held: readonly TopicPartition[]) => readonly SeekRequest[],
): Promise<void> {
  let instance = await call.handle.load();
  if (isSubscribed(instance)) instance = await takeShare(call, instance, await findTopics(call, instance));
  const seeks = choose(instance.claims);
  checkAssigned(instance, seeks);
  const found = await lookUp(
    call,
    seeks.flatMap(({ to, ...at }) => (typeof to === 'number' ? [] : [{ ...at, to }])),
  );
  await call.handle.update((current) => {
    checkAssigned(current, seeks);
    editClaims(current, seeks, (claim, { to }) => {
      const offset = typeof to === 'number' ? to : found.get(partitionKey(claim));
      return offset === undefined ? claim : seekTo(claim, offset);
    });
  });
}

function lookUpStarts(
  call: InstanceCall,
  { settings }: Instance,
  claims: readonly Claim[],
): Promise<Map<string, number>> {
  const { offsetReset: to } = settings;
  const wanted = claims.map(({ topic, partition }) => {
    if (to !== 'none') return { topic, partition, to };
    throw new V2Error(
      ErrorCode.kafkaError,
      `Partition ${partition} of topic ${quote(topic)} has no valid offset, and auto.offset.reset is none. Seek, to say where to start.`,
    );
  });
  return lookUp(call, wanted);
}

/** Offsets by `partitionKey`, from one question for each topic and query. */
async function lookUp(
  { brokers }: InstanceCall,
  wanted: readonly (TopicPartition & { to: OffsetQuery })[],
): Promise<Map<string, number>> {
  const found = new Map<string, number>();
  const lookups = [...byTopic(wanted)].map(async ([topic, own]) => {
    const questions = new Map<string, { to: OffsetQuery; partitions: number[] }>();
    for (const { partition, to } of new Map(own.map((at) => [at.partition, at])).values()) {
      const question = questions.get(JSON.stringify(to)) ?? { to, partitions: [] };
      questions.set(JSON.stringify(to), question);
      question.partitions.push(partition);
    }
    for (const { to, partitions } of questions.values()) {
      const listed = await findReadStarts(brokers, topic, partitions, to);
      for (const { partition, offset } of listed) found.set(partitionKey({ topic, partition }), offset);
    }
  });
  await Promise.all(lookups);
  return found;
}
