import type { Admin } from '../admin/admin.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { peekOffsets, peekReadableOffsets } from '../cluster/list-offsets.ts';
import { KafkaError } from '../errors.ts';
import type { TopicDescription, TopicPartition } from '../types.ts';
import { type GroupReading, lagRowsOf, type PartitionSpan, topicsReadBy, totalLagOf } from './lag.ts';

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

export interface PeekedSpan extends PartitionSpan {
  /** The records below it can be read now, even while a new leader cannot know the high watermark. */
  readonly readableOffset: number | undefined;
}

/** Indexed by partition. One whose leader does not answer within the time holds up no other. */
export async function peekSpans(
  cluster: Cluster,
  { name: topic, partitions: all }: TopicDescription,
  timeoutMs: number,
): Promise<PeekedSpan[]> {
  const partitions = all.filter(({ leader }) => leader !== null).map(({ partition }) => partition);
  const [starts, ends] = await Promise.all([
    peekOffsets(cluster, { topic, partitions, query: 'earliest', timeoutMs }),
    peekReadableOffsets(cluster, { topic, partitions, query: 'latest', timeoutMs }),
  ]);
  return all.map(({ partition }) => {
    const end = ends.get(partition);
    const endOffset = end?.isLowerBound === false ? end.offset : undefined;
    return { topic, partition, startOffset: starts.get(partition), endOffset, readableOffset: end?.offset };
  });
}

/** Describes groups with their lag at about one moment: it looks each topic up once. */
export class LagMeter {
  readonly #cluster: Cluster;
  readonly #admin: Admin;
  readonly #patienceMs: number;
  readonly #spans = new Map<string, Promise<readonly PartitionSpan[]>>();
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
    const group = { members, offsets };
    const visible = await this.#visibleTopics(group);
    const spans = new Map(
      await Promise.all(visible.map(async (topic) => [topic, await this.#spansOf(topic)] as const)),
    );
    const rows = lagRowsOf(group, (topic) => spans.get(topic) ?? []);
    const { lag, isLagKnown } = totalLagOf(rows);
    // Until a rebalance ends, brokers do not tell what the members read, so a topic without commits would be missed.
    const hidesTopics = members.length > 0 && state.endsWith('Rebalance');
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
      isLagKnown: isLagKnown && !hidesTopics,
    };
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

  #spansOf(topic: string): Promise<readonly PartitionSpan[]> {
    const spans = this.#spans.get(topic) ?? this.#findSpans(topic);
    this.#spans.set(topic, spans);
    return spans;
  }

  async #findSpans(name: string): Promise<readonly PartitionSpan[]> {
    try {
      const topic = await this.#cluster.topic(name, { maxAgeMs: 0 });
      return await peekSpans(this.#cluster, topic, this.#patienceMs);
    } catch (error) {
      if (error instanceof KafkaError && error.code === 'UNKNOWN_TOPIC_OR_PARTITION') return [];
      throw error;
    }
  }
}
