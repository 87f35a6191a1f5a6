import { isFiller } from '../records/empty-batch.ts';
import {
  baseOffset,
  baseSequence,
  isControl,
  isTransactional,
  lastOffset,
  lastSequence,
  partitionLeaderEpoch,
  producerEpoch,
  producerId,
  readMarker,
} from '../records/index.ts';
import type { LeaderAppendResult, LeaderRefusal, ProducerState } from '../log.ts';
import type { AbortEntry } from '../segment/abort-index.ts';
import { MAX_OPEN_TRANSACTIONS, Transactions, type TransactionSnapshot } from './transactions.ts';

/** A producer has at most this many batches in flight to one leader, so only these can be sent again. */
const BATCHES_PER_LEADER_EPOCH = 5;
/**
 * While its requests to a deposed leader time out, the Java client goes on writing to the new one, and retries them
 * only then. Kafka has forgotten them by that time, and the partition stalls until the producer gives them up.
 */
const REMEMBERED_LEADER_EPOCHS = 3;
const SEQUENCE_MASK = 0x7fffffff;
const NO_SEQUENCE = -1;
const NO_COORDINATOR_EPOCH = -1;
/** A marker cannot raise this epoch. */
const MAX_EPOCH = 0x7fff;
/** For each log. Beyond it, the producer that has been idle longest, and has no open transaction, is forgotten. */
export const MAX_PRODUCERS = 10_000;

type Batch = readonly [
  baseSequence: number,
  lastSequence: number,
  baseOffset: number,
  lastOffset: number,
  leaderEpoch: number,
];

interface Producer {
  readonly id: number;
  epoch: number;
  lastAppendMs: number;
  /** Of this epoch, oldest first. It is empty if the epoch has only markers, or batches without a sequence. */
  batches: Batch[];
  lastMarker?: { readonly offset: number; readonly coordinatorEpoch: number };
  /** The epoch in which a marker brought the producer in. It may have written before, and been forgotten. */
  unknownSequenceEpoch?: number;
}

export interface ProducerSnapshot {
  /** Whether every producer that ever wrote to the log is listed. */
  readonly isComplete: boolean;
  readonly producers: readonly Producer[];
  readonly transactions?: TransactionSnapshot | undefined;
}

/** The idempotent and transactional producers of one log. All of it derives from the batches. */
export class Producers {
  /** Undefined until the log has held a transactional batch. */
  transactions: Transactions | undefined;
  /** Longest idle first. */
  readonly #byId = new Map<number, Producer>();
  #isComplete: boolean;

  constructor({ isComplete, producers, transactions }: ProducerSnapshot) {
    this.#isComplete = isComplete;
    for (const producer of producers) this.#byId.set(producer.id, copyOf(producer));
    this.transactions = transactions && new Transactions(transactions);
  }

  /** For a log that starts at `offset` and knows nothing of the producers before it. */
  static startingAt(offset: number): Producers {
    return new Producers({ isComplete: offset === 0, producers: [] });
  }

  snapshot(): ProducerSnapshot {
    const producers = Array.from(this.#byId.values(), copyOf);
    return { isComplete: this.#isComplete, producers, transactions: this.transactions?.snapshot() };
  }

  /** Whether the producer is known never to have written here. One that may have been forgotten is not. */
  isNew(id: number): boolean {
    return this.#isComplete && !this.#byId.has(id);
  }

  stateOf(id: number): ProducerState | undefined {
    const producer = this.#byId.get(id);
    return producer && this.#describe(producer);
  }

  states(): ProducerState[] {
    return Array.from(this.#byId.values(), (producer) => this.#describe(producer));
  }

  /** The leader's answer to a batch that must not be written, or undefined if it may be. */
  check(batch: Buffer, transactionVersion: number): LeaderAppendResult | undefined {
    const id = producerId(batch);
    if (id < 0) return undefined;
    const epoch = producerEpoch(batch);
    const producer = this.#byId.get(id);
    if (producer && epoch < producer.epoch)
      return refusal(
        'INVALID_PRODUCER_EPOCH',
        `Producer ${id} sent epoch ${epoch}, but its epoch is ${producer.epoch}`,
      );
    if (isControl(batch)) return producer && this.#checkMarker(producer, batch, transactionVersion);
    // Where a producer may start is the leader's decision, which goes by `isNew` and by what it has refused.
    return (producer && checkSequence(producer, batch)) ?? this.#checkTransaction(id, batch);
  }

  /** Takes in a batch that is in the log, and returns the transaction that it aborts. It refuses nothing: the leader has decided. */
  track(buffer: Buffer, at: number, nowMs: number, highWatermark: number): AbortEntry | undefined {
    const id = producerId(buffer, at);
    if (isFiller(buffer, at)) this.markIncomplete();
    if (id < 0) return undefined;
    const epoch = producerEpoch(buffer, at);
    const known = this.#byId.get(id);
    const producer = known ?? { id, epoch, lastAppendMs: nowMs, batches: [] };
    if (producer.epoch !== epoch) producer.batches = [];
    producer.epoch = epoch;
    producer.lastAppendMs = nowMs;
    let aborted: AbortEntry | undefined;
    if (isTransactional(buffer, at))
      aborted = (this.transactions ??= new Transactions()).track(buffer, at, highWatermark);
    const marker = readMarker(buffer, at);
    if (marker) {
      producer.lastMarker = { offset: baseOffset(buffer, at), coordinatorEpoch: marker.coordinatorEpoch };
      if (!known && !this.#isComplete) producer.unknownSequenceEpoch = epoch;
    } else if (baseSequence(buffer, at) !== NO_SEQUENCE) {
      remember(producer.batches, [
        baseSequence(buffer, at),
        lastSequence(buffer, at),
        baseOffset(buffer, at),
        lastOffset(buffer, at),
        partitionLeaderEpoch(buffer, at),
      ]);
    }
    this.#byId.delete(id);
    this.#byId.set(id, producer);
    if (this.#byId.size > MAX_PRODUCERS) this.#forgetOldestWhile(() => this.#byId.size > MAX_PRODUCERS);
    return aborted;
  }

  /** Forgets the producers that last wrote before `timeMs`, and returns whether there were any. */
  expire(timeMs: number): boolean {
    const count = this.#byId.size;
    this.#forgetOldestWhile((producer) => producer.lastAppendMs < timeMs);
    return this.#byId.size < count;
  }

  /** Called when batches were lost, whose producers may go on from a sequence that we never see. */
  markIncomplete(): void {
    this.#isComplete = false;
  }

  /** The base offsets of the batches that `check` goes by. */
  rememberedOffsets(): number[] {
    return [...this.#byId.values()].flatMap(({ batches, lastMarker }) => [
      ...batches.map((batch) => batch[2]),
      ...(lastMarker ? [lastMarker.offset] : []),
    ]);
  }

  hasBatchesFrom(offset: number): boolean {
    for (const { batches } of this.#byId.values())
      if (batches.some((batch) => batch[3] >= offset)) return true;
    return false;
  }

  #describe({ id, epoch, batches, lastAppendMs, lastMarker }: Producer): ProducerState {
    return {
      producerId: id,
      producerEpoch: epoch,
      lastSequence: batches.at(-1)?.[1] ?? NO_SEQUENCE,
      lastAppendMs,
      coordinatorEpoch: lastMarker?.coordinatorEpoch ?? NO_COORDINATOR_EPOCH,
      transactionStartOffset: this.transactions?.startOffsetOf(id),
    };
  }

  #checkMarker(
    producer: Producer,
    batch: Buffer,
    transactionVersion: number,
  ): LeaderAppendResult | undefined {
    const { id, epoch, lastMarker } = producer;
    const marker = readMarker(batch);
    if (!marker) throw new RangeError('The only control batches that a leader appends are markers');
    // From version 2 on a marker has a higher epoch than its records, so this one belongs to the transaction before.
    const isRepeated = transactionVersion >= 2 && marker.producerEpoch === epoch && epoch < MAX_EPOCH;
    if (isRepeated && this.transactions?.startOffsetOf(id) !== undefined) {
      const message = `Producer ${id} has begun another transaction since its marker of epoch ${epoch}`;
      return refusal('INVALID_PRODUCER_EPOCH', message);
    }
    if (!lastMarker || marker.coordinatorEpoch >= lastMarker.coordinatorEpoch) return undefined;
    const message = `A marker of producer ${id} has coordinator epoch ${marker.coordinatorEpoch}, but its last had ${lastMarker.coordinatorEpoch}`;
    return refusal('TRANSACTION_COORDINATOR_FENCED', message);
  }

  #checkTransaction(id: number, batch: Buffer): LeaderAppendResult | undefined {
    const { transactions } = this;
    if (!transactions) return undefined;
    const isOpen = transactions.startOffsetOf(id) !== undefined;
    if (isOpen && !isTransactional(batch))
      return refusal(
        'INVALID_TXN_STATE',
        `Producer ${id} has an open transaction, and sent a batch outside it`,
      );
    if (isOpen || !isTransactional(batch) || transactions.openCount < MAX_OPEN_TRANSACTIONS) return undefined;
    const message = `The partition has ${MAX_OPEN_TRANSACTIONS} open transactions, which is the most. Try again when some have ended`;
    return refusal('POLICY_VIOLATION', message);
  }

  #forgetOldestWhile(shouldForget: (producer: Producer) => boolean): void {
    for (const producer of this.#byId.values()) {
      if (!shouldForget(producer)) return;
      if (this.transactions?.startOffsetOf(producer.id) !== undefined) continue;
      this.#byId.delete(producer.id);
      this.#isComplete = false;
    }
  }
}

function checkSequence(producer: Producer, batch: Buffer): LeaderAppendResult | undefined {
  const { id, epoch, batches } = producer;
  const sequence = baseSequence(batch);
  // The group coordinator writes a transaction's offsets in the producer's name, and without a sequence.
  if (sequence === NO_SEQUENCE && isTransactional(batch)) return undefined;
  if (producerEpoch(batch) > epoch) return sequence === 0 ? undefined : outOfOrder(id, sequence, 0);
  if (batches.length === 0 && producer.unknownSequenceEpoch === epoch) return undefined;
  let expected = 0;
  for (const known of batches) {
    if (known[0] === sequence && known[1] === lastSequence(batch)) {
      return { kind: 'duplicate', baseOffset: known[2], lastOffset: known[3] };
    }
    expected = (known[1] + 1) & SEQUENCE_MASK;
  }
  return sequence === expected ? undefined : outOfOrder(id, sequence, expected);
}

const leaderEpochOf = (batch: Batch | undefined): number | undefined => batch?.[4];

/** Adds a batch, and drops those that can no longer be retried. The last five always stay. */
function remember(batches: Batch[], batch: Batch): void {
  const leaderEpoch = leaderEpochOf(batch);
  const isNewEpoch = leaderEpochOf(batches.at(-1)) !== leaderEpoch;
  if (leaderEpochOf(batches.at(-BATCHES_PER_LEADER_EPOCH)) === leaderEpoch)
    batches.splice(-BATCHES_PER_LEADER_EPOCH, 1);
  batches.push(batch);
  if (batches.length <= BATCHES_PER_LEADER_EPOCH) return;

  const keptEpochs = isNewEpoch
    ? [...new Set(batches.map(leaderEpochOf))].slice(-REMEMBERED_LEADER_EPOCHS)
    : undefined;
  for (const oldest of batches.slice(0, -BATCHES_PER_LEADER_EPOCH)) {
    // Sequences wrap, and a new batch must never be taken for one from the round before.
    const isHalfRoundOld = ((batch[0] - oldest[0]) & SEQUENCE_MASK) > SEQUENCE_MASK / 2;
    if (!isHalfRoundOld && keptEpochs?.includes(leaderEpochOf(oldest)) !== false) return;
    batches.shift();
  }
}

function copyOf(producer: Producer): Producer {
  return { ...producer, batches: [...producer.batches] };
}

function outOfOrder(id: number, sequence: number, expected: number): LeaderAppendResult {
  const message = `Producer ${id} sent sequence ${sequence}, but ${expected} comes next`;
  return refusal('OUT_OF_ORDER_SEQUENCE_NUMBER', message);
}

function refusal(error: LeaderRefusal, message: string): LeaderAppendResult {
  return { kind: 'refused', error, message };
}
