import { setTimeout as sleep } from 'node:timers/promises';
import { Producer } from '@highwater/client';
import { expect, onTestFinished } from 'vitest';
import { eventually, type ProcessCluster } from '../support/index.ts';
import { awakeBrokers, numbers, PATIENT, readPartition } from './support.ts';

const RECORDS_PER_SEND = 5;
const SEND_INTERVAL_MS = 20;

/**
 * Counts upwards into each partition of an empty topic, at acks=all with idempotence. No send may fail, so at
 * the end each partition must hold exactly the numbers that were acknowledged, each at its own offset.
 */
export class Load {
  readonly #cluster: ProcessCluster;
  readonly #topic: string;
  readonly #width: number;
  readonly #producerClass: typeof Producer;
  readonly #producers: Producer[] = [];
  readonly #ackCounts: number[] = [];
  readonly #writers: Promise<void>[] = [];
  #failure: unknown;
  #isStopped = false;

  /** Values are padded to `width` characters. */
  constructor(
    cluster: ProcessCluster,
    topic: string,
    { partitions = 3, width = 0, producerClass = Producer } = {},
  ) {
    this.#cluster = cluster;
    this.#topic = topic;
    this.#width = width;
    this.#producerClass = producerClass;
    onTestFinished(async () => {
      this.#isStopped = true;
      await Promise.all(this.#producers.map((producer) => producer.close({ timeoutMs: 0 })));
    });
    this.spreadOver(partitions);
  }

  get ackCount(): number {
    return this.#ackCounts.reduce((sum, count) => sum + count, 0);
  }

  spreadOver(partitionCount: number): void {
    for (let partition = this.#writers.length; partition < partitionCount; partition++) {
      this.#ackCounts.push(0);
      this.#writers.push(this.#write(partition).catch((error: unknown) => void (this.#failure ??= error)));
    }
  }

  /** Waits until every partition has acknowledged records that were sent after this call. */
  async progress(): Promise<void> {
    const goals = this.#ackCounts.map((count) => count + 2 * RECORDS_PER_SEND);
    const isReached = () => this.#ackCounts.every((count, partition) => count >= (goals[partition] ?? 0));
    await eventually(() => this.#failure !== undefined || isReached(), PATIENT);
    if (this.#failure !== undefined) throw this.#failure;
  }

  /** Stops, and reads everything back with kcat. */
  async verify(): Promise<void> {
    await this.progress();
    this.#isStopped = true;
    await Promise.all(this.#writers);
    if (this.#failure !== undefined) throw this.#failure;
    const bootstrap = awakeBrokers(this.#cluster)
      .map(({ address }) => address)
      .join(',');
    const verifyPartition = async (count: number, partition: number) => {
      // A leader that has just taken over may not yet show all that is committed.
      const values = await eventually(async () => {
        const read = await readPartition(bootstrap, this.#topic, partition);
        expect(read.length, `records in partition ${partition}`).toBeGreaterThanOrEqual(count);
        return read;
      }, PATIENT);
      expect(values).toEqual(numbers(count, this.#width));
    };
    await Promise.all(this.#ackCounts.map(verifyPartition));
  }

  async #write(partition: number): Promise<void> {
    const producer = new this.#producerClass({ bootstrap: this.#cluster.bootstrap, autoCreateTopics: false });
    this.#producers.push(producer);
    for (let next = 0; !this.#isStopped; next += RECORDS_PER_SEND) {
      const offsets = Array.from({ length: RECORDS_PER_SEND }, (_, index) => next + index);
      const records = offsets.map((offset) => ({
        partition,
        value: String(offset).padStart(this.#width, '0'),
      }));
      const outcomes = await producer.sendAll(this.#topic, records);
      expect(outcomes.map((outcome) => ('offset' in outcome ? outcome.offset : outcome))).toEqual(offsets);
      this.#ackCounts[partition] = next + RECORDS_PER_SEND;
      await sleep(SEND_INTERVAL_MS);
    }
  }
}
