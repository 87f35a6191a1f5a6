/** What the scenarios of transactions start from: A leads `t`, B is the coordinator, and C leads `u` and the groups. */
import { buildBatch, readMarker, readRecords, splitBatches } from '@highwater/log-engine';
import { OFFSETS_TOPIC, TRANSACTIONS_TOPIC } from '@highwater/metadata';
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  DescribeTransactions,
  EndTxn,
  errorName,
  InitProducerId,
  Produce,
  TxnOffsetCommit,
} from '@highwater/protocol';
import { ConnectionError } from '@highwater/transport';
import { expect } from 'vitest';
import type { Target } from '../cluster/raw-client.ts';
import type { BrokerNode } from '../index.ts';
import { scenario, type Setup, type Stage } from '../rules/stage.ts';

export const TRANSACTIONAL_ID = 'payments';
export const GROUP_ID = 'readers';
export const TIMEOUT_MS = 60_000;

export type Protocol = 1 | 2;
export const PROTOCOLS: readonly Protocol[] = [1, 2];

export function withTransactions(setup: Setup, script: (stage: Stage) => Promise<void>): () => Promise<void> {
  return scenario(setup, async (stage) => {
    const settings = { 'cleanup.policy': 'compact' };
    await stage.cluster.createTopic('u', { replicas: [[3, 1, 2]] });
    await stage.cluster.createTopic(TRANSACTIONS_TOPIC, { replicas: [[2, 3, 1]], settings });
    await stage.cluster.createTopic(OFFSETS_TOPIC, { replicas: [[3, 1, 2]], settings });
    await script(stage);
  });
}

export async function leaderOf({ sim, cluster }: Stage, topic: string): Promise<BrokerNode> {
  await sim.until(() => cluster.leader(topic));
  return cluster.broker(cluster.partition(topic).leader);
}

/** The values and markers in the leader's log, in order. */
export async function entriesOf(stage: Stage, topic: string): Promise<string[]> {
  const batches = splitBatches(await (await leaderOf(stage, topic)).bytes(topic)).map(async (batch) => {
    const marker = readMarker(batch);
    if (marker !== undefined) return marker.isCommit ? 'commit' : 'abort';
    return (await readRecords(batch, { maxDecompressedBytes: 2 ** 20 })).map(({ value }) => String(value));
  });
  return (await Promise.all(batches)).flat();
}

/** Waits until the readers of each topic are held back by nothing. */
export async function untilStable({ sim, cluster }: Stage, ...topics: string[]): Promise<void> {
  await sim.until(() =>
    topics.every((topic) => {
      const log = cluster.leader(topic)?.log(topic);
      return log !== undefined && log.lastStableOffset === log.logEndOffset;
    }),
  );
}

export async function describeId(stage: Stage, transactionalId = TRANSACTIONAL_ID) {
  const request = { transactionalIds: [transactionalId] };
  const coordinator = await leaderOf(stage, TRANSACTIONS_TOPIC);
  return (await stage.sim.client.request(coordinator, DescribeTransactions, request)).transactionStates[0]!;
}

interface Options {
  readonly via?: Target;
  readonly version?: number;
}

/** A transactional producer that sends single requests, never retries, and gives the name of each answer's error. */
export class RawProducer {
  producerId = -1;
  producerEpoch = -1;
  readonly transactionalId: string;
  readonly #stage: Stage;
  readonly #protocol: Protocol;
  /** By topic and partition, within the epoch. */
  #sequences = new Map<string, number>();

  constructor(stage: Stage, protocol: Protocol, transactionalId = TRANSACTIONAL_ID) {
    this.transactionalId = transactionalId;
    this.#stage = stage;
    this.#protocol = protocol;
  }

  static async start(stage: Stage, protocol: Protocol, timeoutMs = TIMEOUT_MS): Promise<RawProducer> {
    const producer = new RawProducer(stage, protocol);
    expect(await producer.init({ timeoutMs })).toBe('NONE');
    return producer;
  }

  get identity(): { transactionalId: string; producerId: number; producerEpoch: number } {
    const { transactionalId, producerId, producerEpoch } = this;
    return { transactionalId, producerId, producerEpoch };
  }

  /** The producer as it is now, which will not hear the answers that this one gets. */
  copy(): RawProducer {
    const copy = new RawProducer(this.#stage, this.#protocol, this.transactionalId);
    copy.#adopt(this);
    copy.#sequences = new Map(this.#sequences);
    return copy;
  }

  init({ timeoutMs = TIMEOUT_MS, via, version }: Options & { timeoutMs?: number } = {}): Promise<string> {
    return this.#ask(TRANSACTIONS_TOPIC, via, async (target) => {
      const request = { ...this.identity, transactionTimeoutMs: timeoutMs };
      const response = await this.#stage.sim.client.request(target, InitProducerId, request, { version });
      if (response.errorCode === 0) this.#adopt(response);
      return response.errorCode;
    });
  }

  add(
    name: string,
    { via, version = 3, partitions = [0] }: Options & { partitions?: number[] } = {},
  ): Promise<string> {
    return this.#ask(TRANSACTIONS_TOPIC, via, async (target) => {
      const request = {
        v3AndBelowTransactionalId: this.transactionalId,
        v3AndBelowProducerId: this.producerId,
        v3AndBelowProducerEpoch: this.producerEpoch,
        v3AndBelowTopics: [{ name, partitions }],
      };
      const response = await this.#stage.sim.client.request(target, AddPartitionsToTxn, request, { version });
      return response.resultsByTopicV3AndBelow[0]!.resultsByPartition[0]!.partitionErrorCode;
    });
  }

  /** One batch for each of `partitions`, in one request. */
  produce(
    name: string,
    value: string,
    { via, version, partitions = [0], key }: Options & { partitions?: number[]; key?: string } = {},
  ): Promise<string> {
    const { sim, cluster } = this.#stage;
    const partitionData = partitions.map((index) => {
      const baseSequence = this.#sequences.get(`${name}-${index}`) ?? 0;
      this.#sequences.set(`${name}-${index}`, baseSequence + 1);
      const record = { key, value, timestampMs: sim.client.environment.clock.nowMs() };
      return {
        index,
        records: buildBatch([record], { ...this.identity, baseSequence, isTransactional: true }),
      };
    });
    const topicData = [{ name, topicId: cluster.partition(name).topicId, partitionData }];
    const request = { transactionalId: this.transactionalId, acks: -1, timeoutMs: 30_000, topicData };
    return this.#ask(name, via, async (target) => {
      const options = { version: version ?? (this.#protocol === 2 ? 13 : 11) };
      const { responses } = await sim.client.request(target, Produce, request, options);
      return Math.max(...responses[0]!.partitionResponses.map(({ errorCode }) => errorCode));
    });
  }

  /** Does what the protocol needs to write a value, and expects it to work. */
  async write(name: string, value: string): Promise<void> {
    if (this.#protocol === 1) expect(await this.add(name)).toBe('NONE');
    expect(await this.produce(name, value)).toBe('NONE');
  }

  addOffsets({ via, version }: Options = {}): Promise<string> {
    return this.#ask(TRANSACTIONS_TOPIC, via, async (target) => {
      const request = { ...this.identity, groupId: GROUP_ID };
      return (await this.#stage.sim.client.request(target, AddOffsetsToTxn, request, { version })).errorCode;
    });
  }

  /** For partition 0 of `t`. */
  commitOffset(
    committedOffset: number,
    { via, version = this.#protocol === 2 ? 6 : 4 }: Options = {},
  ): Promise<string> {
    const { sim, cluster } = this.#stage;
    const partitions = [{ partitionIndex: 0, committedOffset, committedMetadata: null }];
    const topics = [{ name: 't', topicId: cluster.partition('t').topicId, partitions }];
    const request = { ...this.identity, groupId: GROUP_ID, topics };
    return this.#ask(OFFSETS_TOPIC, via, async (target) => {
      const response = await sim.client.request(target, TxnOffsetCommit, request, { version });
      return response.topics[0]!.partitions[0]!.errorCode;
    });
  }

  end(
    outcome: 'commit' | 'abort',
    { via, version = this.#protocol === 2 ? 5 : 4 }: Options = {},
  ): Promise<string> {
    const request = { ...this.identity, committed: outcome === 'commit' };
    return this.#ask(TRANSACTIONS_TOPIC, via, async (target) => {
      const response = await this.#stage.sim.client.request(target, EndTxn, request, { version });
      if (response.errorCode === 0 && version >= 5) this.#adopt(response);
      return response.errorCode;
    });
  }

  #adopt({ producerId, producerEpoch }: { producerId: number; producerEpoch: number }): void {
    Object.assign(this, { producerId, producerEpoch });
    this.#sequences.clear();
  }

  async #ask(
    topic: string,
    via: Target | undefined,
    send: (target: Target) => Promise<number>,
  ): Promise<string> {
    try {
      return errorName(await send(via ?? (await leaderOf(this.#stage, topic))));
    } catch (error) {
      if (error instanceof ConnectionError) return 'NETWORK_EXCEPTION';
      throw error;
    }
  }
}
