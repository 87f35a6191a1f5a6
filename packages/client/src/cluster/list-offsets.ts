import { ErrorCode, ListOffsets, type ResponseOf } from '@highwater/protocol';
import { asKafkaError, KafkaError, namePartition } from '../errors.ts';
import { nonNegative, show } from '../options.ts';
import { byTopic } from '../partitions.ts';
import type { IsolationLevel, ListedOffset, OffsetQuery, TopicPartition } from '../types.ts';
import { askLeaders } from './ask-leaders.ts';
import type { Ask, Cluster } from './cluster.ts';
import { countdown } from './deadlines.ts';
import { Lifetime } from './lifetime.ts';

export const LATEST = -1;
export const EARLIEST = -2;
export const CONSUMER_REPLICA_ID = -1;

export interface OffsetLookup {
  readonly topic: string;
  readonly partitions: readonly number[];
  readonly query: OffsetQuery;
  readonly timeoutMs: number;
  /** Under `read_committed`, a partition ends at its last stable offset. Default: at its high watermark. */
  readonly isolationLevel?: IsolationLevel | undefined;
}

export interface ReadableOffset extends ListedOffset {
  /**
   * True if the leader is new and has too few replicas in sync to learn where the partition ends. `offset` is then how
   * far it knows the log to be committed. A read from there skips nothing, but it must never be shown as the end.
   */
  readonly isLowerBound: boolean;
}

interface AskOptions {
  readonly timestamp: number;
  /** Otherwise such an answer counts as a failure, and the leader is asked again. */
  readonly acceptsLowerBound: boolean;
  /** Gets each answer as it arrives. */
  readonly soFar?: Map<number, ReadableOffset>;
}

export type OffsetAnswer = ResponseOf<typeof ListOffsets>['topics'][number]['partitions'][number] &
  TopicPartition;

/** One ListOffsets request through `send`. An answer may be an error, or only a lower bound. */
export async function requestOffsets(
  send: Ask,
  partitions: readonly (TopicPartition & { readonly leaderEpoch?: number })[],
  timestamp: number,
  replicaId = CONSUMER_REPLICA_ID,
  isolation?: IsolationLevel,
): Promise<OffsetAnswer[]> {
  const topics = byTopic(partitions, (at) => ({
    partitionIndex: at.partition,
    currentLeaderEpoch: at.leaderEpoch,
    timestamp,
  }));
  // A caller that has no use for a lower bound still learns from one why it has to wait.
  const isolationLevel = wireIsolation(isolation);
  const response = await send(ListOffsets, { replicaId, isolationLevel, topics, acceptsLowerBound: true });
  return response.topics.flatMap(({ name: topic, partitions: answers }) =>
    answers.map((answer) => ({ ...answer, topic, partition: answer.partitionIndex })),
  );
}

/** Answers are exact, and in the order of `partitions`. */
export async function listOffsets(
  cluster: Cluster,
  lifetime: Lifetime,
  lookup: OffsetLookup,
): Promise<ListedOffset[]> {
  const found = await find(cluster, lifetime, lookup, false);
  return found.map(({ partition, offset, leaderEpoch, timestamp }) => ({
    partition,
    offset,
    leaderEpoch,
    timestamp,
  }));
}

/** Like `listOffsets`, for reads that should go on while too few replicas are in sync. */
export function listReadableOffsets(
  cluster: Cluster,
  lookup: OffsetLookup,
  lifetime = new Lifetime(cluster.settings),
): Promise<ReadableOffset[]> {
  return find(cluster, lifetime, lookup, true);
}

/** By partition, what the leaders say within the time. One that does not answer is left out, and fails no other. */
export async function peekReadableOffsets(
  cluster: Cluster,
  lookup: OffsetLookup & { readonly query: 'earliest' | 'latest' },
): Promise<Map<number, ReadableOffset>> {
  const soFar = new Map<number, ReadableOffset>();
  const asking = { timestamp: wireTimestamp(lookup.query), acceptsLowerBound: true, soFar };
  try {
    await ask(cluster, new Lifetime(cluster.settings), lookup, asking);
  } catch (error) {
    if (!asKafkaError(error).retriable) throw error;
  }
  return soFar;
}

/** Like `peekReadableOffsets`, but it also leaves out the partitions whose leaders have no exact answer. */
export async function peekOffsets(
  cluster: Cluster,
  lookup: OffsetLookup & { readonly query: 'earliest' | 'latest' },
): Promise<Map<number, number>> {
  const found = [...(await peekReadableOffsets(cluster, lookup)).values()];
  return new Map(
    found.flatMap(({ partition, offset, isLowerBound }) => (isLowerBound ? [] : [[partition, offset]])),
  );
}

export function wireTimestamp(query: unknown): number {
  if (query === 'earliest') return EARLIEST;
  if (query === 'latest') return LATEST;
  if (typeof query === 'object' && query !== null && 'timestamp' in query) {
    return nonNegative('timestamp', query.timestamp);
  }
  throw new TypeError(`Expected "earliest", "latest" or { timestamp }, not ${show(query)}`);
}

async function find(
  cluster: Cluster,
  lifetime: Lifetime,
  lookup: OffsetLookup,
  acceptsLowerBound: boolean,
): Promise<ReadableOffset[]> {
  const timestamp = wireTimestamp(lookup.query);
  if (timestamp < 0) return ask(cluster, lifetime, lookup, { timestamp, acceptsLowerBound });

  const remainingMs = countdown(cluster.settings.clock, lookup.timeoutMs);
  const inTimeLeft = (): OffsetLookup => ({ ...lookup, timeoutMs: remainingMs() });
  // The end is asked for first. Asked second, it could lie past a matching record that arrived in between.
  // It need not be exact for a partition that has a match.
  const ends = await ask(cluster, lifetime, lookup, { timestamp: LATEST, acceptsLowerBound: true });
  const matches = await ask(cluster, lifetime, inTimeLeft(), { timestamp, acceptsLowerBound });
  const found = matches.map((match, index) => (match.offset < 0 ? (ends[index] ?? match) : match));
  // Only a leader that has learnt its end between the two questions leaves a lower bound here.
  const isInexact = !acceptsLowerBound && found.some(({ isLowerBound }) => isLowerBound);
  return isInexact ? find(cluster, lifetime, inTimeLeft(), acceptsLowerBound) : found;
}

async function ask(
  cluster: Cluster,
  lifetime: Lifetime,
  { topic, partitions, timeoutMs, isolationLevel }: OffsetLookup,
  { timestamp, acceptsLowerBound, soFar }: AskOptions,
): Promise<ReadableOffset[]> {
  const answers = await askLeaders(cluster, lifetime, {
    action: `Listing the offsets of topic ${show(topic)}`,
    topic,
    partitions,
    timeoutMs,
    async ask(leader, led) {
      const send: Ask = (api, body) => cluster.request(leader, api, body);
      const asked = led.map((at) => ({ topic, ...at }));
      const answers = await requestOffsets(send, asked, timestamp, CONSUMER_REPLICA_ID, isolationLevel);
      return answers.map(({ partitionIndex, errorCode, offset, leaderEpoch, timestamp, isLowerBound }) => {
        if (isLowerBound && !acceptsLowerBound) throw unknownEnd(topic, partitionIndex);
        const found = {
          partition: partitionIndex,
          offset,
          leaderEpoch: leaderEpoch < 0 ? undefined : leaderEpoch,
          timestamp: timestamp < 0 ? undefined : timestamp,
          isLowerBound,
        };
        if (errorCode === ErrorCode.NONE) soFar?.set(partitionIndex, found);
        return { partitionIndex, errorCode, found };
      });
    },
  });
  return answers.map(({ found }) => found);
}

function unknownEnd(topic: string, partition: number): KafkaError {
  const reason = 'too few replicas are in sync for its new leader to know where it ends';
  return new KafkaError('OFFSET_NOT_AVAILABLE', `${namePartition(topic, partition)}: ${reason}`, {
    retriable: true,
  });
}

export function wireIsolation(level: IsolationLevel | undefined): number {
  return level === 'read_committed' ? 1 : 0;
}
