import { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import { setImmediate as settle } from 'node:timers/promises';
import type { ReadRequest } from '@highwater/client';
import { createLogger } from '@highwater/runtime';
import { systemClock } from '@highwater/runtime/core';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { Brokers } from '../src/brokers/brokers.ts';
import { prefersEvents } from '../src/http/media-type.ts';
import { MAX_STREAM_PARTITIONS, MIB, SMALL_STREAM_PAGE_BYTES } from '../src/limits.ts';
import { UserQuota } from '../src/user-quota.ts';
import { EventReader } from '../src/v1/stream/event-reader.ts';
import { EventStream } from '../src/v1/stream/event-stream.ts';
import { eventId } from '../src/v1/stream/events.ts';
import { SharedReads } from '../src/v1/stream/shared-reads.ts';

const MAX_STREAM_BUFFERED_BYTES = 128 * MIB;
const logger = createLogger({ level: 'error' });
const topicId = Buffer.alloc(16, 1).toString('base64url');

/** Streams of an endless partition whose records all have `valueBytes`, to clients that read only when told. */
function streamsOf(valueBytes: number) {
  const value = Buffer.alloc(valueBytes, 'x');
  const read = vi.fn(async ({ partitions: [{ offset }], maxBytes }: ReadRequest) => {
    const records = Array.from({ length: Math.max(Math.floor(maxBytes / valueBytes), 1) }, (_, index) => {
      return {
        partition: 0,
        offset: offset + index,
        leaderEpoch: 0,
        timestamp: 0,
        key: null,
        value,
        headers: [],
      };
    });
    const next = { nextOffset: offset + records.length, nextLeaderEpoch: 0, readableOffset: Infinity };
    return { partitions: [{ partition: 0, status: 'ok', records, ...next }] };
  });
  const topic = async () => ({ id: topicId, partitions: [{ partition: 0 }] });
  const reader = new EventReader(
    { user: null, reader: { read }, cluster: { topic } } as unknown as Brokers,
    new UserQuota(MAX_STREAM_BUFFERED_BYTES),
  );
  const sharedReads = new SharedReads(reader);

  async function open(offset = 0) {
    const written: (Buffer | string)[] = [];
    const write = (events: Buffer | string) => written.push(events) < 0;
    const response = Object.assign(new EventEmitter(), { write, end: () => undefined });
    const connection = new AbortController();
    onTestFinished(() => connection.abort());
    const options = { topic: 't', format: 'auto', waitMs: 1000 } as const;
    const { events, to } = await reader.first(
      options,
      { kind: 'offset', partition: 0, offset },
      connection.signal,
    );
    new EventStream(response as unknown as ServerResponse, to, sharedReads, systemClock, logger).start(
      events,
      connection.signal,
    );
    const take = async () => {
      response.emit('drain');
      await settle();
      return written.at(-1)!;
    };
    return { written, take, disconnect: () => connection.abort() };
  }
  return { open, read };
}

test('streams at one position share a read and its bytes, and none waits for a slow one', async () => {
  const { open, read } = streamsOf(1000);
  const [fast, other, slow] = [await open(), await open(), await open()];
  read.mockClear();
  const [first, second] = await Promise.all([fast.take(), other.take()]);
  expect(second).toBe(first);
  expect(read).toHaveBeenCalledTimes(1);
  expect(String(await fast.take())).toContain('"offset":16,');
  expect(slow.written).toHaveLength(1);
  expect(String(await slow.take())).toBe(String(first));
});

test('stalled streams fill their budget with large pages, and then get small ones until one goes', async () => {
  const { open } = streamsOf(1000);
  const stalled = [];
  let heldBytes = 0;
  for (let sizeBytes = MIB; sizeBytes > 2 * SMALL_STREAM_PAGE_BYTES; heldBytes += sizeBytes) {
    expect(heldBytes).toBeLessThan(MAX_STREAM_BUFFERED_BYTES);
    const stream = await open();
    await stream.take();
    sizeBytes = (await stream.take()).length;
    stalled.push(stream);
  }
  stalled[0].disconnect();
  expect((await stalled.at(-1)!.take()).length).toBeGreaterThan(MIB);
});

test('a large record counts once for all who share it, waits for room, and is not skipped', async () => {
  const { open } = streamsOf(MAX_STREAM_BUFFERED_BYTES / 4);
  const crowd = await Promise.all(Array.from({ length: 10 }, () => open(0)));
  const pages = await Promise.all(crowd.map(({ take }) => take()));
  for (const offset of [1, 2]) pages.push(await (await open(offset)).take());
  expect(pages.filter((page) => page.length < MIB)).toEqual([]);

  const late = await open(3);
  expect(await late.take()).toMatch(/^event: problem\ndata: .*"gateway_busy".*"retriable":true/);
  for (const { disconnect } of crowd) disconnect();
  await late.take();
  await vi.waitFor(() => expect(String(late.written[2].slice(0, 200))).toContain('"offset":3,'), 30_000);
});

test('the longest id fits a header of 8 KiB', () => {
  const positions = Array.from({ length: MAX_STREAM_PARTITIONS }, (_, index) => {
    return { partition: 2 ** 31 - 1 - index, offset: Number.MAX_SAFE_INTEGER, leaderEpoch: 2 ** 31 - 1 };
  });
  expect(eventId({ topicId, pinned: true, positions }).length).toBeLessThan(7 * 1024);
});

test.each([
  ['Text/Event-Stream; charset=utf-8', true],
  ['text/event-stream, */*', true],
  ['application/json;q=0.5, text/event-stream', true],
  ['application/json, text/event-stream', false],
  ['text/event-stream;q=0', false],
  ['*/*', false],
])('Accept: %s asks for a stream: %s', (accept, expected) => {
  expect(prefersEvents(accept)).toBe(expected);
});
