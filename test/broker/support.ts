import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buildBatch, lastOffset, readRecords, splitBatches } from '@highwater/log-engine/records';
import {
  type Api,
  CreateTopics,
  errorName,
  Fetch,
  InitProducerId,
  ListOffsets,
  Produce,
  type RequestInit,
} from '@highwater/protocol';
import { expect, onTestFinished } from 'vitest';
import {
  eventually,
  type HighwaterOptions,
  type Settings,
  startHighwater,
  uniqueName,
} from '../support/index.ts';
import { Wire } from './wire.ts';

export const MIB = 1024 * 1024;
export const LATEST = -1;
export const EARLIEST = -2;

export interface Topic {
  name: string;
  topicId: string;
}

export const range = (count: number, first = 0) => Array.from({ length: count }, (_, index) => first + index);
export const versionsOf = (api: Api, first = api.minVersion) => range(api.maxVersion - first + 1, first);
export const errorsOf = (results: readonly { errorCode: number }[]) =>
  results.map(({ errorCode }) => errorName(errorCode));
export const batchOf = (...values: (string | Buffer)[]) =>
  buildBatch(values.map((value) => ({ timestampMs: Date.now(), value })));

/** A connection to the first broker, which lasts as long as the test. */
export async function connectTo({ bootstrap }: { bootstrap: string }) {
  const wire = await Wire.open(bootstrap.split(',')[0]);
  onTestFinished(() => wire.close());
  return wire;
}

/** A server that lasts as long as the test. */
export async function ownHighwater(options?: HighwaterOptions) {
  const server = await startHighwater(options);
  onTestFinished(() => server.kill());
  return server;
}

export function newTopic(name: string, numPartitions = 1, settings: Settings = {}) {
  const configs = Object.entries(settings).map(([name, value]) => ({ name, value: String(value) }));
  return { name, numPartitions, replicationFactor: 1, assignments: [], configs };
}

/** Resolves once every partition has a leader that serves it. */
export async function createTopic(
  wire: Wire,
  partitionCount = 1,
  settings: Settings = {},
  name = uniqueName(),
) {
  const { topics } = await wire.request(CreateTopics, 7, {
    topics: [newTopic(name, partitionCount, settings)],
  });
  expect(errorsOf(topics)).toEqual(['NONE']);
  const topic: Topic = { name, topicId: topics[0].topicId };
  for (const partition of range(partitionCount)) {
    await eventually(async () => (await listOffset(wire, topic, LATEST, { partition })).error === 'NONE');
  }
  return topic;
}

export function produceRequest(
  { name, topicId }: Pick<Topic, 'name'> & Partial<Topic>,
  records: Buffer | null,
  { partition = 0, acks = -1, timeoutMs = 30_000 } = {},
): RequestInit<typeof Produce> {
  return { acks, timeoutMs, topicData: [{ name, topicId, partitionData: [{ index: partition, records }] }] };
}

export async function produce(
  wire: Wire,
  topic: Pick<Topic, 'name'>,
  records: Buffer | null,
  {
    version = 11,
    ...options
  }: { version?: number; partition?: number; acks?: number; timeoutMs?: number } = {},
) {
  const { responses } = await wire.request(Produce, version, produceRequest(topic, records, options));
  const [result] = responses[0].partitionResponses;
  return { ...result, error: errorName(result.errorCode) };
}

type FetchInit = RequestInit<typeof Fetch>;
export type Wanted = Partial<FetchInit['topics'][number]['partitions'][number]>;

export function fetchRequest(topic: Topic, wanted: Wanted[], limits: Partial<FetchInit> = {}): FetchInit {
  const partitions = wanted.map((one) => ({
    partition: 0,
    fetchOffset: 0,
    partitionMaxBytes: 50 * MIB,
    ...one,
  }));
  const topics = [{ topic: topic.name, topicId: topic.topicId, partitions }];
  return { maxWaitMs: 0, minBytes: 1, topics, ...limits };
}

export async function fetchPartitions(
  wire: Wire,
  topic: Topic,
  wanted: Wanted[],
  { version = 17, ...limits }: Partial<FetchInit> & { version?: number } = {},
) {
  const { responses } = await wire.request(Fetch, version, fetchRequest(topic, wanted, limits));
  return responses
    .flatMap(({ partitions }) => partitions)
    .map((result) => ({ ...result, error: errorName(result.errorCode), records: result.records as Buffer }));
}

export async function listOffset(
  wire: Wire,
  { name }: Pick<Topic, 'name'>,
  timestamp: number,
  { version = 7, partition = 0, currentLeaderEpoch = -1, isolationLevel = 0 } = {},
) {
  const topics = [{ name, partitions: [{ partitionIndex: partition, currentLeaderEpoch, timestamp }] }];
  const response = await wire.request(ListOffsets, version, { replicaId: -1, isolationLevel, topics });
  const [result] = response.topics[0].partitions;
  return { ...result, error: errorName(result.errorCode) };
}

export const endOffset = async (wire: Wire, topic: Topic) => (await listOffset(wire, topic, LATEST)).offset;

export async function newProducerId(wire: Wire) {
  return eventually(async () => {
    const response = await wire.request(InitProducerId, 4, {
      transactionalId: null,
      transactionTimeoutMs: 0,
    });
    expect(errorName(response.errorCode)).toBe('NONE');
    return response.producerId;
  });
}

/** Every batch of a partition. */
export async function storedBatches(wire: Wire, topic: Topic, partition = 0) {
  const batches: Buffer[] = [];
  for (let fetchOffset = (await listOffset(wire, topic, EARLIEST, { partition })).offset; ;) {
    const [{ error, records, highWatermark }] = await fetchPartitions(wire, topic, [
      { partition, fetchOffset },
    ]);
    expect(error).toBe('NONE');
    if (fetchOffset === highWatermark) return batches;
    for (const batch of splitBatches(records)) batches.push(batch);
    fetchOffset = lastOffset(batches[batches.length - 1]) + 1;
  }
}

/** Checks each batch's CRC on the way. */
export async function recordsIn(batches: Buffer[]) {
  const limits = { maxDecompressedBytes: 64 * MIB };
  return (await Promise.all(batches.map((batch) => readRecords(batch, limits)))).flat();
}

export const valuesIn = async (batches: Buffer[]) =>
  (await recordsIn(batches)).map(({ value }) => String(value));
export const storedValues = async (wire: Wire, topic: Topic, partition = 0) =>
  valuesIn(await storedBatches(wire, topic, partition));

/** The paths of partition 0's files that end in `suffix`, oldest first. */
export function filesOf({ dataDir }: { dataDir: string }, { name, topicId }: Topic, suffix: string) {
  const folder = join(dataDir, 'broker-1', 'partitions', `${name}-0.${topicId}`);
  return readdirSync(folder)
    .filter((file) => file.endsWith(suffix))
    .sort()
    .map((file) => join(folder, file));
}
