import { KafkaError, type Reader } from '@highwater/client';
import type { Timer } from '@highwater/runtime/core';
import type { Brokers } from '../../brokers/brokers.ts';
import { byTopic } from '../../by-topic.ts';
import { BROKER_TIMEOUT_MS } from '../../limits.ts';
import { type ClaimRead, type Page, type PositionedClaim, toPage } from './page.ts';

/** Topics are read side by side, each with its part of `maxBytes`, but with enough to be worth a fetch. */
const MIN_TOPIC_BYTES = 64 * 1024;
/** Bounds what is fetched and then does not fit in the page. */
const TOPICS_AT_ONCE = 16;
const STRAGGLER_MS = 1_000;

export interface ClaimLimits {
  readonly maxBytes: number;
  readonly maxRecords: number;
  readonly waitMs: number;
  /** Ends the read at once, with whatever has come. */
  readonly signal: AbortSignal;
}

type TopicClaims = readonly [topic: string, claims: readonly PositionedClaim[]];

/** Returns what the claims have now or, if that is nothing, the first that comes within `waitMs`. */
export async function readClaims(
  brokers: Brokers,
  claims: readonly PositionedClaim[],
  limits: ClaimLimits,
): Promise<Page> {
  // Claims that were served stand last, so this puts the topic that was served longest ago first.
  const topics = [...byTopic(claims.toReversed())]
    .map(([topic, own]): TopicClaims => [topic, own.toReversed()])
    .reverse();
  const ranks = new Map(claims.map((claim, rank) => [claim, rank]));
  const pageOf = (reads: readonly ClaimRead[]): Page =>
    toPage(
      reads.toSorted((a, b) => (ranks.get(a.claim) ?? 0) - (ranks.get(b.claim) ?? 0)),
      limits.maxBytes,
      limits.maxRecords,
    );

  if (topics.length > 1) {
    let reads: ClaimRead[] = [];
    let page = pageOf(reads);
    for (let first = 0; first < topics.length && !page.isFull; first += TOPICS_AT_ONCE) {
      const some = topics.slice(first, first + TOPICS_AT_ONCE);
      reads = reads.concat(await readTopics(brokers, some, { ...limits, waitMs: 0 }, page.parts.length > 0));
      page = pageOf(reads);
    }
    if (page.parts.length > 0 || page.failure !== undefined || limits.waitMs === 0) return page;
  }
  return pageOf(await readTopics(brokers, topics, limits, false));
}

/** Once there is something to deliver, a wait ends at once, and a topic that is slow to answer is left behind. */
async function readTopics(
  { clock, reader }: Brokers,
  topics: readonly TopicClaims[],
  limits: ClaimLimits,
  hasNews: boolean,
): Promise<ClaimRead[]> {
  const maxBytes = Math.min(
    limits.maxBytes,
    Math.max(Math.floor(limits.maxBytes / topics.length), MIN_TOPIC_BYTES),
  );
  // Each has its own, since a signal warns of a leak once it has more than ten listeners.
  const stops = topics.map(() => new AbortController());
  const stopAll = (): void => stops.forEach((stop) => stop.abort());
  let timer: Timer | undefined;
  const onNews = (): void => {
    if (limits.waitMs > 0) stopAll();
    else timer ??= clock.schedule(STRAGGLER_MS, stopAll);
  };
  limits.signal.addEventListener('abort', stopAll);
  if (limits.signal.aborted) stopAll();
  if (hasNews) onNews();
  try {
    const reads = topics.map(async ([topic, own], index) => {
      const signal = stops[index]?.signal;
      const result = await readOne(reader, topic, own, { ...limits, maxBytes, signal });
      if (result.some(({ read }) => (read.status === 'ok' ? read.records.length > 0 : limits.waitMs > 0)))
        onNews();
      return result;
    });
    return (await Promise.all(reads)).flat();
  } finally {
    timer?.cancel();
    limits.signal.removeEventListener('abort', stopAll);
    stopAll();
  }
}

async function readOne(
  reader: Reader,
  topic: string,
  claims: readonly PositionedClaim[],
  limits: Omit<ClaimLimits, 'signal'> & { readonly signal: AbortSignal | undefined },
): Promise<ClaimRead[]> {
  try {
    const { partitions } = await reader.read({
      topic,
      topicId: claims[0]?.topicId,
      partitions: claims,
      timeoutMs: BROKER_TIMEOUT_MS,
      ...limits,
    });
    return claims.flatMap((claim, index) => {
      const read = partitions[index];
      return read === undefined ? [] : [{ claim, read }];
    });
  } catch (error) {
    if (limits.signal?.aborted === true) return [];
    if (!(error instanceof KafkaError)) throw error;
    return claims.map((claim) => ({ claim, read: { partition: claim.partition, status: 'error', error } }));
  }
}
