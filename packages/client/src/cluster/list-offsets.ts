import { ErrorCode, ListOffsets } from '@highwater/protocol';
import type { ListedOffset } from '../admin/types.ts';
import { asKafkaError } from '../errors.ts';
import { nonNegative, show } from '../options.ts';
import type { OffsetQuery } from '../types.ts';
import { askLeaders } from './ask-leaders.ts';
import type { Cluster } from './cluster.ts';
import { Scope } from './scope.ts';

export const LATEST = -1;
export const EARLIEST = -2;
export const CONSUMER_REPLICA_ID = -1;

export interface OffsetLookup {
  readonly topic: string;
  readonly partitions: readonly number[];
  readonly query: OffsetQuery;
  readonly timeoutMs: number;
}

/** Answers are in the order of `partitions`. */
export async function listOffsets(
  cluster: Cluster,
  scope: Scope,
  lookup: OffsetLookup,
): Promise<ListedOffset[]> {
  const { clock } = cluster.settings;
  const timestamp = wireTimestamp(lookup.query);
  if (timestamp < 0) return ask(cluster, scope, lookup, timestamp);

  // The end is asked for first. Asked second, it could lie past a matching record that arrived in between.
  const deadlineMs = clock.monotonicMs() + lookup.timeoutMs;
  const ends = await ask(cluster, scope, lookup, LATEST);
  const timeoutMs = Math.max(Math.ceil(deadlineMs - clock.monotonicMs()), 1);
  const found = await ask(cluster, scope, { ...lookup, timeoutMs }, timestamp);
  return found.map((listed, index) => (listed.offset < 0 ? (ends[index] ?? listed) : listed));
}

/** By partition, what the leaders say within the time. One that does not answer is left out, and fails no other. */
export async function peekOffsets(
  cluster: Cluster,
  lookup: OffsetLookup & { readonly query: 'earliest' | 'latest' },
): Promise<Map<number, number>> {
  const offsets = new Map<number, number>();
  const scope = new Scope(cluster.settings);
  try {
    await ask(cluster, scope, lookup, wireTimestamp(lookup.query), offsets);
  } catch (error) {
    if (!asKafkaError(error).retriable) throw error;
  }
  return offsets;
}

export function wireTimestamp(query: unknown): number {
  if (query === 'earliest') return EARLIEST;
  if (query === 'latest') return LATEST;
  if (typeof query === 'object' && query !== null && 'timestamp' in query) {
    return nonNegative('timestamp', query.timestamp);
  }
  throw new TypeError(`Expected "earliest", "latest" or { timestamp }, not ${show(query)}`);
}

async function ask(
  cluster: Cluster,
  scope: Scope,
  { topic, partitions, timeoutMs }: OffsetLookup,
  timestamp: number,
  soFar?: Map<number, number>,
): Promise<ListedOffset[]> {
  const answers = await askLeaders(cluster, scope, {
    action: `Listing the offsets of topic ${show(topic)}`,
    topic,
    partitions,
    timeoutMs,
    async ask(leader, led) {
      const asked = led.map(({ partition, leaderEpoch }) => ({
        partitionIndex: partition,
        currentLeaderEpoch: leaderEpoch,
        timestamp,
      }));
      const body = { replicaId: CONSUMER_REPLICA_ID, topics: [{ name: topic, partitions: asked }] };
      const response = await cluster.ask(leader, (connection) =>
        connection.request(ListOffsets, body, { timeoutMs: cluster.settings.requestTimeoutMs }),
      );
      const answers = response.topics.flatMap((answered) => answered.partitions);
      for (const { partitionIndex, errorCode, offset } of answers) {
        if (errorCode === ErrorCode.NONE) soFar?.set(partitionIndex, offset);
      }
      return answers;
    },
  });
  return answers.map((answer) => ({
    partition: answer.partitionIndex,
    offset: answer.offset,
    leaderEpoch: answer.leaderEpoch < 0 ? undefined : answer.leaderEpoch,
    timestamp: answer.timestamp < 0 ? undefined : answer.timestamp,
  }));
}
