import { committedBatchFilter, findTimestamp, lastOffset, splitBatches } from '@highwater/log-engine/records';
import { DescribeRecordTimes, ErrorCode, Fetch, type ResponseOf, ZERO_UUID } from '@highwater/protocol';
import type { Ask } from '../cluster/cluster.ts';
import { KafkaError } from '../errors.ts';
import { wireIsolation } from '../cluster/list-offsets.ts';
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

/** Asks when the first committed record at or after each of some offsets was written. */
export interface TimeQuestion extends SurveyedPartition {
  /** Rising, and within the log. */
  readonly offsets: readonly number[];
  /** The last stable offset. */
  readonly endOffset: number;
  /** The answers, in epoch milliseconds. Null if there is no such record between there and the end. */
  readonly times: Map<number, number | null>;
  /**
   * For an offset, how far the log is known to have no record from there on. That stays true, so a later question
   * can start from it, and a long run of aborted batches is read only once.
   */
  readonly skips: Map<number, number>;
}

type Fetched = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number];

interface Search {
  readonly question: TimeQuestion;
  /** The offsets that have no answer yet, falling. None are left once the partition has failed. */
  readonly open: number[];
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
    return { question, open, windowBytes: FIRST_WINDOW_BYTES };
  });
  for (let readBytes = 0; ;) {
    for (const { question, open } of searches) closeEmpty(question, open);
    searches = searches.filter(({ open }) => open.length > 0);
    if (searches.length === 0 || readBytes >= maxBytes) return;
    let askedBytes = 0;
    const round = searches.filter(({ windowBytes }) => (askedBytes += windowBytes) <= MAX_FETCH_BYTES);
    const recordSets = await fetchWindows(ask, round);
    for (const search of round) {
      const fetched = recordSets.get(partitionKey(search.question));
      readBytes += fetched?.records?.length ?? 0;
      // A batch that cannot be read costs its own partition's answers, and no other's.
      const mayGoOn = fetched && (await advance(search, fetched, search === round[0]).catch(() => false));
      if (mayGoOn !== true) search.open.length = 0;
    }
  }
}

function resumeOffsetOf({ skips }: TimeQuestion, offset: number): number {
  return skips.get(offset) ?? offset;
}

/** Answers the lowest open offsets while nothing is left to look at for them. */
function closeEmpty(question: TimeQuestion, open: number[]): void {
  for (
    let at = open.at(-1);
    at !== undefined && resumeOffsetOf(question, at) >= question.endOffset;
    at = open.at(-1)
  ) {
    question.times.set(at, null);
    open.pop();
  }
}

/** By `partitionKey`, without the partitions that were refused. */
async function fetchWindows(ask: Ask, searches: readonly Search[]): Promise<Map<string, Fetched>> {
  const windows = searches.map((search) => ({ ...search.question, search }));
  const idsByName = new Map(windows.map(({ topic, topicId }) => [topic, topicId]));
  const namesById = new Map(windows.map(({ topic, topicId }) => [topicId, topic]));
  const topics = byTopic(windows, ({ partition, leaderEpoch, search }) => ({
    partition,
    currentLeaderEpoch: leaderEpoch,
    fetchOffset: resumeOffsetOf(search.question, search.open.at(-1) ?? 0),
    partitionMaxBytes: search.windowBytes,
  })).map(({ name, partitions }) => ({ topic: name, topicId: idsByName.get(name) ?? ZERO_UUID, partitions }));
  const limits = { maxWaitMs: 0, minBytes: 0, maxBytes: MAX_FETCH_BYTES };
  const { responses } = await ask(Fetch, {
    ...limits,
    isolationLevel: wireIsolation('read_committed'),
    topics,
  });
  const recordSets = new Map<string, Fetched>();
  for (const { topic: name, topicId, partitions } of responses) {
    const topic = name === '' ? (namesById.get(topicId) ?? '') : name;
    for (const fetched of partitions) {
      if (fetched.errorCode === ErrorCode.NONE)
        recordSets.set(partitionKey({ topic, partition: fetched.partitionIndex }), fetched);
    }
  }
  return recordSets;
}

/** Answers what `fetched` can, and returns whether another round could answer more. */
async function advance(search: Search, fetched: Fetched, wasFirst: boolean): Promise<boolean> {
  const { open, question } = search;
  const batches = splitBatches(fetched.records ?? Buffer.alloc(0));
  const isCommitted = committedBatchFilter(fetched.abortedTransactions ?? []);
  const openCount = open.length;
  for (const batch of batches) {
    if (!isCommitted(batch)) continue;
    for (
      let offset = open.at(-1);
      offset !== undefined && offset <= lastOffset(batch);
      offset = open.at(-1)
    ) {
      const found = await findTimestamp(batch, -Infinity, offset, LIMITS);
      if (found === undefined) break;
      question.times.set(offset, found.timestampMs);
      open.pop();
    }
  }
  if (open.length === openCount)
    search.windowBytes = Math.min(search.windowBytes * WINDOW_GROWTH, MAX_FETCH_BYTES);
  const last = batches.at(-1);
  if (last === undefined) return !wasFirst;
  const nextOffset = lastOffset(last) + 1;
  for (const at of open) if (resumeOffsetOf(question, at) < nextOffset) question.skips.set(at, nextOffset);
  return true;
}

/** As many as a broker answers at once. */
const OFFSETS_PER_REQUEST = 1_000;

/** Like `findTimes`, but from a broker that tells times without the records. An offset that it refuses stays open. */
export async function askTimes(ask: Ask, questions: readonly TimeQuestion[]): Promise<void> {
  const open = questions.flatMap((question) =>
    question.offsets.filter((offset) => !question.times.has(offset)).map((offset) => ({ question, offset })),
  );
  for (let start = 0; start < open.length;) {
    const asked = open.slice(start, start + OFFSETS_PER_REQUEST);
    const places = asked.map(({ question, offset }) => {
      const { topic, partition, leaderEpoch: currentLeaderEpoch } = question;
      return { topic, partition, currentLeaderEpoch, offset: resumeOffsetOf(question, offset) };
    });
    const { times } = await ask(DescribeRecordTimes, { places });
    if (times.length === 0) throw new KafkaError('BAD_RESPONSE', 'The broker gave no record times');
    for (const [index, { question, offset }] of asked.entries()) {
      const time = times[index];
      if (time?.errorCode !== ErrorCode.NONE) continue;
      const hasMoved = time.nextOffset > resumeOffsetOf(question, offset);
      if (hasMoved) question.skips.set(offset, time.nextOffset);
      // The broker has stopped within a long run of aborted batches.
      if (hasMoved && time.nextOffset < question.endOffset) open.push({ question, offset });
      else question.times.set(offset, time.hasRecord ? time.timestamp : null);
    }
    start += times.length;
  }
}
