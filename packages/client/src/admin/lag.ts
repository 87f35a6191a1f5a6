import type { Cluster } from '../cluster/cluster.ts';
import { peekOffsets } from '../cluster/list-offsets.ts';
import { KafkaError } from '../errors.ts';
import type { TopicPartition } from '../types.ts';
import type { TopicDescription } from './types.ts';

export interface PartitionBounds {
  readonly startOffset: number;
  readonly highWatermark: number;
}

/** A committed offset. The rest is null while the partition has no leader that answers. */
export interface LaggingOffset extends TopicPartition {
  readonly offset: number;
  readonly highWatermark: number | null;
  readonly lag: number | null;
}

/** By partition. One whose leader does not answer within the time is left out, and holds up no other. */
export async function peekBounds(
  cluster: Cluster,
  { name: topic, partitions: all }: TopicDescription,
  timeoutMs: number,
): Promise<Map<number, PartitionBounds>> {
  const partitions = all.filter(({ leader }) => leader !== null).map(({ partition }) => partition);
  const [starts, ends] = await Promise.all([
    peekOffsets(cluster, { topic, partitions, query: 'earliest', timeoutMs }),
    peekOffsets(cluster, { topic, partitions, query: 'latest', timeoutMs }),
  ]);
  return new Map(
    [...ends].map(([partition, highWatermark]) => [
      partition,
      { startOffset: starts.get(partition) ?? 0, highWatermark },
    ]),
  );
}

/** Measures groups' lag at about one moment: it looks each topic up once. */
export class LagMeter {
  readonly #cluster: Cluster;
  readonly #patienceMs: number;
  readonly #bounds = new Map<string, Promise<ReadonlyMap<number, PartitionBounds>>>();

  /** `patienceMs` is how long a leader may take to answer. */
  constructor(cluster: Cluster, patienceMs: number) {
    this.#cluster = cluster;
    this.#patienceMs = patienceMs;
  }

  /** `lag` is the sum over the partitions. */
  async measure(
    committed: readonly (TopicPartition & { readonly offset: number })[],
  ): Promise<{ offsets: LaggingOffset[]; lag: number }> {
    const offsets = await Promise.all(
      committed.map(async ({ topic, partition, offset }): Promise<LaggingOffset> => {
        const bounds = (await this.#boundsOf(topic)).get(partition);
        // Records that retention has taken are not waiting for anyone.
        const lag = bounds && Math.max(0, bounds.highWatermark - Math.max(offset, bounds.startOffset));
        return { topic, partition, offset, highWatermark: bounds?.highWatermark ?? null, lag: lag ?? null };
      }),
    );
    return { offsets, lag: offsets.reduce((sum, each) => sum + (each.lag ?? 0), 0) };
  }

  #boundsOf(topic: string): Promise<ReadonlyMap<number, PartitionBounds>> {
    const bounds = this.#bounds.get(topic) ?? this.#findBounds(topic);
    this.#bounds.set(topic, bounds);
    return bounds;
  }

  async #findBounds(name: string): Promise<ReadonlyMap<number, PartitionBounds>> {
    const topic = await this.#cluster.topic(name, { maxAgeMs: 0 }).catch((error: unknown) => {
      if (error instanceof KafkaError && error.code === 'UNKNOWN_TOPIC_OR_PARTITION') return undefined;
      throw error;
    });
    return topic === undefined ? new Map() : peekBounds(this.#cluster, topic, this.#patienceMs);
  }
}
