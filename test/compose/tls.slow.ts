/** `npm run test:compose:tls`: a new stack with both overrides. */
import { randomBytes } from 'node:crypto';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { makeAuthority } from '../support/certificates.ts';
import { eventually, kcat, run, tempDir } from '../support/index.ts';
import { readAll } from './load.ts';
import { adminFlags, asAdmin, expectCanaryAndDemo, expectGuardedMonitoring } from './logins.ts';
import { instantValues, prometheus } from './prometheus.ts';
import {
  docker,
  HIGHWATER_SERVICES,
  HOST_BOOTSTRAP,
  logInOverHttp,
  PATIENT,
  PROJECT,
  Stack,
} from './stack.ts';

const RECORDS_URL = 'https://localhost:8080/v1/topics/sealed/records';

const stack = new Stack();
const password = randomBytes(16).toString('hex');
const folder = tempDir('tls');
const authority = await makeAuthority();
const trust = ['--cacert', authority.caFile];
const scrapeText = (): Promise<string> => asAdmin(password, ...trust, 'https://localhost:9308/metrics');

async function installCertificate(): Promise<string> {
  const { cert, key } = await authority.issue([...HIGHWATER_SERVICES, 'redis', 'localhost', '127.0.0.1']);
  for (const [name, pem] of Object.entries({ cert, key, ca: authority.ca })) {
    writeFileSync(join(folder, `${name}.pem`), pem);
    chmodSync(join(folder, `${name}.pem`), 0o644);
  }
  chmodSync(folder, 0o755);
  return cert;
}

beforeAll(async () => {
  await installCertificate();
  logInOverHttp(password);
  await stack.start(['docker-compose.auth.yml', 'docker-compose.tls.yml'], {
    HIGHWATER_ADMIN_PASSWORD: password,
    HIGHWATER_TLS_DIR: folder,
  });
  await stack.compose('--profile demo up --wait');
});
afterAll(() => stack.remove());
beforeEach(({ onTestFailed }) => {
  onTestFailed(async () => console.log(await stack.compose('--profile demo logs --no-color --tail 25')));
});

test('admin writes over HTTPS, and reads over the Kafka protocol and TLS', async () => {
  await asAdmin(password, ...trust, RECORDS_URL, '-d', '{"partition": 0, "value": "first"}');
  const login = [...adminFlags(password, 'SASL_SSL'), '-X', `ssl.ca.location=${authority.caFile}`];
  expect(await readAll('sealed', login)).toEqual(['0 0 first']);
});

test('nothing is served in plain text, or to an anonymous caller', async () => {
  const status = async (...args: string[]): Promise<string> =>
    (await run('curl', ['-s', '-o', '/dev/null', '-w', '%{http_code}', ...args])).stdout;
  expect(await status(...trust, RECORDS_URL)).toBe('401');
  for (const port of [8080, 9308]) expect(await status(`http://localhost:${port}/healthz`)).not.toBe('200');
  const list = ['-b', HOST_BOOTSTRAP, '-L', '-m', '2', ...adminFlags(password, 'SASL_PLAINTEXT')];
  expect((await kcat(list, { check: false })).code).toBe(1);
  const ping = 'docker compose exec -T redis redis-cli --user health --pass none ping';
  expect((await stack.shell(ping, false)).stdout).not.toContain('PONG');
});

test('the canary and the demo run, and Prometheus scrapes every service by HTTPS', async () => {
  await expectCanaryAndDemo(scrapeText);
  const everyOne = HIGHWATER_SERVICES.map(() => 1);
  await eventually(async () => expect(await instantValues('up')).toEqual(everyOne), PATIENT);
  const { activeTargets } = await prometheus('targets');
  expect(activeTargets.filter(({ scrapeUrl }) => !scrapeUrl.startsWith('https:'))).toEqual([]);
  await expectGuardedMonitoring(stack);
});

test('`highwater cluster` reaches the controllers', async () => {
  const retire = 'docker compose exec -T controller-1 highwater cluster retire 9';
  expect((await stack.shell(retire, false)).stderr).toMatch(/There is no broker 9/);
});

test('a renewed certificate is served without a restart', async () => {
  const cert = await installCertificate();
  for (const port of [8080, 9092, 9308]) {
    const show = `openssl s_client -connect 127.0.0.1:${port} </dev/null`;
    await eventually(async () => expect((await stack.shell(show, false)).stdout).toContain(cert), PATIENT);
  }
});

test('secrets whose volumes are deleted are replaced, and the data is kept', async () => {
  const before = await stack.secrets();
  await stack.compose('--profile demo down');
  const volumes = [
    'cluster-secret',
    'grafana-password',
    'metrics-password',
    'redis-controller-password',
    'redis-gateway-password',
  ];
  await docker('volume', 'rm', ...volumes.map((name) => `${PROJECT}_${name}`));
  await stack.compose('--profile demo up --wait');

  for (const secret of await stack.secrets()) expect(before).not.toContain(secret);
  await expectCanaryAndDemo(scrapeText);
  await expectGuardedMonitoring(stack);
  expect(await asAdmin(password, ...trust, RECORDS_URL)).toContain('"first"');
});

test('the health check fails once a service is not ready', async () => {
  // A check that timed out has the code -1.
  const latestExitCode = async (): Promise<number> => {
    const log = await docker('inspect', '-f', '{{json .State.Health.Log}}', `${PROJECT}-metrics-1`);
    return JSON.parse(log).at(-1).ExitCode;
  };
  await eventually(async () => expect(await latestExitCode()).toBe(0), PATIENT);
  await stack.compose('kill broker-1 broker-2 broker-3');
  await eventually(async () => expect(await latestExitCode()).toBe(1), PATIENT);
});
