/** What changes under a running gateway: whether logins are required, and its certificate. */
import { once } from 'node:events';
import { copyFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { createLogger, TlsFiles } from '@highwater/runtime';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../../services/gateway/src/index.ts';
import { makeAuthority, tlsArgs } from '../support/certificates.ts';
import { describeWith, eventually, freePort, startHighwater, uniqueName } from '../support/index.ts';
import { ADMIN, startSecureHighwater } from '../support/security.ts';
import { startTestGateway } from './api.ts';
import { Visitor } from './auth-api.ts';

test('a gateway follows authentication on and off, and lets nobody in while it cannot know', async () => {
  const server = await startHighwater();
  const { gateway, api } = await startTestGateway(server.bootstrap);
  onTestFinished(() => Promise.all([gateway.close(), server.kill()]).then(() => undefined));
  const [nobody, admin] = [new Visitor(api.url), new Visitor(api.url, ADMIN)];
  const impostor = new Visitor(api.url, { username: 'admin', password: 'wrong' });
  const foreignHost = () => nobody.call('GET /healthz', undefined, { host: 'gateway.example' });

  const topic = await impostor.topicWith('open');
  const instance = await nobody.instance(uniqueName('group'), { topics: [topic] });
  const stream = await nobody.stream(topic);
  const [subscription, produce] = [`GET ${instance}/subscription`, `POST /v1/topics/${topic}/records`];
  expect((await foreignHost()).status).toBe(403);

  await server.stop();
  expect((await nobody.call(subscription)).status).toBe(503);

  await server.restart({ env: { HIGHWATER_ADMIN_PASSWORD: ADMIN.password } });
  expect((await nobody.call(produce, { value: 'late' })).status).toBe(401);
  expect((await nobody.call(subscription)).status).toBe(401);
  expect(await stream.problem()).toMatchObject({ code: 'not_authenticated' });
  expect((await impostor.call(subscription)).status).toBe(401);
  expect((await admin.call(subscription)).status).toBe(404);
  expect((await admin.ok(produce, { value: 'closed' })).records).toEqual([{ partition: 0, offset: 1 }]);
  expect((await foreignHost()).status).toBe(200);
  await nobody.ok('GET /readyz');

  await server.restart({ env: {}, args: ['--disable-authentication'] });
  await impostor.ok(subscription);
  for (const visitor of [nobody, admin]) await visitor.ok(produce, { value: 'open again' });
  expect((await foreignHost()).status).toBe(403);
});

describeWith(['openssl'], 'HTTPS', () => {
  test('dev serves logins over it, reaches its brokers by TLS, and gives out https URLs', async () => {
    const authority = await makeAuthority();
    const server = await startSecureHighwater({
      brokers: 3,
      args: tlsArgs(await authority.issue(), authority),
    });
    onTestFinished(() => server.kill());
    const url = server.httpUrl.replace('http:', 'https:');
    const admin = new Visitor(url, ADMIN, { ca: authority.ca });

    const stream = await admin.stream(await admin.topicWith('private'), 'from=earliest');
    await eventually(() => stream.text().includes('private'));
    expect((await admin.ok('POST /consumers/g', { name: 'i' })).base_uri).toBe(
      `${url}/consumers/g/instances/i`,
    );
    expect((await admin.ok('GET /')).docs).toBe(`${url}/docs`);
    expect((await admin.call('GET /docs')).status).toBe(200);
    expect((await new Visitor(url, undefined, { ca: authority.ca }).call('GET /v1/topics')).status).toBe(401);
    await expect(new Visitor(url).call('GET /healthz')).rejects.toThrow(/certificate/);
    await expect(new Visitor(url.replace('https:', 'http:')).call('GET /healthz')).rejects.toThrow(
      /hang up|ECONNRESET/,
    );
  });

  test('a replaced certificate is served without a restart, and an unfinished handshake holds up no shutdown', async () => {
    const [before, after] = await Promise.all([makeAuthority(), makeAuthority()]);
    const [served, next] = await Promise.all([before.issue(), after.issue()]);
    const logger = createLogger({ level: 'error' });
    const tls = await TlsFiles.open({ cert: served.certFile, key: served.keyFile }, logger, 20);
    onTestFinished(() => tls.close());
    const bootstrap = `127.0.0.1:${await freePort()}`;
    const gateway = await startGateway({ listen: { host: '127.0.0.1', port: 0 }, bootstrap, logger, tls });
    onTestFinished(() => gateway.close());
    const { port } = gateway.address;
    const healthFor = ({ ca }) =>
      new Visitor(`https://127.0.0.1:${port}`, undefined, { ca }).ok('GET /healthz');

    await healthFor(before);
    await expect(healthFor(after)).rejects.toThrow(/certificate/);
    await Promise.all([copyFile(next.certFile, served.certFile), copyFile(next.keyFile, served.keyFile)]);
    await eventually(() => healthFor(after));

    const silent = connect(port, '127.0.0.1').resume();
    await once(silent, 'connect');
    await expect(healthFor(before)).rejects.toThrow(/certificate/);
    await Promise.all([gateway.close(), once(silent, 'close')]);
  });
});
