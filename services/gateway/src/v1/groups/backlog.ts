/** Finds where a group stands in some topics, and starts it there if it is new to them. */
import {
  type IsolationLevel,
  listReadableOffsets,
  type OffsetQuery,
  peekOffsets,
  peekReadableOffsets,
  type TopicDescription,
  type WorkerCommit,
  type WorkerOffset,
} from '@highwater/client';
import type { Brokers } from '../../brokers/brokers.ts';
import { findReadStarts } from '../../brokers/read-starts.ts';
import { BROKER_TIMEOUT_MS, MAX_READ_PARTITIONS } from '../../limits.ts';
import { invalidParameter, Problem } from '../../problem.ts';
import { keyOf, type Partition } from './leases.ts';
import type { OffsetsCall, WorkerGroup } from './worker-group.ts';

/** How soon a group notices new partitions. It starts them at their beginning, so lateness loses nothing. */
const METADATA_MAX_AGE_MS = 1_000;
const MAX_ATTEMPTS = 5;
/** How long the other partitions wait for one whose leader does not answer. */
export const PATIENCE_MS = 1_000;

export interface PartitionBacklog extends WorkerOffset {
  /** Equal to `offset` if there is nothing to read, and below it if the log has been truncated. */
  readonly endOffset: number;
}

/** Partitions that have no leader, or whose leader does not answer, are left out, so that they hold up no other. */
export async function findBacklogs(
  group: WorkerGroup,
  call: OffsetsCall,
  from: OffsetQuery,
): Promise<PartitionBacklog[]> {
  const { brokers } = group;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const topics = await describeTopics(brokers, call.topics, attempt === 0 ? METADATA_MAX_AGE_MS : 0);
    let stored: WorkerOffset[] | undefined = await group.offsets(call);
    const ids = new Set(topics.map(({ id }) => id));
    if (attempt === 0 && stored.some(({ topicId }) => !ids.has(topicId))) continue;

    const starts = await findStarts(brokers, topics, stored, from);
    if (starts.length > 0) stored = await group.tryCommit(call, starts);
    if (stored === undefined) continue;
    const ends = await findEnds(brokers, topics, 'read_committed');
    // A reset can put a group within an open transaction, where it has only to wait.
    const isAhead = (at: WorkerOffset): boolean => at.offset > (ends.get(keyOf(at)) ?? Infinity);
    const highWatermarks = stored.some(isAhead) ? await findEnds(brokers, topics, 'read_uncommitted') : ends;
    return stored.flatMap((at) => {
      const endOffset = (isAhead(at) ? highWatermarks : ends).get(keyOf(at));
      if (endOffset === undefined) return [];
      return { ...at, endOffset: isAhead(at) ? Math.min(endOffset, at.offset) : endOffset };
    });
  }
  throw new Problem('gateway_busy', "The group's topics or offsets keep changing. Try again.");
}

export async function describeTopics(
  { cluster }: Brokers,
  names: readonly string[],
  maxAgeMs: number,
): Promise<TopicDescription[]> {
  const topics = await Promise.all(names.map((name) => cluster.topic(name, { maxAgeMs })));
  const count = topics.reduce((sum, { partitions }) => sum + partitions.length, 0);
  if (count <= MAX_READ_PARTITIONS) return topics;
  throw invalidParameter(
    `These topics have ${count} partitions, and a request covers ${MAX_READ_PARTITIONS} at most. Name fewer topics.`,
  );
}

export function ledPartitions({ partitions }: TopicDescription): number[] {
  return partitions.filter(({ leader }) => leader !== null).map(({ partition }) => partition);
}

type TopicIdOffset = Partition & { readonly offset: number };

/** The start or end of each partition whose leader says so in good time. */
export async function peek(
  { cluster }: Brokers,
  { name: topic, id: topicId }: TopicDescription,
  partitions: readonly number[],
  query: 'earliest' | 'latest',
): Promise<TopicIdOffset[]> {
  const offsets = await peekOffsets(cluster, { topic, partitions, query, timeoutMs: PATIENCE_MS });
  return [...offsets].map(([partition, offset]) => ({ topic, topicId, partition, offset }));
}

/** How far each partition can be read. If none answers in good time, waits as long as any request may, and then says why not. */
async function findEnds(
  { cluster }: Brokers,
  topics: readonly TopicDescription[],
  isolationLevel: IsolationLevel,
): Promise<Map<string, number>> {
  const ask = async (isPatient: boolean): Promise<TopicIdOffset[]> => {
    const lists = topics.map(async (described) => {
      const { name: topic, id: topicId } = described;
      const partitions = isPatient ? [...described.partitions.keys()] : ledPartitions(described);
      const timeoutMs = isPatient ? BROKER_TIMEOUT_MS : PATIENCE_MS;
      const lookup = { topic, partitions, query: 'latest', timeoutMs, isolationLevel } as const;
      const found = isPatient
        ? await listReadableOffsets(cluster, lookup)
        : (await peekReadableOffsets(cluster, lookup)).values();
      return [...found].map(({ partition, offset }) => ({ topic, topicId, partition, offset }));
    });
    return (await Promise.all(lists)).flat();
  };
  const ends = await ask(false);
  return new Map((ends.length > 0 ? ends : await ask(true)).map((end) => [keyOf(end), end.offset]));
}

export async function lookUp(
  { admin }: Brokers,
  { name: topic, id: topicId }: TopicDescription,
  partitions: readonly number[],
  query: OffsetQuery,
): Promise<TopicIdOffset[]> {
  if (partitions.length === 0) return [];
  const listed = await admin.listOffsets(topic, query, { partitions });
  return listed.map(({ partition, offset }) => ({ topic, topicId, partition, offset }));
}

export async function lookUpStarts(
  brokers: Brokers,
  { name: topic, id: topicId, partitions }: TopicDescription,
  query: OffsetQuery,
): Promise<TopicIdOffset[]> {
  const listed = await findReadStarts(brokers, topic, [...partitions.keys()], query);
  return listed.map(({ partition, offset }) => ({ topic, topicId, partition, offset }));
}

/** `from` is for a topic that is new to the group. All records of a partition added later are news to it. */
async function findStarts(
  brokers: Brokers,
  topics: readonly TopicDescription[],
  stored: readonly WorkerOffset[],
  from: OffsetQuery,
): Promise<WorkerCommit[]> {
  const started = new Set(stored.map(keyOf));
  const knownTopics = new Set(stored.map(({ topicId }) => topicId));
  const starts = topics.map((topic) => {
    const isNew = (partition: number): boolean => !started.has(keyOf({ topicId: topic.id, partition }));
    const unstarted = ledPartitions(topic).filter(isNew);
    if (knownTopics.has(topic.id) || from === 'earliest') {
      return unstarted.length === 0 ? Promise.resolve([]) : peek(brokers, topic, unstarted, 'earliest');
    }
    // A partition that was left out now would later pass for one that had been added.
    return lookUpStarts(brokers, topic, from);
  });
  return (await Promise.all(starts)).flat().map((start) => ({ ...start, expectedRevision: null }));
}
