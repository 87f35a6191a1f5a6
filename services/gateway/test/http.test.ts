/** What the gateway answers by itself, once a broker has told it that no login is required. */
import { type AddressInfo, connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { createLogger } from '@highwater/runtime';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type HighwaterProcess, startHighwater } from '../../../test/support/index.ts';
import { type Gateway, type GatewayOptions, startGateway } from '../src/index.ts';
import { MAX_BODY_BYTES, MAX_HEAD_BYTES } from '../src/limits.ts';
import { PROBLEM_STATUS } from '../src/problem.ts';

const RECORDS = '/v1/topics/t/records';
const deadBroker = createServer((socket) => socket.destroy());
let server: HighwaterProcess;
let gateway: Gateway;

function start(options: Partial<GatewayOptions> = {}) {
  const { bootstrap } = server;
  const logger = createLogger({ level: 'error' });
  return startGateway({ listen: { host: '127.0.0.1', port: 0 }, bootstrap, logger, ...options });
}

const call = (path: string, init?: RequestInit, to = gateway) =>
  fetch(`http://127.0.0.1:${to.address.port}${path}`, init);
const posting = (body: string | Buffer, headers = {}) => ({
  method: 'POST',
  body: Buffer.from(body),
  headers,
});

/** For what `fetch` refuses to send. */
function exchange(request: string, to = gateway) {
  const socket = connect(to.address.port, '127.0.0.1');
  socket.write(request);
  return text(socket);
}
const withHost = (host: string, to?: Gateway) =>
  exchange(`GET /healthz HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`, to);

beforeAll(async () => {
  await new Promise<void>((resolve) => deadBroker.listen(0, '127.0.0.1', resolve));
  server = await startHighwater();
  gateway = await start();
});
afterAll(async () => {
  await gateway.close();
  await server.kill();
  deadBroker.close();
});

describe('refusals are problem details', () => {
  const gzip = { 'content-encoding': 'gzip' };
  const topic = (body: string) => ['/v1/topics', posting(body)] as const;

  test.each<readonly [keyof typeof PROBLEM_STATUS, RegExp, string, RequestInit?]>([
    ['route_not_found', /\/docs/, '/v1/nothing'],
    ['route_not_found', /no route/, '/docs/static/nothing.js'],
    [
      'method_not_allowed',
      /takes GET, HEAD, PATCH, DELETE, not PUT/,
      '/v1/topics/t',
      { method: 'PUT', body: '{' },
    ],
    ['malformed_request', /percent-encoded/, '/v1/topics/%ff'],
    ['invalid_topic_name', /"a b" is not a valid topic name/, '/v1/topics/a%20b/records'],
    ['invalid_topic_name', /1 to 249/, `/v1/topics/${'a'.repeat(250)}`],
    ['invalid_topic_name', /1 to 249/, '/v1/topics/a%0A'],
    ['invalid_topic_name', /"\.\."/, ...topic('{"name":".."}')],
    ['invalid_parameter', /must have "name"/, ...topic('')],
    ['invalid_parameter', /must be a JSON object/, ...topic('null')],
    ['invalid_parameter', /"__proto__" is not a field/, ...topic('{"name":"t","__proto__":{}}')],
    ['invalid_parameter', /"partitions" must be a whole number/, ...topic('{"name":"t","partitions":1.5}')],
    ['invalid_parameter', /"config\/a" must be string, or/, ...topic('{"name":"t","config":{"a":null}}')],
    ['invalid_json', /line 1, column 2/, ...topic("{'name':'t'}")],
    ['invalid_parameter', /"wait" is not a query parameter.*waitMs/, `${RECORDS}?wait=1`],
    ['invalid_parameter', /"__proto__" is not a query parameter/, '/v1/topics?__proto__=1'],
    ['invalid_parameter', /"limit" must be >= 1/, `${RECORDS}?limit=0`],
    ['invalid_parameter', /"limit" must be a whole number/, `${RECORDS}?limit=`],
    ['invalid_parameter', /"limit" is given 2 times/, `${RECORDS}?limit=1&limit=2`],
    ['invalid_parameter', /"partitions\/1" must be a whole/, `${RECORDS}?partitions=0,x`],
    ['invalid_parameter', /one of all, 1, 0/, `${RECORDS}?acks=2`, posting('{"value":1}')],
    ['invalid_parameter', /not percent-encoded UTF-8/, `${RECORDS}?key=%ff`, posting('v')],
    ['invalid_cursor', /damaged/, '/v1/topics/t/read', posting('{"cursor":"abc"}')],
    ['empty_body', /empty/, RECORDS, { method: 'POST' }],
    ['unsupported_media_type', /"image\/png"/, RECORDS, posting('x', { 'content-type': 'image/png' })],
    ['unsupported_media_type', /"json"/, RECORDS, posting('x', { 'content-type': 'json' })],
    ['unsupported_media_type', /"lzma"/, RECORDS, posting('x', { 'content-encoding': 'lzma' })],
    ['invalid_encoding', /not valid gzip/, RECORDS, posting(gzipSync('{"value":1}').subarray(0, 20), gzip)],
    [
      'body_too_large',
      /once decompressed/,
      RECORDS,
      posting(gzipSync(Buffer.alloc(MAX_BODY_BYTES + 1)), gzip),
    ],
    ['body_too_large', /over 1 MiB/, ...topic(' '.repeat(8 * 1024 * 1024))],
    ['head_too_large', /POST \/v1/, `${RECORDS}?cursor=${'a'.repeat(MAX_HEAD_BYTES)}`],
    ['invalid_idempotency_key', /1 to 255/, RECORDS, posting('{"value":1}', { 'idempotency-key': '' })],
  ])('%s: %s', async (code, detail, path, init) => {
    const response = await call(path, init);
    expect(await response.json()).toMatchObject({
      code,
      detail: expect.stringMatching(detail),
      retriable: false,
    });
    expect(response.status).toBe(PROBLEM_STATUS[code]);
    expect(response.headers.get('content-type')).toMatch(/^application\/problem\+json/);
  });

  test.each(['hello', 'GET / HTTP/1.1\r\nConnection: close'])('for what is not HTTP: %j', async (head) => {
    expect(await exchange(`${head}\r\n\r\n`)).toMatch(/^HTTP\/1.1 400.*"code":"malformed_request"/s);
  });

  test('for a chunked body that outgrows its limit, on a connection that then closes', async () => {
    const head =
      'POST /v1/topics HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nConnection: close';
    const chunks = `10000\r\n${' '.repeat(0x10000)}\r\n`.repeat(200);
    expect(await exchange(`${head}\r\n\r\n${chunks}0\r\n\r\n`)).toMatch(/^HTTP\/1.1 413.*"body_too_large"/s);
  });

  test('with no broker, everything that needs one is 503 with Retry-After', async () => {
    const alone = await start({ bootstrap: `127.0.0.1:${(deadBroker.address() as AddressInfo).port}` });
    onTestFinished(() => alone.close());
    expect((await call('/healthz', {}, alone)).status).toBe(200);
    const paths = ['/readyz', '/v1/cluster', '/v1/topics', '/v1/topics/t', RECORDS];
    const calls = [
      ...paths.map((path) => call(path, {}, alone)),
      ...[{}, { 'idempotency-key': 'k' }].map((headers) =>
        call(RECORDS, posting('{"value":1}', headers), alone),
      ),
      // It needs no broker, but without one the gateway cannot know whether it needs a login.
      call('/v1/groups/g/release', posting('{}'), alone),
    ];
    for (const response of await Promise.all(calls)) {
      expect(await response.json()).toMatchObject({
        status: 503,
        code: 'brokers_unavailable',
        retriable: true,
      });
      expect(response.headers.get('retry-after')).toBe('1');
    }
  });
});

describe('pages on other sites', () => {
  const from = (origin: string, to?: Gateway) => call('/healthz', { headers: { origin } }, to);

  test.each(['localhost', 'LOCALHOST.:80', 'app.localhost:1', '10.0.0.7:8080', '[::1]:8080'])(
    'Host %s passes',
    async (host) => {
      expect(await withHost(host)).toMatch(/^HTTP\/1.1 200/);
    },
  );

  test.each(['a.example', 'localhost.a.example', '127.0.0.1.a.example', 'a.example@localhost'])(
    'Host %s is refused',
    async (host) => {
      expect(await withHost(host)).toMatch(/^HTTP\/1.1 403.*forbidden_host/s);
    },
  );

  test.each(['https://a.example', 'null', 'http://127.0.0.1:1'])('Origin %s is refused', async (origin) => {
    const response = await from(origin);
    expect(await response.json()).toMatchObject({ status: 403, code: 'forbidden_origin' });
    expect(response.headers.has('access-control-allow-origin')).toBe(false);
  });

  test("the gateway's own origin passes", async () => {
    expect((await from(`http://127.0.0.1:${gateway.address.port}`)).status).toBe(200);
  });

  test('configured hosts and origins pass, and no others', async () => {
    const open = await start({ allowedHosts: ['Gateway.example'], corsOrigins: ['https://App.example/'] });
    onTestFinished(() => open.close());
    expect(await withHost('gateway.example:8080', open)).toMatch(/^HTTP\/1.1 200/);
    expect(await withHost('other.example', open)).toMatch(/^HTTP\/1.1 403/);
    expect((await from('http://app.example', open)).status).toBe(403);

    const origin = 'https://app.example';
    const asking = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'POST' } };
    const answers = [
      await call(RECORDS, asking, open),
      await call('/nothing', { headers: { origin } }, open),
    ];
    expect(answers.map(({ status }) => status)).toEqual([204, 404]);
    for (const { headers } of answers) {
      expect(Object.fromEntries(headers)).toMatchObject({
        'access-control-allow-origin': origin,
        vary: 'Origin',
      });
    }
  });

  test('a setting that could never match stops start-up', async () => {
    await expect(start({ corsOrigins: ['app.example'] })).rejects.toThrow(/is not an origin/);
    await expect(start({ allowedHosts: ['http://a.example'] })).rejects.toThrow(/is not a host name/);
  });
});

describe('documentation', () => {
  test('/docs loads everything from the gateway', async () => {
    const page = await call('/docs');
    expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'self';/);
    const links = [...(await page.text()).matchAll(/(?:src|href)="(.*?)"/g)].map((match) => match[1]);
    expect(links.length).toBeGreaterThan(3);
    for (const link of [...links, '/docs/json']) {
      expect(link).toMatch(/^\/docs\//);
      const asset = await call(link);
      expect([asset.status, (await asset.text()).length > 0]).toEqual([200, true]);
    }
  });

  test('/ points the way', async () => {
    expect(await (await call('/')).json()).toHaveProperty(
      'docs',
      `http://127.0.0.1:${gateway.address.port}/docs`,
    );
  });
});

test("a port in use rejects with Node's error", async () => {
  await expect(start({ listen: gateway.address })).rejects.toHaveProperty('code', 'EADDRINUSE');
});
