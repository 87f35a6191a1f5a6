import { buildBatch, type ProducerStamp } from '@highwater/log-engine';
import {
  type Api,
  ErrorCode,
  Fetch,
  ListOffsets,
  Produce,
  type RequestInit,
  type ResponseOf,
} from '@highwater/protocol';
import type { Clock, Random } from '@highwater/runtime/core';
import {
  type Address,
  ClientConnection,
  ConnectionError,
  type Network,
  type RequestOptions,
} from '@highwater/transport';
import type { SimNetwork } from '../world/network.ts';
import { Process } from '../world/process.ts';
import type { World } from '../world/world.ts';
import { recordsOf } from './services.ts';

const CONNECT_TIMEOUT_MS = 5_000;
const REQUEST_TIMEOUT_MS = 120_000;
/** The last version of Fetch that names topics. */
const FETCH_VERSION = 12;

/** A node, for a connection of its own; or a connection, to pipeline requests on. */
export type Target = { readonly address: Address } | ClientConnection;

export interface ProduceOptions extends Partial<ProducerStamp> {
  readonly partition?: number;
  /** Default -1, for all. */
  readonly acks?: 1 | -1;
  /** How long the broker waits for its followers. Default 30,000. */
  readonly timeoutMs?: number;
}

export interface FetchOptions {
  readonly partition?: number;
  readonly offset?: number;
  readonly currentLeaderEpoch?: number;
  readonly lastFetchedEpoch?: number;
}

type Fetched = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number];

function only<T>(items: readonly T[] | undefined): T {
  if (items?.[0] === undefined) throw new Error('The response leaves out the partition that was asked for');
  return items[0];
}

/** A host that sends single requests, and never retries or looks for a leader. */
export class RawClient {
  readonly name: string;
  /** For `usingEnvironment`, to run real clients on this host. */
  readonly environment: { readonly clock: Clock; readonly random: Random; readonly network: Network };

  constructor(world: World, network: SimNetwork, name: string) {
    const process = new Process(world, network.addHost(name));
    this.name = name;
    this.environment = {
      clock: process.clock,
      random: world.dice.fork().random,
      network: network.of(process),
    };
  }

  connect({ address }: { readonly address: Address }): Promise<ClientConnection> {
    const options = { address, clientId: this.name, connectTimeoutMs: CONNECT_TIMEOUT_MS };
    return ClientConnection.open({ ...this.environment, ...options });
  }

  /** Rejects with `ConnectionError`. */
  async request<A extends Api>(
    target: Target,
    api: A,
    body: RequestInit<A>,
    options: Partial<RequestOptions> = {},
  ): Promise<ResponseOf<A>> {
    const connection = target instanceof ClientConnection ? target : await this.connect(target);
    try {
      return await connection.request(api, body, { timeoutMs: REQUEST_TIMEOUT_MS, ...options });
    } finally {
      if (connection !== target) connection.close();
    }
  }

  /** Sends one batch. A broken connection gives NETWORK_EXCEPTION, so the promise may be left waiting. */
  async produce(
    target: Target,
    topic: string,
    values: readonly string[],
    options: ProduceOptions = {},
  ): Promise<{ readonly errorCode: number; readonly baseOffset: number }> {
    const { partition: index = 0, acks = -1, timeoutMs = 30_000, ...producer } = options;
    const timestampMs = this.environment.clock.nowMs();
    const records = buildBatch(
      values.map((value) => ({ value, timestampMs })),
      producer,
    );
    const topicData = [{ name: topic, partitionData: [{ index, records }] }];
    try {
      const { responses } = await this.request(target, Produce, { acks, timeoutMs, topicData });
      const { errorCode, baseOffset } = only(responses[0]?.partitionResponses);
      return { errorCode, baseOffset };
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error;
      return { errorCode: ErrorCode.NETWORK_EXCEPTION, baseOffset: -1 };
    }
  }

  /** One consumer's fetch that does not wait, and so reads one segment at most. */
  async fetch(
    target: Target,
    topic: string,
    options: FetchOptions = {},
  ): Promise<Fetched & { values: string[] }> {
    const { partition = 0, offset: fetchOffset = 0, ...epochs } = options;
    const topics = [
      { topic, partitions: [{ partition, fetchOffset, partitionMaxBytes: 2 ** 24, ...epochs }] },
    ];
    const request = { maxWaitMs: 0, minBytes: 1, topics };
    const { responses } = await this.request(target, Fetch, request, { version: FETCH_VERSION });
    const fetched = only(responses[0]?.partitions);
    const records = await recordsOf(fetched.records ?? Buffer.alloc(0));
    return {
      ...fetched,
      values: records.filter(({ offset }) => offset >= fetchOffset).map(({ value }) => value),
    };
  }

  /** Every committed value from `offset` on. Throws if the broker refuses. */
  async readAll(
    target: Target,
    topic: string,
    { partition = 0, offset = 0 }: FetchOptions = {},
  ): Promise<string[]> {
    const all: string[] = [];
    while (true) {
      const { errorCode, values } = await this.fetch(target, topic, {
        partition,
        offset: offset + all.length,
      });
      if (errorCode !== ErrorCode.NONE)
        throw new Error(`Cannot read ${topic}-${partition}: error ${errorCode}`);
      if (values.length === 0) return all;
      all.push(...values);
    }
  }

  /** `timestamp` is -1, the default, for the latest offset and -2 for the earliest. */
  async listOffset(
    target: Target,
    topic: string,
    options: { partition?: number; timestamp?: number; currentLeaderEpoch?: number; version?: number } = {},
  ): Promise<{ readonly errorCode: number; readonly offset: number }> {
    const { partition: partitionIndex = 0, timestamp = -1, currentLeaderEpoch, version } = options;
    const topics = [{ name: topic, partitions: [{ partitionIndex, timestamp, currentLeaderEpoch }] }];
    const response = await this.request(target, ListOffsets, { replicaId: -1, topics }, { version });
    const { errorCode, offset } = only(response.topics[0]?.partitions);
    return { errorCode, offset };
  }
}
