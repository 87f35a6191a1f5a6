import {
  baseTimestamp,
  BATCH_HEADER_BYTES,
  BatchBuilder,
  compressBatch,
  type Compression,
  type ProducerStamp,
  RecordCursor,
  restampProducer,
} from '@highwater/log-engine/records';
import type { PooledBuffer } from '../cluster/buffer-pool.ts';
import { type KafkaError, timedOut, withOutcome } from '../errors.ts';
import { NO_HEADERS } from './check-record.ts';
import type { SendCall } from './send-call.ts';
import type { ProducerRecord, SendOutcome } from './types.ts';

/** A record's timestamp delta and length can grow by this much when its batch gets another first record. */
const REBASE_GROWTH_BYTES = 10;

/** The records of one partition that travel together, and the calls that wait for them. */
export class ProducerBatch {
  readonly partition: number;
  readonly createdAtMs: number;
  readonly pooled: PooledBuffer;
  /** Set when it is first sent, and changed only while no attempt can have stored it. */
  stamp: ProducerStamp | undefined;
  /** True once an attempt has ended without proof that the batch was refused. Never false again. */
  mayBeStored = false;
  isInFlight = false;
  /** False once it is full or on its way. */
  isOpen = true;
  earliestDeadlineMs = Infinity;

  readonly #builder: BatchBuilder;
  /** For each record, its call and its index there. A record that was settled early has no call. */
  readonly #calls: (SendCall | undefined)[] = [];
  readonly #indexes: number[] = [];
  #isDone = false;
  #compressed: Buffer | 'pending' | undefined;

  /** Takes over one reference to `pooled`. The pieces of a batch count against its pooled buffer, in buffers of their own. */
  constructor(partition: number, createdAtMs: number, pooled: PooledBuffer, buffer = pooled.buffer) {
    this.partition = partition;
    this.createdAtMs = createdAtMs;
    this.pooled = pooled;
    this.#builder = new BatchBuilder(buffer);
  }

  get isDone(): boolean {
    return this.#isDone;
  }

  get recordCount(): number {
    return this.#calls.length;
  }

  get sizeBytes(): number {
    return typeof this.#compressed === 'object' ? this.#compressed.length : this.#builder.sizeBytes;
  }

  /** Copies in the call's next record. The first that does not fit closes the batch. */
  tryAppend(call: SendCall, record: ProducerRecord): boolean {
    const { key = null, value, headers = NO_HEADERS, timestamp = call.times.nowMs } = record;
    this.isOpen &&= this.#builder.tryAppend(timestamp, key, value, headers);
    if (this.isOpen) this.#track(call, call.nextIndex);
    return this.isOpen;
  }

  /** Closes the batch, and returns whether it can be sent. If not, `onCompressed` follows. */
  prepare(compression: Compression, onCompressed: (batch: ProducerBatch, error?: unknown) => void): boolean {
    this.isOpen = false;
    if (compression === 'none') return true;
    if (this.#compressed !== undefined) return this.#compressed !== 'pending';
    this.#compressed = 'pending';
    this.pooled.retain();
    compressBatch(this.#builder.finish(), compression)
      .finally(() => this.pooled.release())
      .then(
        (compressed) => {
          this.#compressed = compressed;
          onCompressed(this);
        },
        (error: unknown) => onCompressed(this, error),
      );
    return false;
  }

  /**
   * The bytes to send. An earlier attempt may still be on a socket, but then `mayBeStored` is set, the stamp
   * is the same, and so is every byte that this writes.
   */
  toWire(): Buffer {
    if (typeof this.#compressed !== 'object') return this.#builder.finish(this.stamp);
    if (this.stamp !== undefined) restampProducer(this.#compressed, this.stamp);
    return this.#compressed;
  }

  /** `baseOffset` is undefined at acks=0. */
  succeed(baseOffset: number | undefined): void {
    const { partition } = this;
    if (baseOffset === undefined) this.#settleAll({ status: 'sent', partition });
    else {
      for (let delta = 0; delta < this.#calls.length; delta++) {
        this.#settle(delta, { status: 'stored', partition, offset: baseOffset + delta });
      }
    }
    this.#finish();
  }

  fail(error: KafkaError): void {
    this.#settleAll(this.#failure(error));
    this.#finish();
  }

  /**
   * Fails the records whose calls have run out of time, and returns what takes this batch's place: nothing,
   * itself if its bytes may be with a broker, and otherwise a copy without them, so that they are never stored.
   */
  expire(nowMs: number, subject: string, cause: KafkaError | undefined): ProducerBatch[] {
    let failure: { timeoutMs: number; outcome: SendOutcome } | undefined;
    this.earliestDeadlineMs = Infinity;
    for (const [delta, call] of this.#calls.entries()) {
      if (call === undefined) continue;
      if (call.deadlineMs > nowMs) {
        this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, call.deadlineMs);
        continue;
      }
      const { timeoutMs } = call.times;
      if (failure?.timeoutMs !== timeoutMs) {
        failure = { timeoutMs, outcome: this.#failure(timedOut(`${subject}: sending`, timeoutMs, cause)) };
      }
      this.#settle(delta, failure.outcome);
    }
    const hasWaitingCalls = this.earliestDeadlineMs < Infinity;
    if (hasWaitingCalls && (this.mayBeStored || this.isInFlight)) return [this];
    const rest = hasWaitingCalls ? [this.#copy(0, this.recordCount, 'waiting')] : [];
    this.#finish();
    return rest;
  }

  /** Two halves that take its place. They keep its sequence numbers, so they cannot repeat a stored whole. */
  split(): ProducerBatch[] {
    const middle = Math.ceil(this.recordCount / 2);
    const halves = [this.#copy(0, middle, 'all'), this.#copy(middle, this.recordCount, 'all')];
    this.#finish();
    return halves;
  }

  #copy(from: number, to: number, keep: 'all' | 'waiting'): ProducerBatch {
    const plain = this.#builder.finish(this.stamp);
    const buffer = Buffer.allocUnsafe(plain.length + (to - from) * REBASE_GROWTH_BYTES);
    const copy = new ProducerBatch(this.partition, this.createdAtMs, this.pooled.retain(), buffer);
    copy.isOpen = false;
    copy.mayBeStored = this.mayBeStored;
    copy.stamp = this.stamp && { ...this.stamp, baseSequence: addSequence(this.stamp.baseSequence, from) };
    const cursor = new RecordCursor(plain.subarray(BATCH_HEADER_BYTES), this.recordCount);
    while (cursor.next() && cursor.index < to) {
      const call = this.#calls[cursor.index];
      if (cursor.index < from || (call === undefined && keep === 'waiting')) continue;
      const timestampMs = baseTimestamp(plain) + cursor.timestampDelta;
      if (!copy.#builder.tryAppend(timestampMs, cursor.key(), cursor.value(), cursor.headers())) {
        throw new Error('A part of a batch outgrew the whole');
      }
      copy.#track(call, this.#indexes[cursor.index] ?? 0);
    }
    return copy;
  }

  #track(call: SendCall | undefined, index: number): void {
    this.#calls.push(call);
    this.#indexes.push(index);
    if (call !== undefined && call.deadlineMs < this.earliestDeadlineMs)
      this.earliestDeadlineMs = call.deadlineMs;
  }

  #failure(error: KafkaError): SendOutcome {
    const status = this.mayBeStored || this.isInFlight ? 'unknown' : 'failed';
    return { status, partition: this.partition, error: withOutcome(error, status) };
  }

  #settleAll(outcome: SendOutcome): void {
    for (let delta = 0; delta < this.#calls.length; delta++) this.#settle(delta, outcome);
  }

  #settle(delta: number, outcome: SendOutcome): void {
    this.#calls[delta]?.settle(this.#indexes[delta] ?? 0, outcome);
    this.#calls[delta] = undefined;
  }

  #finish(): void {
    this.#isDone = true;
    this.isOpen = false;
    this.isInFlight = false;
    this.pooled.release();
  }
}

/** Sequence numbers wrap from 2^31 - 1 to 0. */
export function addSequence(sequence: number, count: number): number {
  return (sequence + count) % 2 ** 31;
}
