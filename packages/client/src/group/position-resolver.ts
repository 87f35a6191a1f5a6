import { ErrorCode } from '@highwater/protocol';
import { Lifetime } from '../cluster/lifetime.ts';
import { listOffsets } from '../cluster/list-offsets.ts';
import { asKafkaError, brokerError, type KafkaError, nameTopic, rethrow } from '../errors.ts';
import { AssignedPartition, NO_POSITION } from '../fetch/assigned-partition.ts';
import { byTopic, comparePartitions, groupBy } from '../partitions.ts';
import type { Position, TopicPartition } from '../types.ts';
import type { MemberParts } from './member-contracts.ts';
import { fetchOffsets } from './offsets.ts';
import type { GroupSettings } from './settings.ts';

/** How long partitions that are ready wait for the others, so that `onAssigned` mostly runs once. */
const GATHER_MS = 1000;

/**
 * Finds where newly assigned partitions start, for as long as that takes. A partition whose topic or leader is
 * missing does not keep the others from being read.
 */
export class PositionResolver {
  /** The assignment that it works for. Under a later one, a partition may have had another owner meanwhile. */
  readonly assigned: ReadonlyMap<string, TopicPartition>;
  readonly #parts: MemberParts;
  readonly #onNoOffset: GroupSettings['onNoOffset'];
  readonly #lifetime: Lifetime;
  readonly #ready: AssignedPartition[] = [];
  #unreadyCount: number;
  #isGathering = true;
  #failure: KafkaError | undefined;

  constructor(
    parts: MemberParts,
    onNoOffset: GroupSettings['onNoOffset'],
    partitions: readonly TopicPartition[],
  ) {
    this.assigned = parts.membership.assigned;
    this.#parts = parts;
    this.#onNoOffset = onNoOffset;
    this.#lifetime = new Lifetime(parts.cluster.settings);
    this.#unreadyCount = partitions.length;
    this.#lifetime.sleep(GATHER_MS).then(() => {
      this.#isGathering = false;
      parts.onChange();
    }, rethrow);
    for (const { name, partitions: indexes } of byTopic(partitions, (at) => at.partition)) {
      this.#startTopic(name, indexes).catch((error: unknown) => {
        this.#failure ??= asKafkaError(error);
        parts.onChange();
      });
    }
  }

  /** A refusal that no retry would cure. */
  get failure(): KafkaError | undefined {
    return this.#failure;
  }

  get hasReady(): boolean {
    return this.#ready.length > 0 && (this.#unreadyCount === 0 || !this.#isGathering);
  }

  takeReady(): AssignedPartition[] {
    return this.#ready.splice(0).sort(comparePartitions);
  }

  stop(): void {
    this.#lifetime.close();
  }

  async #startTopic(topic: string, indexes: readonly number[]): Promise<void> {
    const { cluster, coordinator, isolationLevel, onChange } = this.#parts;
    const timeoutMs = cluster.settings.requestTimeoutMs;
    const partitions = indexes.map((partition) => ({ topic, partition }));
    const [{ id }, committed] = await this.#persist(topic, () =>
      Promise.all([
        cluster.topic(topic, { maxAgeMs: 0 }),
        fetchOffsets(coordinator, partitions, timeoutMs, { requireStable: true }),
      ]),
    );
    const add = (partition: number, position: Position): void => {
      this.#ready.push(new AssignedPartition({ topic, partition }, id, position));
      if (--this.#unreadyCount === 0 || !this.#isGathering) onChange();
    };
    const unknown = new Set(indexes);
    for (const { partition, offset, leaderEpoch } of committed) {
      if (unknown.delete(partition)) add(partition, { offset, leaderEpoch });
    }
    const query = this.#onNoOffset;
    if (query === 'error') {
      for (const partition of unknown) add(partition, NO_POSITION);
      return;
    }
    const byLeader = groupBy(unknown, (partition) => cluster.cachedLeader(topic, partition)?.key);
    const lookUp = async (led: number[]): Promise<void> => {
      const lookup = { topic, partitions: led, query, timeoutMs, isolationLevel };
      const listed = await this.#persist(topic, () => listOffsets(cluster, this.#lifetime, lookup));
      for (const { partition, offset } of listed) add(partition, { offset, leaderEpoch: undefined });
    };
    await Promise.all([...byLeader.values()].map(lookUp));
  }

  /** Whoever assigned them has seen these partitions, so a broker that denies them may only be lagging. */
  #persist<T>(topic: string, attempt: () => Promise<T>): Promise<T> {
    return this.#lifetime.retry('Finding start offsets', Infinity, () =>
      attempt().catch((error: unknown) => {
        if (asKafkaError(error).code !== 'UNKNOWN_TOPIC_OR_PARTITION') throw error;
        throw brokerError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, nameTopic(topic));
      }),
    );
  }
}
