/** What concurrent requests share, and what happens when there are too many. */
import { connect } from 'node:net';
import { splitBatches } from '@highwater/log-engine/records';
import { Fetch } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, parseAddresses, systemNetwork } from '@highwater/transport';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { NOMINAL_CAPACITY } from '@highwater/runtime';
import { boundsFor } from '../../services/gateway/src/bounds.ts';
import { Fetcher } from '../../packages/client/src/fetch/fetcher.ts';
import { MAX_READ_BYTES, MIB } from '../../services/gateway/src/limits.ts';
import { clientsOf, range } from '../client/support.ts';
import { eventually, type HighwaterProcess, startHighwater } from '../support/index.ts';
import { type Api, startTestGateway, useGateway, valuesOf } from './api.ts';

const MAX_BUFFERED_BYTES = boundsFor(NOMINAL_CAPACITY).largePoolBytes;

let broker: HighwaterProcess;
beforeAll(async () => {
  broker = await startHighwater();
});
afterAll(() => broker.kill());
const server = {
  name: 'Highwater',
  get bootstrap() {
    return broker.bootstrap;
  },
} as const;
const api = useGateway(server);

function rawSocket(to: Api = api) {
  const socket = connect(Number(new URL(to.url).port), '127.0.0.1').resume();
  onTestFinished(() => void socket.destroy());
  return socket;
}

const postHead = (topic: string, sizeBytes: number) =>
  `POST /v1/topics/${topic}/records HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\nContent-Length: ${sizeBytes}\r\n\r\n`;

async function countBatches(topic: string): Promise<number> {
  const { id } = (await api.call('GET', `/v1/topics/${topic}`)).body;
  const [address] = parseAddresses(broker.bootstrap);
  const settings = { network: systemNetwork, clock: systemClock, clientId: 'test', connectTimeoutMs: 20_000 };
  const connection = await ClientConnection.open({ ...settings, address });
  onTestFinished(() => connection.close());
  const partitions = [{ partition: 0, fetchOffset: 0, partitionMaxBytes: MIB }];
  const request = { maxWaitMs: 0, minBytes: 1, maxBytes: MIB, topics: [{ topic, topicId: id, partitions }] };
  const { responses } = await connection.request(Fetch, request, { timeoutMs: 20_000 });
  return splitBatches(responses[0].partitions[0].records!).length;
}

test('concurrent requests share producer batches', async () => {
  const topic = await api.createTopic();
  rawSocket().write(`${postHead(topic, 1)}x`.repeat(200));
  await eventually(async () => (await api.readAll(topic)).length === 200);
  expect(await countBatches(topic)).toBeLessThan(20);
});

test('long polls of one partition share fetches', async () => {
  const topic = await api.createTopic();
  const { cursor: start } = await api.read(topic);
  const fetches = vi.spyOn(Fetcher.prototype, 'fetch');
  onTestFinished(() => fetches.mockRestore());
  let cursor = start;
  for (const value of range(0, 10)) {
    const polls = range(0, 40).map(() => api.read(topic, `cursor=${cursor}&waitMs=60000`));
    await api.store(topic, { value });
    for (const page of await Promise.all(polls)) {
      expect(valuesOf(page.records)).toEqual([value]);
      cursor = page.cursor;
    }
  }
  // Only in the first round is there no tail yet. Without one, the 400 reads take a fetch or two each.
  expect(fetches.mock.calls.length).toBeLessThan(200);
});

test('past the memory budget, large uploads get 429, and those that stall make way', async () => {
  const topic = await api.createTopic();
  const part = Buffer.alloc(32 * MIB);
  const answers: string[] = [];
  for (let held = 0; held <= MAX_BUFFERED_BYTES; held += part.length) {
    const socket = rawSocket().on('data', (chunk) => answers.push(String(chunk)));
    socket.write(postHead(topic, part.length + 1));
    await new Promise((resolve) => socket.write(part, resolve));
  }
  await eventually(() =>
    expect(answers.join('')).toMatch(/^HTTP\/1.1 429 .*retry-after: 1.*"gateway_busy"/s),
  );
  await api.store(topic, { value: 'small' });
  const largeRead = () => api.get(topic, `maxBytes=${MAX_READ_BYTES}`);
  await eventually(async () => expect(valuesOf((await largeRead()).body.records)).toEqual(['small']));
});

test('large reads hold no room while they wait', async () => {
  const topic = await api.createTopic();
  const { cursor } = await api.read(topic);
  const waiting = [];
  for (let held = 0; held <= MAX_BUFFERED_BYTES; held += MAX_READ_BYTES) {
    waiting.push(api.read(topic, `cursor=${cursor}&maxBytes=${MAX_READ_BYTES}&waitMs=60000`));
    await api.read(topic);
  }
  await api.store(topic, { value: 'new' });
  for (const page of await Promise.all(waiting)) expect(valuesOf(page.records)).toEqual(['new']);
});

test('a produce whose client has gone still counts, so a shutdown lets it finish', async () => {
  const topic = await api.createTopic();
  const other = await startTestGateway(broker.bootstrap);
  // Until a gateway has heard that no login is needed, it reads no body.
  await other.api.call('GET', '/v1/topics');
  process.kill(broker.pid, 'SIGSTOP');
  onTestFinished(() => void process.kill(broker.pid, 'SIGCONT'));
  const socket = rawSocket(other.api);
  await new Promise((resolve) => socket.write(`${postHead(topic, 1)}x`, resolve));
  await other.api.call('GET', '/healthz');
  socket.destroy();
  await other.api.call('GET', '/readyz');
  const closing = other.gateway.close();
  process.kill(broker.pid, 'SIGCONT');
  await closing;
  expect((await clientsOf(server).readAll(topic)).map(({ value }) => String(value))).toEqual(['x']);
});
