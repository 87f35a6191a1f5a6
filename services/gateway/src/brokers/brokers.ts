import {
  Admin,
  BatchWriter,
  Cluster,
  type Environment,
  Producer,
  Reader,
  usingEnvironment,
  WorkerOffsets,
} from '@highwater/client';
import type { Bounds } from '../bounds.ts';
import { BROKER_TIMEOUT_MS, MAX_RECORD_BYTES, MIB } from '../limits.ts';
import { TopicRulesCache } from './topic-rules-cache.ts';

export type Acks = 0 | 1 | 'all';

/** Larger than the client's default, because the gateway's batches carry the records of many callers. */
const BATCH_BYTES = 128 * 1024;
const POOL_BYTES = 64 * MIB;

/** The gateway's clients, over one metadata cache. Nothing connects until a request needs it. */
export class Brokers {
  readonly cluster: Cluster;
  readonly admin: Admin;
  readonly reader: Reader;
  readonly writer: BatchWriter;
  readonly rules: TopicRulesCache;
  readonly workers: WorkerOffsets;
  readonly #producers = new Map<Acks, Producer>();

  constructor(bootstrap: string, { maxFetchesPerBroker }: Bounds, network?: Environment['network']) {
    this.cluster = new Cluster({
      ...usingEnvironment({ network }),
      bootstrap,
      clientId: 'highwater-gateway',
      connectTimeoutMs: BROKER_TIMEOUT_MS / 2,
      requestTimeoutMs: BROKER_TIMEOUT_MS,
    });
    this.admin = new Admin(this.cluster.share());
    this.reader = new Reader(this.cluster, { maxConnectionsPerBroker: maxFetchesPerBroker });
    this.workers = new WorkerOffsets(this.cluster);
    this.writer = new BatchWriter(this.cluster);
    this.rules = new TopicRulesCache(this.cluster, this.admin);
  }

  producer(acks: Acks): Producer {
    let producer = this.#producers.get(acks);
    if (producer === undefined) {
      producer = new Producer({
        ...this.cluster.share(),
        acks,
        batchBytes: BATCH_BYTES,
        bufferBytes: POOL_BYTES,
        maxRequestBytes: MAX_RECORD_BYTES,
      });
      this.#producers.set(acks, producer);
    }
    return producer;
  }

  /** Call once no request awaits an answer: records that are still unsent are given up. */
  async close(): Promise<void> {
    this.reader.close();
    this.workers.close();
    this.writer.close();
    await Promise.all([...this.#producers.values()].map((producer) => producer.close({ timeoutMs: 0 })));
    await this.admin.close();
    this.cluster.close();
  }
}
