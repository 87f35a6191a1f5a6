import { join } from 'node:path';
import { JavaClient } from './java-client.ts';
import type { Workload } from './workloads.ts';

/** A topic and a stretch of the numbered records that belong in it. */
export interface Load extends Omit<Workload, 'name' | 'brokers' | 'minSizeMiB' | 'readsFromDisk'> {
  bootstrap: string;
  topic: string;
  /** How many records the topic holds before these. */
  first: number;
  records: number;
  /** For `latency` only. */
  recordsPerSecond?: number;
}

interface Stretch {
  bootstrap: string;
  topic: string;
  sizeMiB: number;
  first?: number;
}

/** The count is rounded up, so that every producer gives every partition the same number. */
export function loadOf(workload: Workload, { bootstrap, topic, sizeMiB, first = 0 }: Stretch): Load {
  const { partitions, replicas, recordBytes, producers, producer, consumer } = workload;
  const roundSize = producers * partitions;
  const records = roundSize * Math.ceil((sizeMiB * 2 ** 20) / recordBytes / roundSize);
  // The two servers' defaults differ here, and their guarantees must not.
  const topicSettings = { 'min.insync.replicas': String(Math.min(replicas, 2)), ...workload.topicSettings };
  return {
    bootstrap,
    topic,
    first,
    records,
    partitions,
    replicas,
    recordBytes,
    producers,
    topicSettings,
    producer,
    consumer,
  };
}

/** The serial collector has no background threads to compete with the server. */
const jvmOptions = ['-Xms1G', '-Xmx1G', '-XX:+UseSerialGC', '-XX:+AlwaysPreTouch'];

/** Runs LoadClient.java, one command at a time. */
export class LoadClient {
  readonly #jvm: JavaClient;

  static async start(): Promise<LoadClient> {
    return new LoadClient(await JavaClient.start(join(import.meta.dirname, 'LoadClient.java'), jvmOptions));
  }

  private constructor(jvm: JavaClient) {
    this.#jvm = jvm;
  }

  get pid(): number {
    return this.#jvm.pid;
  }

  /** Waits for the server, creates the topic and writes a record. Returns `Date.now()` at its acknowledgement. */
  firstRecord(load: Load): Promise<number> {
    return this.#jvm.ask('first-record', { load });
  }

  async createTopic(load: Load): Promise<void> {
    await this.#jvm.ask('create', { load });
  }

  async deleteTopic(load: Load): Promise<void> {
    await this.#jvm.ask('delete', { load });
  }

  /** Returns the seconds it took. */
  produce(load: Load): Promise<number> {
    return this.#jvm.ask('produce', { load });
  }

  /** Returns the seconds it took. Rejects unless the topic holds exactly what `produce` wrote. */
  consume(load: Load): Promise<number> {
    return this.#jvm.ask('consume', { load });
  }

  /** Writes at the load's rate while it reads, and checks as `consume` does. */
  latency(load: Load): Promise<[p50Ms: number, p99Ms: number]> {
    return this.#jvm.ask('latency', { load });
  }

  async stop(): Promise<void> {
    await this.#jvm.stop();
  }
}
