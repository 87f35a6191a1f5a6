import { DescribeRecordTimes } from '@highwater/protocol';
import type { Admin } from '../admin/admin.ts';
import type { Ask, Cluster } from '../cluster/cluster.ts';
import { countdown, inTime } from '../cluster/deadlines.ts';
import { peekOffsets, peekReadableOffsets } from '../cluster/list-offsets.ts';
import { KafkaError } from '../errors.ts';
import { groupBy } from '../partitions.ts';
import type { TopicDescription, TopicPartition } from '../types.ts';
import {
  type GroupReading,
  type LagRow,
  lagRowsOf,
  mayHideTopics,
  type PartitionSpan,
  topicsReadBy,
  totalLagOf,
  withoutEmptyLag,
} from './lag.ts';
import { askTimes, findTimes, type SurveyedPartition, type TimeQuestion } from './record-times.ts';

/** What one group's description may read from a leader, to learn whether any record is left. */
const MAX_LOOKUP_BYTES = 64 * 1024 * 1024;

export interface LaggingOffset extends TopicPartition {
  /** Null if the group has committed nothing here. */
  readonly offset: number | null;
  /** This and the lag are null while the partition has no leader that answers. */
  readonly highWatermark: number | null;
  readonly lag: number | null;
}

export interface MeasuredMember {
  readonly id: string;
  readonly protocol: 'kafka';
  readonly clientId: string;
  readonly clientHost: string;
  readonly partitions: TopicPartition[];
}

export interface MeasuredGroup {
  readonly name: string;
  readonly state: string;
  readonly members: MeasuredMember[];
  readonly offsets: LaggingOffset[];
  readonly lag: number;
  /** False if `lag` may lack some partitions. */
  readonly isLagKnown: boolean;
}

export interface PeekedSpan extends PartitionSpan, SurveyedPartition {
  /** The records below it can be read now, even while a new leader cannot know the high watermark. */
  readonly readableOffset: number | undefined;
}

/** Indexed by partition. One whose leader does not answer within the time holds up no other. */
export async function peekSpans(
  cluster: Cluster,
  { name: topic, id: topicId, partitions: all }: TopicDescription,
  timeoutMs: number,
): Promise<PeekedSpan[]> {
  const partitions = all.filter(({ leader }) => leader !== null).map(({ partition }) => partition);
  const [starts, ends, stableEnds] = await Promise.all([
    peekOffsets(cluster, { topic, partitions, query: 'earliest', timeoutMs }),
    peekReadableOffsets(cluster, { topic, partitions, query: 'latest', timeoutMs }),
    peekOffsets(cluster, { topic, partitions, query: 'latest', timeoutMs, isolationLevel: 'read_committed' }),
  ]);
  return all.map(({ partition, leader, leaderEpoch }) => {
    const end = ends.get(partition);
    const endOffset = end?.isLowerBound === false ? end.offset : undefined;
    // The two ends are not from the same moment.
    const stableOffset = endOffset && minOf(stableEnds.get(partition), endOffset);
    const offsets = {
      startOffset: starts.get(partition),
      endOffset,
      stableOffset,
      readableOffset: end?.offset,
    };
    return { topic, topicId, partition, leader, leaderEpoch, ...offsets };
  });
}

function minOf(offset: number | undefined, maxOffset: number): number | undefined {
  return offset === undefined ? undefined : Math.min(offset, maxOffset);
}

/** Describes groups with their lag at about one moment: it looks each topic up once. */
export class LagMeter {
  readonly #cluster: Cluster;
  readonly #admin: Admin;
  readonly #patienceMs: number;
  readonly #spans = new Map<string, Promise<readonly PeekedSpan[]>>();
  #listed: Promise<ReadonlySet<string>> | undefined;

  /** `patienceMs` is how long a leader may take to answer. */
  constructor({ cluster, admin }: { readonly cluster: Cluster; readonly admin: Admin }, patienceMs: number) {
    this.#cluster = cluster;
    this.#admin = admin;
    this.#patienceMs = patienceMs;
  }

  /** Names and counts only the topics that the user may describe. Rejects with `GROUP_ID_NOT_FOUND`, among others. */
  async measure(name: string): Promise<MeasuredGroup> {
    const [{ state, members }, offsets] = await Promise.all([
      this.#admin.describeGroup(name),
      this.#admin.listGroupOffsets(name),
    ]);
    const group = { state, members, offsets };
    const visible = await this.#visibleTopics(group);
    const spans = new Map(
      await Promise.all(visible.map(async (topic) => [topic, await this.#spansOf(topic)] as const)),
    );
    const rows = await this.#withoutEmptyLags(lagRowsOf(group, (topic) => spans.get(topic) ?? []));
    const { lag, isLagKnown } = totalLagOf(rows);
    return {
      name,
      state,
      members: members.map(({ memberId: id, clientId, clientHost, assignment }) => {
        const partitions = assignment.filter(({ topic }) => spans.has(topic));
        return { id, protocol: 'kafka', clientId, clientHost, partitions };
      }),
      offsets: rows.map(({ span: { topic, partition, endOffset = null }, offset, lag }) => {
        return { topic, partition, offset, highWatermark: endOffset, lag: lag?.records ?? null };
      }),
      lag,
      isLagKnown: isLagKnown && !mayHideTopics(group),
    };
  }

  /** Where a leader does not say in time whether a record is left, the lag stays the count of offsets. */
  async #withoutEmptyLags(rows: readonly LagRow<PeekedSpan>[]): Promise<LagRow<PeekedSpan>[]> {
    const cluster = this.#cluster;
    const { clock } = cluster.settings;
    const questions = new Map<PeekedSpan, TimeQuestion>();
    for (const { span, lag } of rows) {
      if (lag === undefined || lag.records === 0) continue;
      const endOffset = lag.nextOffset + lag.records;
      questions.set(span, {
        ...span,
        offsets: [lag.nextOffset],
        endOffset,
        times: new Map(),
        skips: new Map(),
      });
    }
    const remainingMs = countdown(clock, this.#patienceMs);
    const inTimeLeft = <T>(asking: Promise<T>): Promise<T> => inTime(clock, 'Asking', remainingMs(), asking);
    const askLeader = async ([id, led]: [number | null, TimeQuestion[]]): Promise<void> => {
      const leader = cluster.cachedBrokers.find((broker) => broker.id === id);
      if (leader === undefined) return;
      const ask: Ask = (api, body) => inTimeLeft(cluster.request(leader, api, body));
      const serves = cluster.ask(leader, (connection) =>
        Promise.resolve(connection.serves(DescribeRecordTimes)),
      );
      await ((await inTimeLeft(serves)) ? askTimes(ask, led) : findTimes(ask, led, MAX_LOOKUP_BYTES));
    };
    await Promise.allSettled([...groupBy(questions.values(), ({ leader }) => leader)].map(askLeader));
    return rows.map((row) => withoutEmptyLag(row, questions.get(row.span)?.times));
  }

  /**
   * Brokers leave forbidden topics out of a group's offsets, but pass on whatever its members wrote. Those names are
   * checked against the user's own list of topics, since asking for each would be logged as a denied operation.
   */
  async #visibleTopics(group: GroupReading): Promise<string[]> {
    const names = topicsReadBy(group);
    const committed = new Set(group.offsets.map(({ topic }) => topic));
    if (names.length === committed.size) return names;
    this.#listed ??= this.#admin.describeTopics().then((topics) => new Set(topics.map(({ name }) => name)));
    const listed = await this.#listed;
    return names.filter((name) => committed.has(name) || listed.has(name));
  }

  #spansOf(topic: string): Promise<readonly PeekedSpan[]> {
    const spans = this.#spans.get(topic) ?? this.#findSpans(topic);
    this.#spans.set(topic, spans);
    return spans;
  }

  async #findSpans(name: string): Promise<readonly PeekedSpan[]> {
    try {
      const topic = await this.#cluster.topic(name, { maxAgeMs: 0 });
      return await peekSpans(this.#cluster, topic, this.#patienceMs);
    } catch (error) {
      if (error instanceof KafkaError && error.code === 'UNKNOWN_TOPIC_OR_PARTITION') return [];
      throw error;
    }
  }
}
