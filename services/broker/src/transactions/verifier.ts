import { NO_LEADER, type PartitionState, type TopicState } from '@highwater/metadata';
import { type AddPartitionsToTxn, ErrorCode, type RequestOf, type ResponseOf } from '@highwater/protocol';
import type { Leadership } from '../partition/leadership.ts';
import type { BrokerCalls } from './broker-calls.ts';
import { MAX_TRANSACTIONAL_ID_BYTES, type Producer } from './decisions.ts';

export type AdditionCall = RequestOf<typeof AddPartitionsToTxn>['transactions'][number];
export type AdditionResult = ResponseOf<typeof AddPartitionsToTxn>['resultsByTransaction'][number];

/** A batch, or offsets, that a producer wants to write to a partition that this broker leads. */
export interface TransactionalWrite extends Producer {
  readonly transactionalId: string;
  readonly topic: TopicState;
  readonly partition: number;
  readonly leadership: Leadership;
  /** In version 2 of the protocol a write adds its partition to the transaction. Before that the producer has to. */
  readonly adds: boolean;
}

export interface Verification {
  /**
   * NONE; a final INVALID_PRODUCER_EPOCH, INVALID_PRODUCER_ID_MAPPING, TRANSACTION_ABORTABLE or POLICY_VIOLATION; or
   * CONCURRENT_TRANSACTIONS or COORDINATOR_NOT_AVAILABLE, after which the producer should try again.
   */
  readonly errorCode: Promise<number>;
  /** False once a marker has ended the transaction here. Nothing may be awaited between this and the append. */
  isStillValid(): boolean;
  /** Must be called when the write is over. */
  close(): void;
}

const PASSED_ON: readonly (number | undefined)[] = [
  ErrorCode.NONE,
  ErrorCode.INVALID_PRODUCER_ID_MAPPING,
  ErrorCode.TRANSACTION_ABORTABLE,
  ErrorCode.POLICY_VIOLATION,
  ErrorCode.CONCURRENT_TRANSACTIONS,
];

/** Whether the partition already holds a batch of the producer's open transaction, so that its marker is sure to come. */
export function isOpenIn({ log }: Leadership, { producerId, producerEpoch }: Producer): boolean {
  const producer = log.producer(producerId);
  return producer?.transactionStartOffset !== undefined && producer.producerEpoch === producerEpoch;
}

/**
 * Asks a transaction's coordinator before its first write to a partition (KIP-890). A write that the coordinator
 * does not know of would get no marker, and hold back the partition's readers for good.
 */
export class Verifier {
  readonly #partitionOf: (transactionalId: string) => PartitionState | undefined;
  readonly #calls: BrokerCalls<AdditionCall, AdditionResult>;
  /** The writes under way that no marker has overtaken. */
  readonly #valid = new WeakMap<Leadership, Set<TransactionalWrite>>();
  /** The call that further partitions of the same request can still join, so that they cost one record. */
  #forming: { readonly call: AdditionCall; readonly result: Promise<AdditionResult | undefined> } | undefined;

  constructor(
    partitionOf: (transactionalId: string) => PartitionState | undefined,
    calls: BrokerCalls<AdditionCall, AdditionResult>,
  ) {
    this.#partitionOf = partitionOf;
    this.#calls = calls;
  }

  verify(write: TransactionalWrite): Verification {
    const valid = this.#valid.get(write.leadership) ?? new Set();
    this.#valid.set(write.leadership, valid.add(write));
    const { leadership } = write;
    const wasOpen = isOpenIn(leadership, write);
    return {
      errorCode: wasOpen ? Promise.resolve(ErrorCode.NONE) : this.#ask(write),
      // A marker that was announced before this write came may have been appended since, once the groups had loaded.
      isStillValid: () =>
        valid.has(write) && !leadership.hasEnded && (!wasOpen || isOpenIn(leadership, write)),
      close: () => valid.delete(write),
    };
  }

  /** A marker is about to end the producer's transaction of this epoch. */
  onMarker(leadership: Leadership, producerId: number, endedEpoch: number): void {
    const valid = this.#valid.get(leadership);
    for (const write of valid ?? []) {
      if (write.producerId === producerId && write.producerEpoch <= endedEpoch) valid?.delete(write);
    }
  }

  async #ask(write: TransactionalWrite): Promise<number> {
    const { transactionalId, producerId, leadership } = write;
    // A batch may not have been validated yet, and what no coordinator knows might not fit in a request.
    if (!Number.isSafeInteger(producerId) || Buffer.byteLength(transactionalId) > MAX_TRANSACTIONAL_ID_BYTES)
      return ErrorCode.INVALID_PRODUCER_ID_MAPPING;
    // A marker shows that the metadata names a deposed coordinator, for which an ended transaction may still be open.
    const knownEpoch = this.#partitionOf(transactionalId)?.leaderEpoch ?? Infinity;
    if ((leadership.log.producer(producerId)?.coordinatorEpoch ?? -1) > knownEpoch)
      return ErrorCode.COORDINATOR_NOT_AVAILABLE;

    const { call, result } = this.#callFor(write);
    const { name, topicId } = write.topic;
    if (call.topics.at(-1)?.name !== name) call.topics.push({ name, topicId, partitions: [] });
    const topicAt = call.topics.length - 1;
    const at = (call.topics[topicAt]?.partitions.push(write.partition) ?? 0) - 1;
    const errorCode = (await result)?.topicResults[topicAt]?.resultsByPartition[at]?.partitionErrorCode;
    if (errorCode === ErrorCode.PRODUCER_FENCED) return ErrorCode.INVALID_PRODUCER_EPOCH;
    return errorCode !== undefined && PASSED_ON.includes(errorCode)
      ? errorCode
      : ErrorCode.COORDINATOR_NOT_AVAILABLE;
  }

  #callFor({ transactionalId, producerId, producerEpoch, adds }: TransactionalWrite): {
    readonly call: AdditionCall;
    readonly result: Promise<AdditionResult | undefined>;
  } {
    const forming = this.#forming;
    if (
      forming?.call.transactionalId === transactionalId &&
      forming.call.producerId === producerId &&
      forming.call.producerEpoch === producerEpoch &&
      forming.call.verifyOnly !== adds
    )
      return forming;
    const call = { transactionalId, producerId, producerEpoch, verifyOnly: !adds, topics: [] };
    const result = Promise.resolve().then(() => {
      if (this.#forming?.call === call) this.#forming = undefined;
      const coordinator = this.#partitionOf(transactionalId)?.leader ?? NO_LEADER;
      return coordinator === NO_LEADER ? undefined : this.#calls.call(coordinator, call);
    });
    return (this.#forming = { call, result });
  }
}
