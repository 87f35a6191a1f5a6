import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { systemNetwork, TlsNetwork } from '@highwater/transport';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { describeWith, eventually, makeAuthority } from '../../../test/support/index.ts';

const LINK_OPTIONS = { maxFrameBytes: 32 * 1024 * 1024, lendFrames: true };

function framed(body: Buffer): Buffer[] {
  const prefix = Buffer.alloc(4);
  prefix.writeInt32BE(body.length);
  return [prefix, Buffer.from(body)];
}

/** Sends each frame back, and keeps why each link closed. */
async function echoServer(network) {
  const links = [];
  const closes = [];
  const listener = await network.listen({ host: '127.0.0.1', port: 0 }, LINK_OPTIONS, (link) => {
    links.push(link);
    link.start({ onFrame: (frame) => link.send(framed(frame)), onClose: (error) => closes.push(error) });
  });
  onTestFinished(() => {
    listener.close();
    for (const link of links) link.close();
  });
  const firstClose = () => eventually(() => closes.length > 0).then(() => closes[0]);
  return { address: listener.address, links, closes, firstClose };
}

async function connect(network, address) {
  const link = await network.connect(address, LINK_OPTIONS, 10_000);
  onTestFinished(() => link.close());
  const waiting = [];
  link.start({
    onFrame: (frame) => waiting.shift().resolve(Buffer.from(frame)),
    onClose: (error) => waiting.splice(0).forEach(({ reject }) => reject(error)),
  });
  return (body: Buffer): Promise<Buffer> =>
    new Promise((resolve, reject) => {
      waiting.push({ resolve, reject });
      link.send(framed(body));
    });
}

describeWith(['openssl'], 'TlsNetwork', () => {
  let authority, certificate, client;
  const server = (options?) => echoServer(new TlsNetwork({ current: certificate }, options));
  beforeAll(async () => {
    authority = await makeAuthority();
    certificate = await authority.issue();
    client = new TlsNetwork({ current: { ca: authority.ca } });
  });

  test('carries pipelined frames of every size intact', async () => {
    const echo = await connect(client, (await server()).address);
    const bodies = [1, 16_380, 16_384, 70_000, 3_000_000, 5, 12_000_000].map((size) => randomBytes(size));
    const answers = await Promise.all(bodies.map(echo));
    expect(answers.map((answer, index) => answer.equals(bodies[index]))).toEqual(bodies.map(() => true));
  });

  test('refuses a certificate from another authority, whatever the environment says', async () => {
    const { address } = await server();
    process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';
    onTestFinished(() => void delete process.env.NODE_TLS_REJECT_UNAUTHORIZED);
    for (const current of [{}, { ca: (await makeAuthority()).ca }]) {
      await expect(connect(new TlsNetwork({ current }), address)).rejects.toMatchObject({
        code: 'TLS_FAILED',
        message: expect.stringContaining('its TLS certificate is not trusted'),
      });
    }
  });

  test('checks the host, or the server name in its place', async () => {
    const { address } = await echoServer(new TlsNetwork({ current: await authority.issue(['kafka.test']) }));
    await expect(connect(client, address)).rejects.toMatchObject({
      code: 'TLS_FAILED',
      message: 'its TLS certificate is not for 127.0.0.1: it has DNS:kafka.test',
    });
    const named = (servername) => new TlsNetwork({ current: { ca: authority.ca } }, { servername });
    await expect(connect(named('other.test'), address)).rejects.toThrow('not for other.test');
    const echo = await connect(named('kafka.test'), address);
    expect(String(await echo(Buffer.from('hi')))).toBe('hi');
  });

  test('refuses versions before 1.2', async () => {
    const { address, firstClose } = await server();
    const old = { minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'DEFAULT:@SECLEVEL=0' } as const;
    const [error] = await once(tls.connect({ ...address, ...old, ca: authority.ca }), 'error');
    expect(error.message).toMatch(/protocol version|disconnected/);
    expect((await firstClose()).message).toBe('TLS failed (unsupported protocol)');
  });

  test('says so when only one side speaks TLS', async () => {
    const secure = await server();
    const echo = await connect(systemNetwork, secure.address);
    await expect(echo(Buffer.from('hi'))).rejects.toThrow('TLS');
    expect((await secure.firstClose()).message).toBe('the client does not speak TLS, and this port does');

    const plain = await echoServer(systemNetwork);
    await expect(connect(client, plain.address)).rejects.toThrow('does not speak TLS');
    expect((await plain.firstClose()).message).toContain('TLS');
  });

  test.each([
    ['never starts', []],
    ['stops halfway', [0x16, 0x03, 0x01]],
  ])('hands over a link at accept, and closes it if the handshake %s', async (_, bytes) => {
    const { address, links, firstClose } = await server({ handshakeTimeoutMs: 200 });
    const socket = net.connect(address).resume();
    socket.write(Buffer.from(bytes));
    await once(socket, 'close');
    expect(links).toHaveLength(1);
    expect((await firstClose()).message).toBe('the TLS handshake took more than 200 ms');
  });

  test('closes a link that is sent a bad record after the handshake', async () => {
    const { address, firstClose } = await server();
    const upstream = net.connect(address).on('error', () => undefined);
    const relay = net.createServer((socket) =>
      socket
        .on('error', () => undefined)
        .pipe(upstream)
        .pipe(socket),
    );
    onTestFinished(() => void relay.close());
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    const echo = await connect(client, { host: '127.0.0.1', port: relay.address().port });
    await echo(Buffer.from('hi'));
    // Only the server may end this connection.
    upstream.unpipe().write(Buffer.concat([Buffer.from([0x17, 0x03, 0x03, 0x00, 0x20]), Buffer.alloc(0x20)]));
    expect(await firstClose()).toMatchObject({ code: 'TLS_FAILED' });
  });

  test('notices a client that leaves, before the handshake or after', async () => {
    const { address, closes } = await server();
    net.connect(address).end().resume();
    const socket = tls.connect({ ...address, ca: authority.ca }, () => socket.end()).resume();
    await eventually(() => closes.length === 2, { timeoutMs: 5000 });
    expect(closes).toEqual([undefined, undefined]);
  });

  test('uses a new certificate for new connections, and keeps the open ones', async () => {
    const source = { current: certificate };
    const { address } = await echoServer(new TlsNetwork(source));
    const echo = await connect(client, address);
    source.current = await (await makeAuthority()).issue();
    await expect(connect(client, address)).rejects.toMatchObject({ code: 'TLS_FAILED' });
    expect(String(await echo(Buffer.from('hi')))).toBe('hi');
  });
});
