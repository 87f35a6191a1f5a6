/** The gateway behind a proxy or load balancer. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, get } from 'node:http';
import type { AddressInfo } from 'node:net';
import { connect } from 'node:net';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { EventSource } from 'eventsource';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  eventually,
  type HighwaterProcess,
  repoRoot,
  startService,
  startHighwater,
} from '../support/index.ts';
import { Api } from './api.ts';

let server: HighwaterProcess;
const api = new Api(() => server.httpUrl);
beforeAll(async () => {
  server = await startHighwater();
});
afterAll(() => server.kill());

test('an idle connection outlasts the 600 s for which a balancer may keep it', async () => {
  expect((await fetch(`${api.url}/healthz`)).headers.get('keep-alive')).toBe('timeout=620');
});

test('--keep-alive-ms says when an idle connection is closed', async () => {
  const gateway = await startService('gateway', {
    args: ['--bootstrap', server.bootstrap, '--keep-alive-ms', '1000'],
  });
  onTestFinished(() => gateway.kill());
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1');
  socket.write('GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n');
  expect(String(await once(socket, 'data'))).toMatch(/keep-alive: timeout=1\r/i);
  await once(socket, 'close');
});

/** Runs the example of docs/http.md through a proxy that answers 502 while `isDown`. */
async function followAsDocumented(topic: string) {
  const state = { isDown: false, refusalCount: 0, isOpen: false, values: [], errors: [] };
  const proxy = createServer(({ url, headers }, response) => {
    if (state.isDown) {
      state.refusalCount++;
      return void response.writeHead(502).end('<h1>Bad Gateway</h1>');
    }
    const upstream = get(api.url + url, { headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    response.on('close', () => upstream.on('error', () => undefined).destroy());
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');

  const page = readFileSync(join(repoRoot, 'docs/http.md'), 'utf8');
  const example = /```js\n([^]*?)```/.exec(page)[1];
  const sources = [];
  const address = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  runInNewContext(example.replaceAll('localhost:8080', address).replaceAll('orders', topic), {
    fetch,
    setTimeout,
    console: { log: (value) => state.values.push(value), error: (text) => state.errors.push(text) },
    EventSource: class extends EventSource {
      constructor(url) {
        super(url);
        sources.push(this);
        this.addEventListener('cursor', () => (state.isOpen = true));
      }
    },
  });
  onTestFinished(() => {
    for (const source of sources) source.close();
    proxy.close().closeAllConnections();
  });
  await eventually(() => state.isOpen);

  async function outage(meanwhile: () => Promise<unknown>) {
    Object.assign(state, { isDown: true, refusalCount: 0 });
    proxy.closeAllConnections();
    await meanwhile();
    await eventually(() => state.refusalCount > 1);
    state.isDown = false;
  }
  return { state, outage };
}

test("the docs' EventSource example goes on after a proxy's 502, with no gap and no repeat", async () => {
  const topic = await api.createTopic();
  await api.store(topic, { value: 'before it began' });
  const { state, outage } = await followAsDocumented(topic);
  for (const count of [1, 2]) {
    await outage(() => api.store(topic, { value: count }));
    await eventually(() => expect(state.values).toHaveLength(count));
  }
  expect([state.values, state.errors]).toEqual([[1, 2], []]);

  await outage(() => api.call('DELETE', `/v1/topics/${topic}`));
  await eventually(() => expect(state.errors).toEqual([expect.stringContaining(topic)]));
});
