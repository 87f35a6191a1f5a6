import { findTimestamp, isControl, lastOffset, splitBatches } from '@highwater/log-engine/records';
import { DescribeRecordTimes, ErrorCode, Fetch, ZERO_UUID } from '@highwater/protocol';
import type { Ask } from '../cluster/cluster.ts';
import { KafkaError } from '../errors.ts';
import { byTopic, partitionKey } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';

/** A partition, as the survey's metadata describes it. */
export interface SurveyedPartition extends TopicPartition {
  readonly topicId: string;
  readonly leader: number | null;
  readonly leaderEpoch: number;
}

const FIRST_WINDOW_BYTES = 2 * 1024;
const WINDOW_GROWTH = 8;
const MAX_FETCH_BYTES = 8 * 1024 * 1024;
const LIMITS = { maxDecompressedBytes: 128 * 1024 * 1024 };

/** Asks when the first record at or after each of some offsets was written. */
export interface TimeQuestion extends SurveyedPartition {
  /** Rising, and within the log. */
  readonly offsets: readonly number[];
  readonly endOffset: number;
  /** The answers, in epoch milliseconds. Null if compaction has left no record between there and the end. */
  readonly times: Map<number, number | null>;
}

interface Search {
  readonly question: TimeQuestion;
  /** The offsets that have no answer yet, falling. None are left once the partition has failed. */
  readonly open: number[];
  /** Everything below it has been looked at. */
  nextOffset: number;
  windowBytes: number;
}

/**
 * Kafka has no request for a record's time, so this fetches the batch that holds it. A fetch can name a partition
 * only once, and gives nothing if the batch is larger than what was asked for. So it goes in rounds, from each
 * partition's lowest open offset, and widens a window that came back empty. The first partition of a fetch
 * always gets a batch, so every round makes progress.
 */
export async function findTimes(
  ask: Ask,
  questions: readonly TimeQuestion[],
  maxBytes: number,
): Promise<void> {
  let searches = questions.map((question): Search => {
    const open = question.offsets.filter((offset) => !question.times.has(offset)).reverse();
    return { question, open, nextOffset: 0, windowBytes: FIRST_WINDOW_BYTES };
  });
  for (let readBytes = 0; readBytes < maxBytes;) {
    searches = searches.filter(({ open }) => open.length > 0);
    if (searches.length === 0) return;
    let askedBytes = 0;
    const round = searches.filter(({ windowBytes }) => (askedBytes += windowBytes) <= MAX_FETCH_BYTES);
    const recordSets = await fetchWindows(ask, round);
    for (const search of round) {
      const records = recordSets.get(partitionKey(search.question));
      readBytes += records?.length ?? 0;
      // A batch that cannot be read costs its own partition's answers, and no other's.
      const mayGoOn = records && (await advance(search, records, search === round[0]).catch(() => false));
      if (mayGoOn !== true) search.open.length = 0;
    }
  }
}

/** By `partitionKey`, without the partitions that were refused. */
async function fetchWindows(ask: Ask, searches: readonly Search[]): Promise<Map<string, Buffer>> {
  const windows = searches.map((search) => ({ ...search.question, search }));
  const idsByName = new Map(windows.map(({ topic, topicId }) => [topic, topicId]));
  const namesById = new Map(windows.map(({ topic, topicId }) => [topicId, topic]));
  const topics = byTopic(windows, ({ partition, leaderEpoch, search }) => ({
    partition,
    currentLeaderEpoch: leaderEpoch,
    fetchOffset: Math.max(search.nextOffset, search.open.at(-1) ?? 0),
    partitionMaxBytes: search.windowBytes,
  })).map(({ name, partitions }) => ({ topic: name, topicId: idsByName.get(name) ?? ZERO_UUID, partitions }));
  const { responses } = await ask(Fetch, { maxWaitMs: 0, minBytes: 0, maxBytes: MAX_FETCH_BYTES, topics });
  const recordSets = new Map<string, Buffer>();
  for (const { topic: name, topicId, partitions } of responses) {
    const topic = name === '' ? (namesById.get(topicId) ?? '') : name;
    for (const { partitionIndex: partition, errorCode, records } of partitions) {
      if (errorCode === ErrorCode.NONE)
        recordSets.set(partitionKey({ topic, partition }), records ?? Buffer.alloc(0));
    }
  }
  return recordSets;
}

/** Answers what `records` can, and returns whether another round could answer more. */
async function advance(search: Search, records: Buffer, wasFirst: boolean): Promise<boolean> {
  const { open, question } = search;
  const batches = splitBatches(records);
  if (batches.length === 0) {
    search.windowBytes = Math.min(search.windowBytes * WINDOW_GROWTH, MAX_FETCH_BYTES);
    return !wasFirst;
  }
  for (const batch of batches) {
    search.nextOffset = lastOffset(batch) + 1;
    if (isControl(batch)) continue;
    for (let offset = open.at(-1); offset !== undefined && offset < search.nextOffset; offset = open.at(-1)) {
      const found = await findTimestamp(batch, -Infinity, offset, LIMITS);
      if (found === undefined) break;
      question.times.set(offset, found.timestampMs);
      open.pop();
    }
  }
  if (search.nextOffset >= question.endOffset) for (const at of open.splice(0)) question.times.set(at, null);
  return true;
}

/** As many as a broker answers at once. */
const OFFSETS_PER_REQUEST = 1_000;

/** Like `findTimes`, but from a broker that tells times without the records. An offset that it refuses stays open. */
export async function askTimes(ask: Ask, questions: readonly TimeQuestion[]): Promise<void> {
  const open = questions.flatMap(({ topic, partition, leaderEpoch: currentLeaderEpoch, offsets, times }) =>
    offsets
      .filter((offset) => !times.has(offset))
      .map((offset) => ({ topic, partition, currentLeaderEpoch, offset, times })),
  );
  for (let start = 0; start < open.length;) {
    const places = open.slice(start, start + OFFSETS_PER_REQUEST);
    const response = await ask(DescribeRecordTimes, { places });
    if (response.times.length === 0) throw new KafkaError('BAD_RESPONSE', 'The broker gave no record times');
    for (const [index, { errorCode, hasRecord, timestamp }] of response.times.entries()) {
      const asked = places[index];
      if (errorCode === ErrorCode.NONE) asked?.times.set(asked.offset, hasRecord ? timestamp : null);
    }
    start += response.times.length;
  }
}
