import {
  BATCH_HEADER_BYTES,
  buildBatch,
  type ProducerStamp,
  recordCount,
} from '@highwater/log-engine/records';
import { ErrorCode, Produce } from '@highwater/protocol';
import type { ClientConnection } from '@highwater/transport';
import { askLeaders, type LedPartition, type PartitionAnswer } from '../cluster/ask-leaders.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Broker } from '../cluster/metadata-cache.ts';
import { Scope } from '../cluster/scope.ts';
import { asKafkaError, brokerError, KafkaError, namePartition, nameTopic } from '../errors.ts';
import { batchBytesOf } from './check-record.ts';
import { askForProducerId } from './identity-source.ts';
import { isRefusedBeforeAppend } from './produce-errors.ts';
import { ACKS_ALL, BROKER_SHARE_OF_TIMEOUT } from './produce-request.ts';
import type { ProducerRecord } from './types.ts';

/** A larger batch travels alone. */
const MAX_REQUEST_BYTES = 8 * 1024 * 1024;
/** What a record's two deltas and its length can add when it is not the first of its batch. */
const MAX_GROWTH_BYTES = 16;

export interface StampedBatch {
  readonly partition: number;
  readonly stamp: ProducerStamp;
  readonly records: readonly ProducerRecord[];
}

export interface BatchWrite {
  readonly topic: string;
  /** Nothing more is sent once the topic is known to have another id. */
  readonly topicId: string;
  /** One for a partition at most. */
  readonly batches: readonly StampedBatch[];
  readonly timeoutMs: number;
}

/** `failed` speaks for this call only: it appended nothing, though another with the same stamp may have. */
export type BatchOutcome =
  | { readonly status: 'stored'; readonly baseOffset: number }
  | { readonly status: 'failed' | 'unknown'; readonly error: KafkaError };

/** One batch, and what is known of it so far. */
interface Delivery {
  readonly partition: number;
  readonly bytes: Buffer;
  /** The attempts that are on their way, or that ended without proof of a refusal. */
  doubts: number;
  baseOffset?: number;
  refusal?: KafkaError;
}

/** The most that a record adds to a batch that has a record already, whatever their timestamps. */
export function addedBytesOf(record: ProducerRecord): number {
  return batchBytesOf(record) - BATCH_HEADER_BYTES + MAX_GROWTH_BYTES;
}

/**
 * Writes batches exactly as the caller has cut and stamped them, at acks=all. Unlike a `Producer` it keeps no
 * sequence numbers, so any process can send the same batch again and learn the offset of the first copy.
 */
export class BatchWriter {
  readonly #cluster: Cluster;
  readonly #scope: Scope;
  readonly #connections = new Map<string, Promise<ClientConnection>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#scope = new Scope(cluster.settings);
  }

  /** An id that no other producer of this cluster has. */
  async newProducerId(): Promise<number> {
    const { requestTimeoutMs } = this.#cluster.settings;
    const ask = (): ReturnType<typeof askForProducerId> => askForProducerId(this.#cluster);
    return (await this.#scope.retry('Asking for a producer id', requestTimeoutMs, ask)).producerId;
  }

  /** Retries until all are stored, one is refused for good, or time is up. Outcomes are in the batches' order. */
  async write({ topic, topicId, batches, timeoutMs }: BatchWrite): Promise<BatchOutcome[]> {
    const nowMs = Math.floor(this.#cluster.settings.clock.nowMs());
    const deliveries = new Map(batches.map((batch) => [batch.partition, deliveryOf(batch, nowMs)]));
    const ask = async (
      leader: Broker,
      led: LedPartition[],
      signal: AbortSignal,
    ): Promise<PartitionAnswer[]> => {
      const answers: PartitionAnswer[] = [];
      const unsettled: Delivery[] = [];
      for (const { partition } of led) {
        const delivery = deliveries.get(partition);
        if (delivery !== undefined && delivery.baseOffset === undefined) unsettled.push(delivery);
        else answers.push({ partitionIndex: partition, errorCode: ErrorCode.NONE });
      }
      for (const load of loadsOf(unsettled)) {
        const connection = await this.#connection(leader);
        // The caller may have been told that nothing was appended.
        signal.throwIfAborted();
        if ((this.#cluster.cachedTopic(topic)?.id ?? topicId) !== topicId) {
          throw new KafkaError('TOPIC_RECREATED', `${nameTopic(topic)} was deleted and created again`);
        }
        answers.push(...(await this.#exchange(connection, topic, load)));
      }
      return answers;
    };
    const action = `${nameTopic(topic)}: sending`;
    const hasRefusal = (): boolean => [...deliveries.values()].some(({ refusal }) => refusal !== undefined);
    const call = { action, topic, partitions: [...deliveries.keys()], timeoutMs, ask, isFinal: hasRefusal };
    let failure = await askLeaders(this.#cluster, this.#scope, call).then(() => undefined, asKafkaError);
    if (hasRefusal()) {
      const message = `${nameTopic(topic)}: sending was given up, because another partition refused its batch`;
      failure = new KafkaError('SEND_ABANDONED', message, { retriable: true, cause: failure });
    }
    return [...deliveries.values()].map(({ baseOffset, doubts, refusal = failure }): BatchOutcome => {
      if (baseOffset !== undefined) return { status: 'stored', baseOffset };
      if (refusal === undefined) throw new Error('A batch ended with neither an offset nor an error');
      return { status: doubts > 0 ? 'unknown' : 'failed', error: refusal };
    });
  }

  /** Writes that are still open end with `CLIENT_CLOSED`. */
  close(): void {
    this.#scope.close();
  }

  async #exchange(
    connection: ClientConnection,
    topic: string,
    load: readonly Delivery[],
  ): Promise<PartitionAnswer[]> {
    const { requestTimeoutMs: timeoutMs, failsFastOnFullDisk } = this.#cluster.settings;
    const partitionData = load.map(({ partition, bytes }) => ({ index: partition, records: bytes }));
    const body = {
      acks: ACKS_ALL,
      timeoutMs: Math.ceil(timeoutMs * BROKER_SHARE_OF_TIMEOUT),
      topicData: [{ name: topic, partitionData }],
      includeDiskState: true,
    };
    for (const delivery of load) {
      delivery.doubts++;
      this.#cluster.producers.onBatch?.(delivery.bytes.length, recordCount(delivery.bytes));
    }
    const { responses } = await connection.request(Produce, body, { timeoutMs });
    const answers = new Map(responses[0]?.partitionResponses.map((answer) => [answer.index, answer]));
    return load.flatMap((delivery) => {
      const answer = answers.get(delivery.partition);
      if (answer === undefined) return [];
      const { index, errorCode, errorMessage, baseOffset } = answer;
      if (isRefusedBeforeAppend(answer)) delivery.doubts--;
      if (errorCode === ErrorCode.NONE) delivery.baseOffset = baseOffset;
      else {
        const error = brokerError(errorCode, namePartition(topic, index), errorMessage);
        if (!error.retriable || (answer.isShortOfRoom && failsFastOnFullDisk)) delivery.refusal = error;
      }
      return { partitionIndex: index, errorCode, errorMessage };
    });
  }

  #connection(broker: Broker): Promise<ClientConnection> {
    let connection = this.#connections.get(broker.key);
    if (connection === undefined) {
      const drop = (): void => {
        this.#connections.delete(broker.key);
      };
      connection = this.#scope.connect(broker, drop).catch((error: unknown) => {
        drop();
        throw error;
      });
      this.#connections.set(broker.key, connection);
    }
    return connection;
  }
}

function deliveryOf({ partition, stamp, records }: StampedBatch, nowMs: number): Delivery {
  const inputs = records.map(({ key, value, headers, timestamp = nowMs }) => {
    return { key, value, headers, timestampMs: timestamp };
  });
  return { partition, bytes: buildBatch(inputs, stamp), doubts: 0 };
}

/** Groups the batches for one leader into requests. */
function loadsOf(deliveries: readonly Delivery[]): Delivery[][] {
  const loads: Delivery[][] = [];
  let sizeBytes = Infinity;
  for (const delivery of deliveries) {
    sizeBytes += delivery.bytes.length;
    if (sizeBytes > MAX_REQUEST_BYTES) {
      loads.push([]);
      sizeBytes = delivery.bytes.length;
    }
    loads.at(-1)?.push(delivery);
  }
  return loads;
}
