import { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { NOMINAL_CAPACITY } from '@highwater/runtime';
import { type Clock, MAX_STALL_MS, systemClock, TICK_MS } from '@highwater/runtime/core';
import { boundsFor } from '../src/bounds.ts';
import { Traffic } from '../src/http/traffic.ts';
import { MAX_READS_IN_PROGRESS, MAX_STREAMS, MIB } from '../src/limits.ts';
import type { Problem } from '../src/problem.ts';
import { refusalOf } from './support.ts';

const bounds = boundsFor(NOMINAL_CAPACITY);
const { largePoolBytes: MAX_BUFFERED_BYTES, smallPoolBytes: MAX_SMALL_BUFFERED_BYTES } = bounds;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const clock: Clock = { ...systemClock, monotonicMs: () => Date.now() };

function admit(traffic: Traffic, fields: object = { socket: {} }) {
  const response = Object.assign(new EventEmitter(), fields) as ServerResponse;
  traffic.admit(response);
  return response;
}

test('large bodies share a budget, which small ones never wait for', () => {
  const traffic = new Traffic(bounds, clock);
  const [first, second] = [admit(traffic), admit(traffic)];
  traffic.hold(first, MAX_BUFFERED_BYTES / 2);
  traffic.hold(first, MAX_BUFFERED_BYTES);
  traffic.hold(second, 1000);
  traffic.hold(second, 2 * MIB);
  expect(refusalOf(() => traffic.hold(second, 3 * MIB))).toMatchObject({ status: 429, retriable: true });
  first.emit('close');
  traffic.hold(second, MAX_BUFFERED_BYTES);
});

test('a client that goes ends its read and frees its place', () => {
  const traffic = new Traffic(bounds, clock);
  const responses = Array.from({ length: MAX_READS_IN_PROGRESS }, () => admit(traffic));
  const signals = responses.map((response) => traffic.beginRead(response));
  expect(refusalOf(() => traffic.beginRead(admit(traffic))).code).toBe('gateway_busy');
  responses[0].emit('close');
  expect(signals.filter(({ aborted }) => aborted)).toEqual([signals[0]]);
  expect(traffic.beginRead(admit(traffic)).aborted).toBe(false);
});

test('a pipelined request is released when its connection closes', () => {
  const traffic = new Traffic(bounds, clock);
  const socket = new EventEmitter();
  const signal = traffic.beginRead(admit(traffic, { socket: null, req: { socket } }));
  socket.emit('close');
  expect(signal.aborted).toBe(true);
});

test('draining refuses newcomers and waits for the rest, up to a deadline', async () => {
  const traffic = new Traffic(bounds, clock);
  const response = admit(traffic);
  let drained = false;
  const draining = traffic.drain(600_000).then(() => (drained = true));
  expect(refusalOf(() => admit(traffic)).code).toBe('shutting_down');
  await vi.advanceTimersByTimeAsync(1_000);
  expect(drained).toBe(false);
  response.emit('close');
  await draining;

  const stuck = new Traffic(bounds, clock);
  admit(stuck);
  await Promise.all([stuck.drain(1), vi.advanceTimersByTimeAsync(1)]);
});

test('small bodies have a budget too, in which none counts as nothing', () => {
  const traffic = new Traffic(bounds, clock);
  const responses = Array.from({ length: MAX_SMALL_BUFFERED_BYTES / 4096 }, () => admit(traffic));
  for (const response of responses) traffic.hold(response, 1);
  expect(refusalOf(() => traffic.hold(admit(traffic), 1)).code).toBe('gateway_busy');
  traffic.hold(responses[0], MAX_BUFFERED_BYTES);
  traffic.hold(admit(traffic), 1);
});

test('work that outlives its client keeps its room until it is done', () => {
  const traffic = new Traffic(bounds, clock);
  const [gone, next] = [admit(traffic), admit(traffic)];
  traffic.hold(gone, MAX_BUFFERED_BYTES);
  traffic.retain(gone);
  gone.emit('close');
  expect(refusalOf(() => traffic.hold(next, 3 * MIB)).code).toBe('gateway_busy');
  traffic.release(gone);
  traffic.hold(next, MAX_BUFFERED_BYTES);
});

/** A gateway whose large pool is full of uploads that have sent half of their 32 MiB. */
function fullOfUploads() {
  const traffic = new Traffic(bounds, clock);
  const uploads = Array.from({ length: MAX_BUFFERED_BYTES / (16 * MIB) }, () => {
    const upload = { response: admit(traffic), refusals: [] as Problem[] };
    traffic.setUpload(upload.response, {
      declaredBytes: 32 * MIB,
      refuse: (problem) => upload.refusals.push(problem),
    });
    traffic.hold(upload.response, 16 * MIB);
    return upload;
  });
  return { traffic, uploads, refused: () => uploads.filter(({ refusals }) => refusals.length > 0) };
}

test('uploads that stall or trickle lose their room, and only as many as it takes', () => {
  const { traffic, uploads, refused } = fullOfUploads();
  expect(refusalOf(() => traffic.hold(admit(traffic), 20 * MIB)).code).toBe('gateway_busy');
  vi.advanceTimersByTime(2 * MAX_STALL_MS);
  uploads[0].response.emit('close');
  for (const { response } of uploads) traffic.hold(response, 16 * MIB + 1);
  traffic.hold(admit(traffic), 20 * MIB);
  expect(refused()).toMatchObject([{ refusals: [{ code: 'gateway_busy' }] }]);
});

test("the gateway's own pause does not count against uploads, and their standstill after it does", () => {
  const { traffic, refused } = fullOfUploads();
  const askForRoom = () => traffic.tryHold(admit(traffic), 20 * MIB);

  vi.setSystemTime(Date.now() + 5 * MAX_STALL_MS);
  expect(askForRoom()).toBe(false);
  vi.advanceTimersByTime(TICK_MS);
  expect([askForRoom(), refused().length]).toEqual([false, 0]);

  vi.advanceTimersByTime(MAX_STALL_MS);
  expect([askForRoom(), refused().length]).toEqual([true, 2]);
});

test('an upload that keeps pace keeps its room, unless one of half its size needs it', () => {
  const { traffic, uploads, refused } = fullOfUploads();
  const [moving, ...others] = uploads;
  for (const { response } of others) traffic.setUpload(response, undefined);
  others[0].response.emit('close');
  vi.advanceTimersByTime(2 * MAX_STALL_MS);
  traffic.hold(moving.response, 31 * MIB);
  expect(refusalOf(() => traffic.hold(admit(traffic), 20 * MIB)).code).toBe('gateway_busy');
  traffic.hold(admit(traffic), 16 * MIB);
  expect(refused()).toEqual([moving]);
});

test('an answer that is not taken in time loses its connection when another needs the room', () => {
  const traffic = new Traffic(bounds, clock);
  const socket = { destroy: vi.fn() };
  traffic.hold(admit(traffic, { socket, req: { socket }, writableEnded: true }), MAX_BUFFERED_BYTES);
  vi.advanceTimersByTime(60_000);
  expect(refusalOf(() => traffic.hold(admit(traffic), 3 * MIB)).code).toBe('gateway_busy');
  vi.advanceTimersByTime(10_000);
  traffic.hold(admit(traffic), 3 * MIB);
  expect(socket.destroy).toHaveBeenCalledOnce();
});

test('a stalled answer makes way even if its request is retained, as a REST Proxy poll is', () => {
  const traffic = new Traffic(bounds, clock);
  const socket = { destroy: vi.fn() };
  const poll = admit(traffic, { socket, req: { socket }, writableEnded: true });
  traffic.retain(poll);
  traffic.hold(poll, MAX_BUFFERED_BYTES);
  expect(traffic.busySockets()).toEqual([socket]);
  vi.advanceTimersByTime(70_000);
  expect(traffic.busySockets()).toEqual([]);
  traffic.hold(admit(traffic), 3 * MIB);
  expect(socket.destroy).toHaveBeenCalledOnce();
});

test('a buffer is lent again only after its answer is sent, and only to one answer', () => {
  const traffic = new Traffic(bounds, clock);
  const [sent, broken] = [admit(traffic), admit(traffic)];
  const lent = [traffic.lendBuffer(sent, MIB), traffic.lendBuffer(broken, MIB)];
  const next = (sizeBytes: number) => lent.indexOf(traffic.lendBuffer(admit(traffic), sizeBytes));
  broken.emit('close');
  expect(next(MIB)).toBe(-1);
  sent.emit('finish');
  expect([MIB + 1, MIB / 2, MIB - 100, MIB].map(next)).toEqual([-1, -1, 0, -1]);
});

test.each([1, 65_537, MIB + 1, 3 * MIB, 16 * MIB + 1])(
  'a buffer for %i bytes has at most a quarter to spare',
  (sizeBytes) => {
    const traffic = new Traffic(bounds, clock);
    const { length } = traffic.lendBuffer(admit(traffic), sizeBytes);
    expect(length).toBeGreaterThanOrEqual(sizeBytes);
    expect(length).toBeLessThanOrEqual(1.25 * sizeBytes);
  },
);

test('no timer is left once every client has gone, even while their work goes on', () => {
  const traffic = new Traffic(bounds, clock);
  const responses = [admit(traffic), admit(traffic), admit(traffic)];
  traffic.retain(responses[0]);
  for (const index of [1, 2, 0]) {
    vi.advanceTimersByTime(TICK_MS);
    expect(vi.getTimerCount()).toBe(1);
    responses[index].emit('close');
  }
  vi.advanceTimersByTime(TICK_MS);
  expect(vi.getTimerCount()).toBe(0);
});

test('streams have a limit of their own', () => {
  const traffic = new Traffic(bounds, clock);
  for (let count = 0; count < MAX_STREAMS; count++) traffic.beginStream(admit(traffic));
  expect(refusalOf(() => traffic.beginStream(admit(traffic))).code).toBe('gateway_busy');
  expect(traffic.beginRead(admit(traffic)).aborted).toBe(false);
});
