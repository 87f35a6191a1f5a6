import { setTimeout as sleep } from 'node:timers/promises';
import { Producer } from '@highwater/client';
import { expect, onTestFinished } from 'vitest';
import { eventually, kcat } from '../support/index.ts';
import { gateway, HOST_BOOTSTRAP, PATIENT } from './stack.ts';

const PARTITIONS = [0, 1, 2];
const RECORDS_PER_SEND = 10;
const SEND_INTERVAL_MS = 25;

type Send = (records: { partition: number; value: string }[]) => Promise<{ offset: number }[]>;

/** Every record of a topic as kcat reads it from the host: its partition, offset and value. */
export async function readAll(topic: string, login: string[] = []): Promise<string[]> {
  const { stdout } = await kcat([
    '-b',
    HOST_BOOTSTRAP,
    ...login,
    '-C',
    '-t',
    topic,
    '-e',
    '-q',
    '-f',
    '%p %o %s\n',
  ]);
  return stdout.toString().split('\n').filter(Boolean).sort();
}

/** Writes to each of a topic's three partitions at acks=all, both over HTTP and over the Kafka protocol. */
export class Load {
  readonly #topic: string;
  /** What each writer has had acknowledged, in the form of `readAll`. */
  readonly #acknowledged: string[][] = [];
  readonly #writers: Promise<void>[] = [];
  #isStopped = false;

  constructor(topic: string) {
    this.#topic = topic;
    const producer = new Producer({ bootstrap: HOST_BOOTSTRAP });
    onTestFinished(async () => {
      this.#isStopped = true;
      await producer.close({ timeoutMs: 0 });
    });
    const senders: Record<string, Send> = {
      http: async (records) => (await gateway(`/topics/${topic}/records`, records)).records,
      kafka: (records) => Promise.all(records.map((record) => producer.send(topic, record))),
    };
    for (const [name, send] of Object.entries(senders)) {
      for (const partition of PARTITIONS) this.#writers.push(this.#write(name, partition, send));
    }
  }

  /** Waits until each writer has had records acknowledged that it sent after this call. */
  async progress(): Promise<void> {
    const goals = this.#acknowledged.map(({ length }) => length + 5 * RECORDS_PER_SEND);
    await eventually(() => this.#acknowledged.every(({ length }, index) => length >= goals[index]), PATIENT);
  }

  /** Stops, checks that each acknowledged record is stored once and where it was said to be, and counts them. */
  async verify(): Promise<number> {
    await this.progress();
    this.#isStopped = true;
    await Promise.all(this.#writers);
    const acknowledged = this.#acknowledged.flat();
    await eventually(async () => {
      const stored = new Set(await readAll(this.#topic));
      expect(acknowledged.filter((record) => !stored.has(record))).toEqual([]);
      expect(new Set([...stored].map((record) => record.split(' ')[2])).size).toBe(stored.size);
    });
    return acknowledged.length;
  }

  async #write(name: string, partition: number, send: Send): Promise<void> {
    const acknowledged: string[] = [];
    this.#acknowledged.push(acknowledged);
    for (let count = 0; !this.#isStopped; await sleep(SEND_INTERVAL_MS)) {
      const values = Array.from({ length: RECORDS_PER_SEND }, () => `${name}-${partition}-${count++}`);
      // A send that fails has promised nothing, and is not repeated.
      const results = await send(values.map((value) => ({ partition, value }))).catch(() => []);
      acknowledged.push(...results.map(({ offset }, index) => `${partition} ${offset} ${values[index]}`));
    }
  }
}
