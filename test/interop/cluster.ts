import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { startKafka, startProcessCluster } from '../support/index.ts';

/** main.ts sets the variable for `--server kafka`. */
export const isKafka = process.env.INTEROP_SERVER === 'kafka';

/**
 * Otherwise a broker that one scenario killed takes its leaderships back during another. That moves the coordinator,
 * and KafkaJS does not repeat a LeaveGroup that is refused for it.
 */
const LEADERS_STAY = { 'auto.leader.rebalance.enable': false };
const EAGER_CLEANER = { 'log.cleaner.backoff.ms': 500 };

export interface Broker {
  readonly id: number;
  readonly address: string;
  readonly dataDir: string;
  kill(): Promise<void>;
  pause(): void;
  resume(): void;
}

/** Three brokers, each a process of its own: Highwater's or Apache Kafka's. */
export interface Cluster {
  readonly bootstrap: string;
  readonly brokers: readonly Broker[];
  /** Resumes or restarts whatever a test paused or killed. */
  heal(): Promise<void>;
  /** The end of each server's log. */
  output(): string;
  destroy(): Promise<void>;
}

async function startHighwaterCluster(): Promise<Cluster> {
  const cluster = await startProcessCluster({
    redis: false,
    settings: EAGER_CLEANER,
    controllerSettings: LEADERS_STAY,
  });
  return {
    bootstrap: cluster.bootstrap,
    brokers: cluster.brokers,
    async heal() {
      for (const broker of cluster.brokers) broker.resume();
      await cluster.start();
    },
    output: () => cluster.output(2000),
    destroy: () => cluster.kill(),
  };
}

async function startKafkaCluster(): Promise<Cluster> {
  const settings = {
    ...LEADERS_STAY,
    ...EAGER_CLEANER,
    // As on Highwater, so that the topics that Kafka Streams creates outlive a broker.
    'default.replication.factor': 3,
    // Fifty partitions for each of these would make every restart slow.
    'offsets.topic.num.partitions': 6,
    'transaction.state.log.num.partitions': 3,
    'share.coordinator.state.topic.num.partitions': 3,
  };
  const cluster = await startKafka({ brokers: 3, settings });
  return {
    bootstrap: cluster.bootstrap,
    brokers: cluster.brokers,
    async heal() {
      for (const broker of cluster.brokers) broker.resume();
      await Promise.all(cluster.brokers.filter(({ pid }) => pid === undefined).map((down) => down.restart()));
    },
    output: () => cluster.brokers.map((broker) => broker.output().slice(-2000)).join('\n---\n'),
    destroy: () => cluster.stop(),
  };
}

/** Starts a cluster for the enclosing suite. Call the result in a test. */
export function useCluster(): () => Cluster {
  let cluster: Cluster | undefined;
  beforeAll(async () => {
    cluster = await (isKafka ? startKafkaCluster() : startHighwaterCluster());
  });
  afterAll(() => cluster?.destroy());
  return () => {
    if (!cluster) throw new Error('The cluster has not started');
    return cluster;
  };
}

/** The size of a replica's segments, which shows records that no client may read yet. */
export function bytesOnDisk({ dataDir }: Broker, topic: string, partition: number): number {
  const root = isKafka ? dataDir : join(dataDir, 'partitions');
  return readdirSync(root)
    .filter((folder) => folder.startsWith(`${topic}-${partition}`))
    .flatMap((folder) => readdirSync(join(root, folder)).map((file) => join(root, folder, file)))
    .filter((file) => file.endsWith('.log'))
    .reduce((sum, file) => sum + statSync(file).size, 0);
}
