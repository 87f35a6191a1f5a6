import { ErrorCode } from '@highwater/protocol';
import type { Ask, Cluster } from '../cluster/cluster.ts';
import { inTime } from '../cluster/deadlines.ts';
import { EARLIEST, LATEST, type OffsetAnswer, requestOffsets } from '../cluster/list-offsets.ts';
import { asKafkaError } from '../errors.ts';
import type { PartitionDescription } from '../types.ts';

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

/**
 * Where each replica's log ends, in partition order. Leaders are asked for the high watermark first, so no replica
 * that is in sync seems to end below it. Each leader's partitions are handled apart, so a silent one delays no others.
 */
export async function peekReplicas(
  cluster: Cluster,
  { topic, partitions, patienceMs }: ReplicaLookup,
): Promise<PartitionPositions[]> {
  const silentIds = new Set<number>();
  /** The answers by partition. It asks once, and never a broker that has already failed to answer. */
  const ask = async (
    brokerId: number | null,
    wanted: readonly PartitionDescription[],
    timestamp: number,
    replicaId?: number,
  ): Promise<Map<number, OffsetAnswer>> => {
    const broker = cluster.cachedBrokers.find(({ id }) => id === brokerId);
    if (broker === undefined || silentIds.has(broker.id)) return new Map();
    const asked = wanted.map(({ partition }) => ({ topic, partition }));
    const send: Ask = (api, body) => cluster.request(broker, api, body);
    const asking = requestOffsets(send, asked, timestamp, replicaId);
    try {
      // Other requests share the connection, so this one keeps its usual timeout, and only the wait is cut short.
      const answers = await inTime(cluster.settings.clock, 'Listing offsets', patienceMs, asking);
      return new Map(
        answers.filter(({ errorCode }) => errorCode === ErrorCode.NONE).map((at) => [at.partition, at]),
      );
    } catch (error) {
      if (!asKafkaError(error).retriable) throw error;
      silentIds.add(broker.id);
      return new Map();
    }
  };
  const peekLedBy = async (leader: number | null): Promise<PartitionPositions[]> => {
    const led = partitions.filter((partition) => partition.leader === leader);
    const [starts, highWatermarks] = await Promise.all([
      ask(leader, led, EARLIEST),
      ask(leader, led, LATEST),
    ]);
    const ends = new Map<number, Map<number, OffsetAnswer>>();
    await Promise.all(
      [...new Set(led.flatMap(({ replicas }) => replicas))].map(async (broker) => {
        const held = led.filter(({ replicas }) => replicas.includes(broker));
        ends.set(broker, await ask(broker, held, LATEST, DEBUGGING_REPLICA_ID));
      }),
    );
    return led.map(({ partition, leaderEpoch, replicas, isr }) => {
      const readable = highWatermarks.get(partition);
      return {
        partition,
        leader,
        leaderEpoch,
        startOffset: starts.get(partition)?.offset ?? null,
        highWatermark: readable?.isLowerBound === false ? readable.offset : null,
        readableOffset: readable?.offset ?? null,
        replicas: replicas.map((broker) => ({
          broker,
          isInSync: isr.includes(broker),
          logEndOffset: ends.get(broker)?.get(partition)?.offset ?? null,
        })),
      };
    });
  };
  const found = await Promise.all([...new Set(partitions.map(({ leader }) => leader))].map(peekLedBy));
  return found.flat().sort((a, b) => a.partition - b.partition);
}
