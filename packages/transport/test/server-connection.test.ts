import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineApi, encodeRequest, type FramePart, wire } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import {
  CLOSE_CONNECTION,
  handler,
  type Link,
  type LinkEvents,
  NO_RESPONSE,
  type Reply,
  type RequestContext,
  RequestMemory,
} from '@highwater/transport';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ServerConnection } from '../src/server/server-connection.ts';

const shape = { minVersion: 0, maxVersion: 0, request: { id: wire.int32 }, response: {} };
const Serial = defineApi({ key: 100, name: 'Serial', ...shape });
const Pipelined = defineApi({ key: 101, name: 'Pipelined', ...shape });
type TestApi = typeof Serial;

/** Lends its frames and honours `pause`, as a socket's link does. Replies leave when the test says. */
class FakeLink implements Link {
  readonly remoteAddress = { host: 'client', port: 1 };
  readonly sentIds: number[] = [];
  readonly unread: Buffer[] = [];
  readonly unsent: ((sent: boolean) => void)[] = [];
  isClosed = false;
  #isPaused = false;
  #events: LinkEvents | undefined;

  start(events: LinkEvents) {
    this.#events = events;
  }

  arrive(api: TestApi, id: number) {
    const parts = encodeRequest(api, 0, { correlationId: id, clientId: null }, { id }) as Buffer[];
    this.unread.push(Buffer.concat(parts).subarray(4));
    if (!this.#isPaused) this.resume();
  }

  send(parts: readonly FramePart[], onSent: (sent: boolean) => void) {
    if (!this.isClosed) this.sentIds.push((parts[0] as Buffer).readInt32BE(4));
    this.unsent.push(onSent);
  }

  limitFrames() {}

  pause() {
    this.#isPaused = true;
  }

  resume() {
    this.#isPaused = false;
    while (!this.#isPaused && !this.isClosed && this.unread.length > 0) {
      const frame = this.unread.shift()!;
      this.#events?.onFrame(frame);
      frame.fill(0);
    }
  }

  close(error?: Error) {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#events?.onClose(error);
  }
}

function open({ msPerRequest = 0 } = {}) {
  const link = new FakeLink();
  const started: {
    id: number;
    context: RequestContext;
    answer(reply: Reply<TestApi> | Promise<never>): void;
  }[] = [];
  const faults: unknown[] = [];
  const handle = ({ id }: { id: number }, context: RequestContext) =>
    new Promise<Reply<TestApi>>((answer) => started.push({ id, context, answer }));
  const handlers = [handler(Serial, handle), handler(Pipelined, handle, { pipelined: true })];
  const connection = new ServerConnection(link, {
    handlers: new Map(handlers.map((one) => [one.api.key, one])),
    clock: { ...systemClock, monotonicMs: () => started.length * msPerRequest },
    memory: new RequestMemory(2 ** 26, systemClock),
    onHandlerError: (error) => faults.push(error),
    onClose: () => {},
  });
  connection.start();
  const flush = async () => {
    await nextTurn();
    for (const onSent of link.unsent.splice(0)) onSent(true);
  };
  return { link, connection, started, faults, flush };
}

test('starts and answers requests in order, and overlaps only pipelined ones', async () => {
  const request = fc.record({ isPipelined: fc.boolean(), isSilent: fc.boolean(), pick: fc.nat() });
  const property = fc.asyncProperty(fc.array(request, { maxLength: 20 }), async (requests) => {
    const { link, started, flush } = open();
    for (const [id, { isPipelined }] of requests.entries()) link.arrive(isPipelined ? Pipelined : Serial, id);
    const answered = new Set<number>();
    for (const { pick } of requests) {
      const running = started.filter(({ id }) => !answered.has(id));
      if (running.length > 1) expect(running.filter(({ id }) => !requests[id].isPipelined)).toEqual([]);
      const { id, answer } = running[pick % running.length];
      answered.add(id);
      answer(requests[id].isSilent ? NO_RESPONSE : {});
      await flush();
    }
    const ids = [...requests.keys()];
    expect(started.map(({ id }) => id)).toEqual(ids);
    expect(link.sentIds).toEqual(ids.filter((id) => !requests[id].isSilent));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('stops reading while 256 replies are owed or unsent', async () => {
  const { link, started, flush } = open();
  for (let id = 0; id < 300; id++) link.arrive(Pipelined, id);
  for (const { answer } of started) answer({});
  await nextTurn();
  expect([started.length, link.unread.length]).toEqual([256, 43]);
  await flush();
  expect(started).toHaveLength(300);
});

test('starts nothing while a handler holds later requests', () => {
  const { link, started } = open();
  link.arrive(Pipelined, 0);
  const release = started[0].context.holdLaterRequests();
  for (const id of [1, 2]) link.arrive(Pipelined, id);
  expect(started).toHaveLength(1);
  release();
  expect(started.map(({ id }) => id)).toEqual([0, 1, 2]);
});

test('lets the event loop turn between runs of slow requests', async () => {
  const { link, started } = open({ msPerRequest: 5 });
  for (let id = 0; id < 20; id++) link.arrive(Pipelined, id);
  expect(started).toHaveLength(8);
  await nextTurn();
  expect(started).toHaveLength(16);
});

test('a handler that closes the connection does so in its turn', async () => {
  const { link, started, flush } = open();
  for (const id of [0, 1, 2]) link.arrive(Pipelined, id);
  started[2].answer({});
  started[1].answer(CLOSE_CONNECTION);
  await flush();
  expect(link.isClosed).toBe(false);
  started[0].answer({});
  await flush();
  expect([link.isClosed, link.sentIds]).toEqual([true, [0]]);
});

test('a handler that fails is reported, and the waits of the others are cut short', async () => {
  const { link, started, faults, flush } = open();
  for (const id of [0, 1]) link.arrive(Pipelined, id);
  let abandonCount = 0;
  started[0].context.onAbandon = () => abandonCount++;
  started[1].answer(Promise.reject(new Error('a bug')));
  await flush();
  expect([link.isClosed, faults, abandonCount]).toEqual([true, [new Error('a bug')], 1]);
});

test('draining cuts a wait short, sends its reply, starts nothing more and closes', async () => {
  const { link, connection, started, flush } = open();
  for (const id of [0, 1]) link.arrive(Serial, id);
  started[0].context.onAbandon = () => started[0].answer({});
  connection.drain();
  await nextTurn();
  expect([link.sentIds, link.isClosed]).toEqual([[0], false]);
  await flush();
  expect([started.length, link.isClosed]).toEqual([1, true]);
});

test('a connection is not idle while a handler is at work', async () => {
  const { link, connection, started, flush } = open();
  link.arrive(Serial, 0);
  connection.closeIfIdleSince(1);
  expect(link.isClosed).toBe(false);
  started[0].answer({});
  await flush();
  connection.closeIfIdleSince(1);
  expect(link.isClosed).toBe(true);
});
