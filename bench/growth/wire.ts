/** Bare requests, with no retry, prefetch or linger between the clock and the broker. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ErrorCode, errorName, Fetch, isRetriable, ListOffsets, Produce } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, parseAddress, systemNetwork } from '@highwater/transport';
import { batchAt, batchBuffer, checkedRecords, type Shape } from './records.ts';

export const patience = { timeoutMs: 120_000 };
/** The last version that names topics. */
const FETCH_VERSION = 12;
const ACKS_ALL = -1;
const LATEST_TIMESTAMP = -1;
const POLL_MS = 5;

/** A partition, the connection to its leader, and what its records look like. */
export interface Place {
  readonly connection: ClientConnection;
  readonly topic: string;
  readonly partition: number;
  readonly shape: Shape;
}

export function connect(address: string): Promise<ClientConnection> {
  return ClientConnection.open({
    network: systemNetwork,
    clock: systemClock,
    address: parseAddress(address),
    clientId: 'bench',
    connectTimeoutMs: patience.timeoutMs,
  });
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** Runs `task` for each item, `width` at a time. Its second argument tells the lanes apart. */
export async function inLanes<T>(
  items: readonly T[],
  width: number,
  task: (item: T, lane: number) => Promise<unknown>,
): Promise<void> {
  const queue = items.values();
  await Promise.all(
    range(width).map(async (lane) => {
      for (const item of queue) await task(item, lane);
    }),
  );
}

/** Throws unless there is an answer, and it is no error. */
export function accepted<T extends { readonly errorCode: number }>(what: string, answer: T | undefined): T {
  if (answer?.errorCode === ErrorCode.NONE) return answer;
  throw new Error(`${what} failed: ${answer ? errorName(answer.errorCode) : 'no answer'}`);
}

async function produce(
  { connection, topic, partition }: Place,
  batch: Buffer,
): Promise<{ errorCode: number; baseOffset: number } | undefined> {
  const topicData = [{ name: topic, partitionData: [{ index: partition, records: batch }] }];
  const response = await connection.request(Produce, { acks: ACKS_ALL, ...patience, topicData }, patience);
  return response.responses[0]?.partitionResponses[0];
}

function checkStored(offset: number, answer: Awaited<ReturnType<typeof produce>>): void {
  const { baseOffset } = accepted('A produce request', answer);
  if (baseOffset !== offset) throw new Error(`The batch for offset ${offset} was stored at ${baseOffset}`);
}

/** Appends the batch that belongs at `offset`, which must be the log's end. */
export async function append(place: Place, offset: number, buffer?: Buffer): Promise<void> {
  checkStored(offset, await produce(place, batchAt(place.shape, place.partition, offset, buffer)));
}

/** Like `append`, to a partition that may not have its leader yet. */
export async function appendOnceLed(place: Place, offset: number): Promise<void> {
  const batch = batchAt(place.shape, place.partition, offset);
  const deadlineMs = performance.now() + patience.timeoutMs;
  let answer = await produce(place, batch);
  while (answer && isRetriable(answer.errorCode) && performance.now() < deadlineMs) {
    await sleep(POLL_MS);
    answer = await produce(place, batch);
  }
  checkStored(offset, answer);
}

/** Appends from `offset` for as long as `goesOn`, with `depth` requests in flight. Returns the log's end. */
export async function appendWhile(
  place: Place,
  offset: number,
  depth: number,
  goesOn: (nextOffset: number) => boolean,
): Promise<number> {
  let nextOffset = offset;
  await Promise.all(
    range(depth).map(async () => {
      const buffer = batchBuffer(place.shape);
      while (goesOn(nextOffset)) {
        nextOffset += place.shape.recordsPerBatch;
        await append(place, nextOffset - place.shape.recordsPerBatch, buffer);
      }
    }),
  );
  return nextOffset;
}

/** Whole batches from the one that holds `offset`: as many as fit in `maxBytes`, and at least one. */
export async function fetchBatches(place: Place, offset: number, maxBytes: number): Promise<Buffer> {
  const partitions = [{ partition: place.partition, fetchOffset: offset, partitionMaxBytes: maxBytes }];
  const response = await place.connection.request(
    Fetch,
    { maxWaitMs: 0, minBytes: 0, topics: [{ topic: place.topic, partitions }] },
    { ...patience, version: FETCH_VERSION },
  );
  return accepted('A fetch', response.responses[0]?.partitions[0]).records ?? Buffer.alloc(0);
}

/** Reads and checks the records from `offset` to `endOffset`, which must be exactly every `step`th. */
export async function readRange(place: Place, offset: number, endOffset: number, step = 1): Promise<void> {
  for (let nextOffset = offset; nextOffset < endOffset;) {
    const batches = await fetchBatches(place, nextOffset, 2 ** 20);
    const fromOffset = nextOffset;
    const records = await checkedRecords(place.shape, place.partition, batches);
    for (const record of records.filter((record) => record.offset >= offset)) {
      if (record.offset !== nextOffset)
        throw new Error(`${place.topic} has offset ${record.offset} where ${nextOffset} should be`);
      nextOffset += step;
    }
    if (nextOffset === fromOffset) throw new Error(`${place.topic} has no record at offset ${nextOffset}`);
  }
}

/** The first offset whose record is not earlier than `timestampMs`, or without one the end. */
export async function listOffset(place: Place, timestampMs = LATEST_TIMESTAMP): Promise<number> {
  const topics = [
    { name: place.topic, partitions: [{ partitionIndex: place.partition, timestamp: timestampMs }] },
  ];
  const request = { replicaId: -1, isolationLevel: 0, topics };
  const response = await place.connection.request(ListOffsets, request, patience);
  return accepted('A search by time', response.topics[0]?.partitions[0]).offset;
}
