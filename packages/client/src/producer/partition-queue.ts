import { ErrorCode } from '@highwater/protocol';
import { backoffMs, type Random } from '@highwater/runtime/core';
import { RETRY_BACKOFF } from '../cluster/settings.ts';
import { asKafkaError, brokerError, type KafkaError, namePartition } from '../errors.ts';
import { isRefusedBeforeAppend, OUT_OF_SEQUENCE, type ProduceRefusal, SPLITTABLE } from './produce-errors.ts';
import type { ProducerBatch } from './producer-batch.ts';
import { type ProducerIdentity, Sequencer } from './sequencer.ts';
import { DEDUPLICATED_BATCHES, type ProducerSettings } from './settings.ts';

/** One attempt to send a batch to a broker. */
export interface Attempt {
  readonly queue: PartitionQueue;
  readonly batch: ProducerBatch;
  readonly bytes: Buffer;
  /** Whether every earlier batch was settled when it left. Only then is a sequence error its own. */
  readonly wasFirst: boolean;
  readonly route: number;
}

export interface QueueContext {
  readonly settings: ProducerSettings;
  readonly random: Random;
  /** Says that `next` may have something new. */
  readonly wake: () => void;
  readonly onRetry: (error: KafkaError) => void;
  readonly failsFastOnFullDisk: boolean;
}

/**
 * One partition's batches, and every decision about their order. It does no I/O. The rules:
 *
 * - Only the five batches from the oldest unsettled one may be sent, so the broker recognises any repeat.
 * - At first, and after any trouble, one batch goes alone. The rest follow once it is acknowledged.
 * - A batch that may be stored keeps its stamp for good. It is acknowledged under that or reported as unknown.
 * - Sequence numbers restart only when no unsettled batch may be stored.
 */
export class PartitionQueue {
  readonly topic: string;
  readonly partition: number;
  retryAtMs = -Infinity;
  /** Since when metadata has not shown this partition. */
  missingSinceMs: number | undefined;

  readonly #context: QueueContext;
  readonly #sequencer = new Sequencer();
  /** In order. The first is never done; later ones may be. */
  #batches: ProducerBatch[] = [];
  #topicId: string | undefined;
  #leaderKey: string | undefined;
  /** Counts changes of leader. An answer from an earlier route is ignored. */
  #route = 0;
  #mayPipeline = false;
  #largestAcceptedBytes = 0;
  #failures = 0;
  #lastError: KafkaError | undefined;

  constructor(topic: string, partition: number, context: QueueContext) {
    this.topic = topic;
    this.partition = partition;
    this.#context = context;
  }

  get isEmpty(): boolean {
    return this.#batches.length === 0;
  }

  /** It has met an error since the last acknowledgement. */
  get isFailing(): boolean {
    return this.#lastError !== undefined;
  }

  get leaderKey(): string | undefined {
    return this.#leaderKey;
  }

  get lastBatch(): ProducerBatch | undefined {
    return this.#batches[this.#batches.length - 1];
  }

  push(batch: ProducerBatch): void {
    this.#batches.push(batch);
  }

  /** If the leader or the topic is another, what is in flight is sent again without waiting for its answer. */
  routeTo(topicId: string, leaderKey: string): void {
    if (topicId === this.#topicId && leaderKey === this.#leaderKey) return;
    if (topicId !== this.#topicId) this.#sequencer.markGap();
    this.#topicId = topicId;
    this.#leaderKey = leaderKey;
    this.#route++;
    this.#mayPipeline = false;
    this.#failures = 0;
    this.retryAtMs = -Infinity;
    for (const batch of this.#batches) {
      batch.mayBeStored ||= batch.isInFlight;
      batch.isInFlight = false;
    }
  }

  /**
   * The batch to send now, if any, to be passed to `begin`. An open batch goes only if it was made at or
   * before `lingeredAtMs`. `identity` is undefined without idempotence.
   */
  next(lingeredAtMs: number, identity: ProducerIdentity | undefined): ProducerBatch | undefined {
    const mustRestart = identity !== undefined && this.#sequencer.needsRestart(identity);
    if (mustRestart && this.#sequencer.isBroken(identity)) {
      const reason = 'its topic was replaced, or an earlier batch of the transaction was lost';
      this.failAll(brokerError(ErrorCode.TRANSACTION_ABORTABLE, this.#name, reason));
    }
    let candidate: ProducerBatch | undefined;
    let isReady = false;
    let isBlocked = false;
    for (let index = 0; index < DEDUPLICATED_BATCHES; index++) {
      const batch = this.#batches[index];
      if (batch === undefined || (batch.isOpen && batch.createdAtMs > lingeredAtMs)) break;
      if (batch.isDone) continue;
      if (batch.isInFlight) {
        // Without sequence numbers, nothing would stop later batches from passing one that is too large.
        const isRisky = identity === undefined && batch.sizeBytes > this.#largestAcceptedBytes;
        isBlocked ||= mustRestart || isRisky || !this.#mayPipeline;
      } else if (candidate === undefined && !isBlocked) {
        candidate = batch;
        isReady = this.#prepare(batch);
      } else if (!batch.isOpen) this.#prepare(batch);
    }
    if (isBlocked || !isReady) return undefined;
    if (mustRestart && !this.#batches.some((batch) => !batch.isDone && batch.mayBeStored)) {
      if (this.#batches.some((batch) => batch.isInFlight) || !this.#sequencer.tryRestart(identity))
        return undefined;
      for (const batch of this.#batches) batch.stamp = undefined;
      this.#mayPipeline = false;
    }
    return candidate;
  }

  /** The caller releases the batch's pooled buffer once the socket has let go of the bytes. */
  begin(batch: ProducerBatch): Attempt {
    if (this.#context.settings.idempotent) batch.stamp ??= this.#sequencer.stamp(batch.recordCount);
    batch.isInFlight = true;
    batch.pooled.retain();
    return {
      queue: this,
      batch,
      bytes: batch.toWire(),
      wasFirst: batch === this.#batches[0],
      route: this.#route,
    };
  }

  /** `baseOffset` is undefined at acks=0. */
  acknowledged(attempt: Attempt, baseOffset: number | undefined): void {
    if (!this.#endAttempt(attempt)) return;
    const { batch } = attempt;
    this.#largestAcceptedBytes = Math.max(this.#largestAcceptedBytes, batch.sizeBytes);
    if (batch === this.#batches[0]) {
      this.#mayPipeline = true;
      this.#failures = 0;
      this.#lastError = undefined;
    } else if (batch.stamp !== undefined) this.#failOvertaken(batch);
    batch.succeed(baseOffset);
    this.#dropDone();
  }

  refused(attempt: Attempt, refusal: ProduceRefusal, nowMs: number): void {
    if (!this.#endAttempt(attempt)) return;
    const { batch } = attempt;
    const { errorCode, errorMessage, isShortOfRoom = false } = refusal;
    const error = brokerError(errorCode, this.#name, errorMessage);
    const mayRetry = error.retriable && !(isShortOfRoom && this.#context.failsFastOnFullDisk);
    batch.mayBeStored ||= !isRefusedBeforeAppend(refusal);
    this.#mayPipeline = false;
    if (OUT_OF_SEQUENCE.has(errorCode) && batch.stamp !== undefined) {
      if (attempt.wasFirst) this.#sequenceBroke(error, nowMs);
    } else if (SPLITTABLE.has(errorCode) && batch.recordCount > 1) {
      this.#batches.splice(this.#batches.indexOf(batch), 1, ...batch.split());
    } else if (mayRetry) this.backOff(error, nowMs);
    else this.#fail(batch, error);
    this.#dropDone();
  }

  /** The request got no answer. One that the connection would not even send is not retriable. */
  lost(attempt: Attempt, error: KafkaError, nowMs: number): void {
    if (!this.#endAttempt(attempt)) return;
    attempt.batch.mayBeStored ||= error.code !== 'UNSUPPORTED_VERSION';
    this.#mayPipeline = false;
    if (error.retriable) this.backOff(error, nowMs);
    else this.#fail(attempt.batch, error);
    this.#dropDone();
  }

  backOff(error: KafkaError, nowMs: number): void {
    this.#lastError = error;
    this.#context.onRetry(error);
    // Five batches that fail together are one failure.
    if (nowMs >= this.retryAtMs)
      this.retryAtMs = nowMs + backoffMs(RETRY_BACKOFF, ++this.#failures, this.#context.random);
  }

  /** Fails the records that have run out of time, and returns the next deadline. */
  expire(nowMs: number): number {
    let nextDeadlineMs = Infinity;
    this.#batches = this.#batches.flatMap((batch) => {
      if (batch.isDone) return batch;
      const rest =
        batch.earliestDeadlineMs > nowMs ? [batch] : batch.expire(nowMs, this.#name, this.#lastError);
      if (rest[0] !== batch && batch.stamp !== undefined) this.#sequencer.markGap();
      nextDeadlineMs = Math.min(nextDeadlineMs, rest[0]?.earliestDeadlineMs ?? Infinity);
      // One that was sent still counts among the five batches that may be in flight, since the broker may count it.
      return rest.length === 0 && batch.stamp !== undefined ? batch : rest;
    });
    this.#dropDone();
    return nextDeadlineMs;
  }

  failAll(error: KafkaError): void {
    for (const batch of this.#batches) this.#fail(batch, error);
    this.#dropDone();
  }

  get #name(): string {
    return namePartition(this.topic, this.partition);
  }

  #prepare(batch: ProducerBatch): boolean {
    return batch.prepare(this.#context.settings.compression, this.#onCompressed);
  }

  readonly #onCompressed = (batch: ProducerBatch, error?: unknown): void => {
    if (error !== undefined) this.#fail(batch, asKafkaError(error));
    this.#dropDone();
    this.#context.wake();
  };

  /** False if the attempt no longer matters. */
  #endAttempt({ batch, route }: Attempt): boolean {
    if (batch.isDone || route !== this.#route) return false;
    batch.isInFlight = false;
    return true;
  }

  /**
   * The leader will take nothing more under these stamps. Sending a batch that may be stored under a new one
   * could store it twice, so those end here. In a transaction all do, since it has no other stamps.
   */
  #sequenceBroke(error: KafkaError, nowMs: number): void {
    const isTransactional = this.#context.settings.transactionalId !== undefined;
    for (const batch of this.#batches) if (batch.mayBeStored || isTransactional) this.#fail(batch, error);
    this.#sequencer.markGap();
    // A gap that one new epoch closes needs no pause. One that comes back does.
    if (this.#failures > 0) this.backOff(error, nowMs);
    else this.#failures++;
  }

  /** A broker that has forgotten this producer takes any sequence. What it skipped cannot be stored in order. */
  #failOvertaken(stored: ProducerBatch): void {
    for (const batch of this.#batches.slice(0, this.#batches.indexOf(stored))) {
      if (batch.mayBeStored || batch.isInFlight) continue;
      const reason = 'a later batch was stored first';
      this.#fail(batch, brokerError(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, this.#name, reason));
    }
  }

  #fail(batch: ProducerBatch, error: KafkaError): void {
    if (batch.isDone) return;
    if (batch.stamp !== undefined) this.#sequencer.markGap();
    batch.fail(error);
  }

  #dropDone(): void {
    while (this.#batches[0]?.isDone === true) this.#batches.shift();
  }
}
