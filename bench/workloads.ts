/** Kafka's own setting names, given alike to both servers. */
type Settings = Record<string, string>;

/**
 * Kafka's default, spelled out. Without it Highwater syncs replicas that share a machine, as a benchmark's do,
 * and so would promise more than Kafka. A topic's own `flush.messages` overrules it on both.
 */
export const neverSync: Settings = { 'log.flush.interval.messages': '9223372036854775807' };

export interface Workload {
  name: string;
  brokers: number;
  replicas: number;
  partitions: number;
  producers: number;
  /** Whether the log is dropped from the page cache before each read. */
  readsFromDisk: boolean;
  /** From 8 bytes to 1 MiB. */
  recordBytes: number;
  /** A run is sized to last a few seconds, but writes no less than this. */
  minSizeMiB: number;
  topicSettings: Settings;
  producer: Settings;
  consumer: Settings;
}

export const baseline: Workload = {
  name: 'baseline',
  brokers: 3,
  replicas: 3,
  partitions: 12,
  producers: 1,
  readsFromDisk: false,
  recordBytes: 1024,
  minSizeMiB: 32,
  topicSettings: {},
  producer: { acks: 'all', 'enable.idempotence': 'true', 'batch.size': '16384', 'linger.ms': '5' },
  consumer: { 'check.crcs': 'true' },
};

function vary(name: string, changes: Partial<Workload>): Workload {
  return { ...baseline, ...changes, name, producer: { ...baseline.producer, ...changes.producer } };
}

/** Each differs from the baseline in one thing. */
export const workloads: readonly Workload[] = [
  baseline,
  vary('small-records', { recordBytes: 100 }),
  vary('large-records', { recordBytes: 100 * 1024 }),
  vary('large-batches', { producer: { 'batch.size': '1048576' } }),
  vary('lz4', { producer: { 'compression.type': 'lz4' } }),
  vary('zstd', { producer: { 'compression.type': 'zstd' } }),
  vary('cold-cache', { readsFromDisk: true }),
  vary('flush', { topicSettings: { 'flush.messages': '1' }, minSizeMiB: 8 }),
  vary('1-partition', { partitions: 1, minSizeMiB: 16 }),
  vary('100-partitions', { partitions: 100 }),
  // With the default buffer each, they would not fit the client's heap.
  vary('200-producers', { producers: 200, producer: { 'buffer.memory': String(2 ** 20) } }),
  // The default buffer has no room for a batch of each partition.
  vary('3000-partitions', {
    partitions: 3000,
    producer: { 'buffer.memory': String(128 * 2 ** 20) },
    minSizeMiB: 128,
  }),
  vary('1-broker', { brokers: 1, replicas: 1 }),
];
