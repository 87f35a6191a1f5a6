import { setTimeout as sleep } from 'node:timers/promises';
import { Consumer, Producer } from '@highwater/client';

export const BYSTANDER_TOPIC = 'bystander';
export const RECORDS_PER_SECOND = 300;
const VALUE_BYTES = 1024;
const DRAIN_TIMEOUT_MS = 60_000;

/** From when a record was due to be sent until the consumer had it. */
export interface Latency {
  readonly recordCount: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly maxMs: number;
}

function valueOf(sequence: number): string {
  return ''.padEnd(VALUE_BYTES, `${sequence} `);
}

function summarize(latenciesMs: readonly number[]): Latency {
  const sorted = latenciesMs.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? NaN;
  return { recordCount: sorted.length, p50Ms: at(0.5), p99Ms: at(0.99), maxMs: at(1) };
}

/** A producer at a fixed rate and `acks=all`, and a consumer of its records, which go to each partition in turn. */
export class Bystander {
  readonly #producer: Producer;
  readonly #consumer: Consumer;
  readonly #partitionCount: number;
  #sentCount = 0;

  static async open(bootstrap: string, partitionCount: number): Promise<Bystander> {
    const bystander = new Bystander(bootstrap, partitionCount);
    await bystander.#consumer.assign([{ topic: BYSTANDER_TOPIC, from: 0 }]);
    return bystander;
  }

  private constructor(bootstrap: string, partitionCount: number) {
    this.#producer = new Producer({ bootstrap });
    this.#consumer = new Consumer({ bootstrap });
    this.#partitionCount = partitionCount;
  }

  /** Sends until `phase` settles, and waits for all that it sent. Throws if any is lost, wrong or out of place. */
  async during(phase: Promise<unknown>): Promise<Latency> {
    const firstSequence = this.#sentCount;
    const startMs = performance.now();
    const dueMs = (sequence: number): number =>
      startMs + (1000 * (sequence - firstSequence)) / RECORDS_PER_SECOND;
    let endMs = Infinity;
    let isSending = true;
    const latenciesMs: number[] = [];

    const send = async (): Promise<void> => {
      const failures: unknown[] = [];
      for (; dueMs(this.#sentCount) < endMs; this.#sentCount++) {
        const sequence = this.#sentCount;
        // A timer may fire a little early.
        while (dueMs(sequence) > performance.now()) await sleep(dueMs(sequence) - performance.now());
        const record = { partition: sequence % this.#partitionCount, value: valueOf(sequence) };
        this.#producer.send(BYSTANDER_TOPIC, record).catch((error: unknown) => failures.push(error));
      }
      isSending = false;
      await this.#producer.flush();
      if (failures.length > 0) throw new Error(`A bystander's send failed: ${String(failures[0])}`);
    };

    const receive = async (): Promise<void> => {
      while (isSending || latenciesMs.length < this.#sentCount - firstSequence) {
        if (performance.now() > endMs + DRAIN_TIMEOUT_MS) throw new Error("A bystander's record never came");
        const records = await this.#consumer.poll({ waitMs: 100 });
        const nowMs = performance.now();
        for (const { partition, offset, value } of records) {
          const sequence = offset * this.#partitionCount + partition;
          if (String(value) !== valueOf(sequence))
            throw new Error(`The bystander's record at offset ${offset} of partition ${partition} is wrong`);
          latenciesMs.push(nowMs - dueMs(sequence));
        }
      }
    };

    await Promise.all([phase.finally(() => (endMs = performance.now())), send(), receive()]);
    return summarize(latenciesMs);
  }

  async close(): Promise<void> {
    await Promise.all([this.#producer.close(), this.#consumer.close()]);
  }
}
