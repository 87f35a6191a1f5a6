import { ErrorCode, ListOffsets } from '@highwater/protocol';
import type { PartitionDescription } from '../admin/types.ts';
import { asKafkaError } from '../errors.ts';
import type { Cluster } from './cluster.ts';
import { CONSUMER_REPLICA_ID, EARLIEST, LATEST } from './list-offsets.ts';

/** Any replica answers this caller, with the end of its own log in place of the high watermark. */
const DEBUGGING_REPLICA_ID = -2;

export interface ReplicaLookup {
  readonly topic: string;
  readonly partitions: readonly PartitionDescription[];
  /** How long to wait for any one broker. */
  readonly patienceMs: number;
}

/** An offset is null if its broker is down, silent or has no such log open. */
export interface PartitionPositions {
  readonly partition: number;
  readonly leader: number | null;
  readonly leaderEpoch: number;
  readonly startOffset: number | null;
  /** Also null while a new leader has too few replicas in sync to know it. */
  readonly highWatermark: number | null;
  /** The records below it can be read now. It is the high watermark, if that is known. */
  readonly readableOffset: number | null;
  readonly replicas: { broker: number; isInSync: boolean; logEndOffset: number | null }[];
}

type Offsets = ReadonlyMap<number, { readonly offset: number; readonly isLowerBound: boolean }>;

/**
 * Where each replica's log ends, in partition order. Leaders are asked for the high watermark first, so no replica
 * that is in sync seems to end below it. Each leader's partitions go their own pace, so a silent one ages no others.
 */
export async function peekReplicas(cluster: Cluster, lookup: ReplicaLookup): Promise<PartitionPositions[]> {
  const peek = new Peek(cluster, lookup);
  const leaders = [...new Set(lookup.partitions.map(({ leader }) => leader))];
  const found = await Promise.all(leaders.map((leader) => peek.ledBy(leader)));
  return found.flat().sort((a, b) => a.partition - b.partition);
}

function exactOffset(offsets: Offsets, partition: number): number | null {
  const found = offsets.get(partition);
  return found === undefined || found.isLowerBound ? null : found.offset;
}

class Peek {
  readonly #cluster: Cluster;
  readonly #lookup: ReplicaLookup;
  readonly #silentIds = new Set<number>();

  constructor(cluster: Cluster, lookup: ReplicaLookup) {
    this.#cluster = cluster;
    this.#lookup = lookup;
  }

  async ledBy(leader: number | null): Promise<PartitionPositions[]> {
    const led = this.#lookup.partitions.filter((partition) => partition.leader === leader);
    const [starts, highWatermarks] = await Promise.all([
      this.#ask(leader, led, CONSUMER_REPLICA_ID, EARLIEST),
      this.#ask(leader, led, CONSUMER_REPLICA_ID, LATEST),
    ]);
    const ends = new Map<number, Offsets>();
    await Promise.all(
      [...new Set(led.flatMap(({ replicas }) => replicas))].map(async (broker) => {
        const held = led.filter(({ replicas }) => replicas.includes(broker));
        ends.set(broker, await this.#ask(broker, held, DEBUGGING_REPLICA_ID, LATEST));
      }),
    );
    return led.map(({ partition, leaderEpoch, replicas, isr }) => ({
      partition,
      leader,
      leaderEpoch,
      startOffset: starts.get(partition)?.offset ?? null,
      highWatermark: exactOffset(highWatermarks, partition),
      readableOffset: highWatermarks.get(partition)?.offset ?? null,
      replicas: replicas.map((broker) => ({
        broker,
        isInSync: isr.includes(broker),
        logEndOffset: ends.get(broker)?.get(partition)?.offset ?? null,
      })),
    }));
  }

  /** Asks once, and never a broker that has kept this look waiting before. */
  async #ask(
    brokerId: number | null,
    partitions: readonly PartitionDescription[],
    replicaId: number,
    timestamp: number,
  ): Promise<Offsets> {
    const { topic: name, patienceMs } = this.#lookup;
    const { clock, requestTimeoutMs: timeoutMs } = this.#cluster.settings;
    const broker = this.#cluster.cachedBrokers.find(({ id }) => id === brokerId);
    if (broker === undefined || this.#silentIds.has(broker.id)) return new Map();
    const asked = partitions.map(({ partition }) => ({ partitionIndex: partition, timestamp }));
    // Other requests share the connection, so this one keeps its usual timeout, and only the wait is cut short.
    const asking = this.#cluster.ask(broker, (connection) =>
      connection.request(
        ListOffsets,
        { replicaId, topics: [{ name, partitions: asked }], acceptsLowerBound: true },
        { timeoutMs },
      ),
    );
    const response = await new Promise<Awaited<typeof asking> | undefined>((resolve, reject) => {
      const timer = clock.schedule(patienceMs, () => resolve(undefined));
      asking.finally(() => timer.cancel()).then(resolve, reject);
    }).catch((error: unknown) => {
      if (!asKafkaError(error).retriable) throw error;
    });
    if (response === undefined) this.#silentIds.add(broker.id);
    const answers = response?.topics.flatMap((topic) => topic.partitions) ?? [];
    return new Map(
      answers.flatMap((answer) =>
        answer.errorCode === ErrorCode.NONE ? [[answer.partitionIndex, answer]] : [],
      ),
    );
  }
}
