import { randomUUID } from 'node:crypto';
import {
  Admin,
  type ClientOptions,
  Cluster,
  describeClientRules,
  KafkaError,
  type PartitionRead,
  Producer,
  Reader,
  type TopicDescription,
} from '@highwater/client';
import { systemClock } from '@highwater/runtime/core';
import { planRepairs, type Repair } from './plan.ts';

/** Brokers know this name, and mark the topic as internal so that listings leave it out. */
const TOPIC = '__highwater_canary';
const KEPT_MS = 600_000;
const TOPIC_CONFIG = { 'cleanup.policy': 'delete', 'retention.ms': KEPT_MS, 'segment.ms': KEPT_MS };
const TIMEOUT_MS = 5_000;
const BATCH_BYTES = 256;

export const PROBE_RESULTS = ['ok', 'produce_failed', 'consume_failed', 'lost'] as const;

export interface Probe {
  readonly result: (typeof PROBE_RESULTS)[number];
  /** From sending to the acknowledgement, and to reading the record back, if it got that far. */
  readonly produceMs?: number;
  readonly roundtripMs?: number;
  readonly problem?: string;
}

/** Makes the canary's requests. It joins no group, takes no producer id and touches no other topic. */
export class CanaryClient {
  readonly #cluster: Cluster;
  readonly #admin: Admin;
  readonly #producer: Producer;
  readonly #reader: Reader;

  constructor(options: ClientOptions) {
    const cluster = new Cluster({ ...options, clientId: 'highwater-canary', requestTimeoutMs: TIMEOUT_MS });
    this.#cluster = cluster;
    this.#admin = new Admin(cluster.share());
    this.#reader = new Reader(cluster);
    this.#producer = new Producer({
      ...cluster.share(),
      idempotent: false,
      autoCreateTopics: false,
      batchBytes: BATCH_BYTES,
      deliveryTimeoutMs: TIMEOUT_MS,
    });
  }

  /** The topic as it is now, created if need be. Undefined while the cluster has too few brokers for it. */
  async topic(): Promise<TopicDescription | undefined> {
    try {
      return await this.#cluster.topic(TOPIC, { maxAgeMs: 0 });
    } catch (error) {
      if (!(error instanceof KafkaError) || error.code !== 'UNKNOWN_TOPIC_OR_PARTITION') throw error;
    }
    // It waits for as many live brokers as a user's topic takes. Being the first topic, it settles which
    // cluster this is, and one empty broker that started early must not do that.
    const brokers = this.#cluster.cachedBrokers;
    const settings = await describeClientRules(this.#cluster, { broker: brokers[0]?.id ?? 0 });
    const replicaCount = Number(
      settings.find(({ name }) => name === 'default.replication.factor')?.value ?? 1,
    );
    if (brokers.length < replicaCount) return undefined;
    return this.#admin.createTopic({ name: TOPIC, partitions: brokers.length, config: TOPIC_CONFIG });
  }

  /** Moves the topic towards one partition led by each broker. Resolves with whether it changed anything. */
  async repair({ partitions }: TopicDescription): Promise<boolean> {
    const liveIds = this.#cluster.cachedBrokers.map(({ id }) => id);
    const outcomes = await Promise.allSettled(planRepairs(liveIds, partitions).map((it) => this.#apply(it)));
    // A refusal is ordinary: a retiring broker gets no replica, and without a controller nothing changes.
    return outcomes.some(({ status }) => status === 'fulfilled');
  }

  /** Writes a record to a partition that the broker leads, and reads it back. */
  async probe(brokerId: number, topicId: string, partition: number): Promise<Probe> {
    const value = randomUUID();
    const startedAtMs = systemClock.monotonicMs();
    let produceMs: number | undefined;
    try {
      const { offset } = await this.#producer.send(TOPIC, { partition, value });
      if (offset === null || this.#cluster.cachedLeader(TOPIC, partition)?.id !== brokerId)
        return { result: 'produce_failed', problem: 'Another broker took over the partition' };
      produceMs = systemClock.monotonicMs() - startedAtMs;
      const { partitions } = await this.#reader.read({
        ...{ topic: TOPIC, topicId, partitions: [{ partition, offset }] },
        ...{ maxBytes: BATCH_BYTES, maxRecords: 1, waitMs: TIMEOUT_MS / 2, timeoutMs: TIMEOUT_MS / 2 },
      });
      const verdict = judgeRead(partitions[0], offset, value);
      const roundtripMs = verdict.result === 'ok' ? systemClock.monotonicMs() - startedAtMs : undefined;
      return { ...verdict, produceMs, roundtripMs };
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      const result = produceMs === undefined ? 'produce_failed' : 'consume_failed';
      return { result, produceMs, problem: error.message };
    }
  }

  async close(): Promise<void> {
    this.#reader.close();
    await Promise.all([this.#producer.close({ timeoutMs: 0 }), this.#admin.close()]);
    this.#cluster.close();
  }

  #apply(repair: Repair): Promise<unknown> {
    if (repair.kind === 'grow') return this.#admin.createPartitions(TOPIC, repair.totalCount);
    const at = { topic: TOPIC, partition: repair.partition };
    return repair.kind === 'elect'
      ? this.#admin.electLeaders('preferred', [at])
      : this.#admin.reassignPartitions([{ ...at, replicas: repair.replicas }]);
  }
}

/** A record counts as lost only on proof: another holds its offset, or the log ends before it. */
export function judgeRead(read: PartitionRead | undefined, offset: number, value: string): Probe {
  const lost = { result: 'lost', problem: `The record acknowledged at offset ${offset} is gone` } as const;
  if (read?.status === 'out-of-range' && read.logStartOffset <= offset) return lost;
  const [record] = read?.status === 'ok' ? read.records : [];
  if (record === undefined) {
    const problem = read?.status === 'error' ? read.error.message : `Offset ${offset} could not be read`;
    return { result: 'consume_failed', problem };
  }
  return record.offset === offset && record.value?.toString() === value ? { result: 'ok' } : lost;
}
