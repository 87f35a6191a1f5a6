import { type KafkaError, withOutcome } from '../errors.ts';
import type { OpenCalls } from './open-calls.ts';
import type { SendOutcome, SendResult } from './types.ts';

export interface SendTimes {
  /** The timestamp of records that bring none. */
  readonly nowMs: number;
  /** Monotonic. */
  readonly startedAtMs: number;
  readonly timeoutMs: number;
}

/**
 * One `send` or `sendAll`: its records on their way into batches, and their outcomes on the way back.
 * The records are unchecked. One that could not be serialized has its error in its place.
 */
export abstract class SendCall {
  readonly topic: string;
  readonly times: SendTimes;
  /** The first record that is neither in a batch nor refused. */
  nextIndex = 0;
  /** The partition of that record, kept while it waits for a buffer so that it is chosen only once. */
  nextPartition: number | undefined;
  readonly #openCalls: OpenCalls;
  readonly #number: number;

  constructor(topic: string, times: SendTimes, openCalls: OpenCalls) {
    this.#openCalls = openCalls;
    this.#number = openCalls.begin();
    this.topic = topic;
    this.times = times;
  }

  get deadlineMs(): number {
    return this.times.startedAtMs + this.times.timeoutMs;
  }

  abstract get isBatched(): boolean;

  abstract get nextRecord(): unknown;

  /** Lets go of the records after the last. Batches hold copies, so the caller's memory need not wait. */
  abstract advance(): void;

  abstract settle(index: number, outcome: SendOutcome): void;

  refuseNext(error: KafkaError): void {
    const partition = this.nextPartition;
    this.settle(this.nextIndex, { status: 'failed', partition, error: withOutcome(error, 'failed') });
    this.advance();
  }

  /** Fails every record that is not in a batch yet. */
  refuseRest(error: KafkaError): void {
    const outcome = { status: 'failed', partition: undefined, error: withOutcome(error, 'failed') } as const;
    while (!this.isBatched) {
      this.settle(this.nextIndex, outcome);
      this.advance();
    }
  }

  protected end(): void {
    this.#openCalls.end(this.#number);
  }
}

/** A `send`. Thousands are open at once and each collection copies them all, so it has no array or closure of its own. */
export class SingleCall extends SendCall {
  #record: unknown;
  readonly #resolve: (result: SendResult) => void;
  readonly #reject: (error: KafkaError) => void;

  constructor(
    topic: string,
    record: unknown,
    times: SendTimes,
    openCalls: OpenCalls,
    resolve: (result: SendResult) => void,
    reject: (error: KafkaError) => void,
  ) {
    super(topic, times, openCalls);
    this.#record = record;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  get isBatched(): boolean {
    return this.nextIndex === 1;
  }

  get nextRecord(): unknown {
    return this.#record;
  }

  advance(): void {
    this.nextIndex = 1;
    this.#record = undefined;
  }

  settle(_index: number, outcome: SendOutcome): void {
    if (outcome.status === 'stored') this.#resolve({ partition: outcome.partition, offset: outcome.offset });
    else if (outcome.status === 'sent') this.#resolve({ partition: outcome.partition, offset: null });
    else this.#reject(outcome.error);
    this.end();
  }
}

/** A `sendAll` of at least one record. */
export class ListCall extends SendCall {
  #records: readonly unknown[];
  readonly #outcomes: SendOutcome[];
  readonly #resolve: (outcomes: SendOutcome[]) => void;
  #unsettled: number;

  constructor(
    topic: string,
    records: readonly unknown[],
    times: SendTimes,
    openCalls: OpenCalls,
    resolve: (outcomes: SendOutcome[]) => void,
  ) {
    super(topic, times, openCalls);
    this.#records = records;
    this.#outcomes = new Array<SendOutcome>(records.length);
    this.#unsettled = records.length;
    this.#resolve = resolve;
  }

  get isBatched(): boolean {
    return this.nextIndex === this.#outcomes.length;
  }

  get nextRecord(): unknown {
    return this.#records[this.nextIndex];
  }

  advance(): void {
    this.nextPartition = undefined;
    if (++this.nextIndex === this.#outcomes.length) this.#records = [];
  }

  settle(index: number, outcome: SendOutcome): void {
    this.#outcomes[index] = outcome;
    if (--this.#unsettled > 0) return;
    this.#resolve(this.#outcomes);
    this.end();
  }
}
