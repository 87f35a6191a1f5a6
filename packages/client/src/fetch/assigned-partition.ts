import { isControl } from '@highwater/log-engine/records';
import { KafkaError, namePartition, noCommittedOffset } from '../errors.ts';
import type { ConsumerRecord, Position, TopicPartition } from '../types.ts';
import { decodeBatch, positionAfter, positionAfterBatch } from './decode-batch.ts';
import type { FetchTarget, ReadProblem } from './fetcher.ts';

interface BufferedBatch {
  readonly bytes: Buffer;
  /** The position from which it was fetched. Records below that are not delivered. */
  readonly fromOffset: number;
  /** Undefined until it is decoded. */
  records: readonly ConsumerRecord[] | KafkaError | undefined;
}

/** Stands in for the position of a partition that must not be read until the application seeks. */
export const NO_POSITION: Position = Object.freeze({ offset: 0 });

/** One partition of a consumer: its position, and what has been fetched beyond that. */
export class AssignedPartition implements TopicPartition {
  readonly topic: string;
  readonly partition: number;
  readonly topicId: string;
  isPaused = false;
  /** Identifies the offset lookup that will set the position. Nothing is fetched meanwhile. */
  lookup: symbol | undefined;
  /** What the fetch loop is working on. */
  target: FetchTarget | undefined;
  /** Reported once everything that is buffered has been delivered. */
  problem: KafkaError | undefined;
  /** No fetch starts before this time. */
  notBeforeMs = -Infinity;

  #position: Position;
  #fetchPosition: Position;
  #isCaughtUp = false;
  #batches: BufferedBatch[] = [];
  #bufferedBytes = 0;
  /** The next record to deliver, within the first batch. */
  #index = 0;

  constructor({ topic, partition }: TopicPartition, topicId: string, position: Position) {
    this.topic = topic;
    this.partition = partition;
    this.topicId = topicId;
    this.#position = this.#fetchPosition = position;
    this.moveTo(position);
  }

  /** After the last record that was delivered. */
  get position(): Position {
    const last = this.#record(this.#index - 1);
    return last === undefined ? this.#position : positionAfter(last);
  }

  get bufferedBytes(): number {
    return this.#bufferedBytes;
  }

  get hasBatches(): boolean {
    return this.#batches.length > 0;
  }

  /** Undefined if there is none, or `decode` must come first. */
  get nextRecord(): ConsumerRecord | undefined {
    return this.#record(this.#index);
  }

  nextTarget(): FetchTarget {
    const { topic, partition, topicId } = this;
    return { topic, partition, topicId, ...this.#fetchPosition, isCaughtUp: this.#isCaughtUp };
  }

  /** Drops what is buffered. */
  moveTo(position: Position): void {
    this.#position = this.#fetchPosition = position;
    this.#isCaughtUp = false;
    this.#batches = [];
    this.#bufferedBytes = 0;
    this.#index = 0;
    this.problem = position === NO_POSITION ? noCommittedOffset(this) : undefined;
  }

  /** Fetches from `offset` next. What is buffered is still delivered first. */
  skipTo(offset: number): void {
    const position = { offset, leaderEpoch: undefined };
    if (this.hasBatches && offset >= this.#fetchPosition.offset) this.#fetchPosition = position;
    else this.moveTo(position);
  }

  receive(batches: readonly Buffer[], readableOffset: number): void {
    for (const bytes of batches) {
      // A control batch needs no decoding, so the position passes it together with the record before it.
      const records = isControl(bytes) ? [] : undefined;
      this.#batches.push({ bytes, fromOffset: this.#fetchPosition.offset, records });
      this.#bufferedBytes += bytes.length;
    }
    const last = batches.at(-1);
    if (last !== undefined) this.#fetchPosition = positionAfterBatch(last);
    this.#isCaughtUp = last === undefined || this.#fetchPosition.offset >= readableOffset;
    this.#settleHead();
  }

  /** Decodes batches until `wanted` records are at hand or none is left, and returns how many are. */
  async decode(wanted: number): Promise<number> {
    const { topic, partition } = this;
    let count = -this.#index;
    for (const batch of this.#batches.slice(0, wanted)) {
      batch.records ??= await decodeBatch(batch.bytes, { topic, partition, offset: batch.fromOffset });
      if (batch.records instanceof KafkaError) break;
      count += batch.records.length;
      if (count >= wanted) break;
    }
    this.#settleHead();
    return count;
  }

  /** Counts `nextRecord` as delivered, and returns whether it was the last of its batch. */
  advance(): boolean {
    if (this.#record(++this.#index) !== undefined) return false;
    this.#settleHead();
    return true;
  }

  errorFor(problem: ReadProblem): KafkaError {
    const { topic, partition } = this;
    const { offset } = this.#fetchPosition;
    const error = (code: string, reason: string, at = offset): KafkaError =>
      new KafkaError(code, `${namePartition(topic, partition)} ${reason}`, {
        location: { topic, partition, offset: at },
      });
    switch (problem.status) {
      case 'out-of-range': {
        const range = `${problem.logStartOffset} to ${problem.highWatermark}`;
        return error('OFFSET_OUT_OF_RANGE', `has no offset ${offset}: seek to one from ${range}`);
      }
      case 'diverged': {
        const reason = `was truncated to offset ${problem.endOffset} after it was read up to ${offset}: seek to go on`;
        return error('LOG_TRUNCATED', reason, problem.endOffset);
      }
      case 'recreated':
        return error('TOPIC_RECREATED', 'was deleted and created anew: assign it again');
      case 'error': {
        const { code, message, cause } = problem.error;
        return new KafkaError(code, message, { cause, location: { topic, partition, offset } });
      }
    }
  }

  #record(index: number): ConsumerRecord | undefined {
    const records = this.#batches[0]?.records;
    return records === undefined || records instanceof KafkaError || index < 0 ? undefined : records[index];
  }

  /** Steps past batches with nothing left to deliver, and stops for good at one that cannot be read. */
  #settleHead(): void {
    for (let head = this.#batches[0]; head?.records !== undefined; head = this.#batches[0]) {
      if (head.records instanceof KafkaError) {
        this.moveTo(this.#position);
        this.problem = head.records;
        return;
      }
      if (this.#index < head.records.length) return;
      this.#batches.shift();
      this.#bufferedBytes -= head.bytes.length;
      this.#position = positionAfterBatch(head.bytes);
      this.#index = 0;
    }
  }
}
