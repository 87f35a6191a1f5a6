/** For a stack that has authentication on. */
import { expect } from 'vitest';
import { eventually, run } from '../support/index.ts';
import { instantValues } from './prometheus.ts';
import { http, parseSamples, PATIENT, type Stack, valuesOf } from './stack.ts';

/** What kcat needs to log in as admin. */
export function adminFlags(password: string, protocol: 'SASL_PLAINTEXT' | 'SASL_SSL'): string[] {
  return [
    `security.protocol=${protocol}`,
    'sasl.mechanisms=SCRAM-SHA-256',
    'sasl.username=admin',
    `sasl.password=${password}`,
  ].flatMap((setting) => ['-X', setting]);
}

/** Runs curl. Rejects unless the status is 2xx. */
export async function asAdmin(password: string, ...args: string[]): Promise<string> {
  const flags = ['--silent', '--show-error', '--fail-with-body', '--user', `admin:${password}`];
  return (await run('curl', [...flags, ...args], { check: true })).stdout;
}

/** Waits for a new probe through each broker, and for new records and a new commit from the demo. */
export async function expectCanaryAndDemo(scrapeText: () => Promise<string>): Promise<void> {
  const counts = async (): Promise<number[]> => {
    const samples = parseSamples(await scrapeText());
    expect(valuesOf(samples, 'highwater_cluster_scrape_complete')).toEqual([1]);
    expect(valuesOf(samples, 'highwater_canary_up')).toEqual([1, 1, 1]);
    const found = [
      ...valuesOf(samples, 'highwater_canary_probes_total', { result: 'ok' }),
      ...valuesOf(samples, 'kafka_consumergroup_current_offset_sum', { consumergroup: 'demo-search' }),
    ];
    expect(found).toHaveLength(4);
    return found;
  };
  const before = await eventually(counts, PATIENT);
  await eventually(async () => {
    for (const [index, count] of (await counts()).entries()) expect(count).toBeGreaterThan(before[index]);
  }, PATIENT);
}

export async function anonymousStatus(port: number, path: string): Promise<number> {
  return (await fetch(`http://127.0.0.1:${port}${path}`)).status;
}

/** Prometheus gets every series, and it and Grafana show them only after a login. Call `logInOverHttp` first. */
export async function expectGuardedMonitoring(stack: Stack): Promise<void> {
  await eventually(async () => {
    // These come from the latest scrape of each, and the demo has committed by then.
    expect(await instantValues('count(highwater_series_withheld == 0)')).toEqual([7]);
    expect(await instantValues('count(kafka_consumergroup_lag{consumergroup="demo-search"})')).toEqual([6]);
  }, PATIENT);
  for (const path of ['/api/v1/label/topic/values', '/federate', '/alerts'])
    expect(await anonymousStatus(9090, path), path).toBe(401);

  const password = await stack.compose(
    'run --rm --no-deps -T --entrypoint cat secrets /secrets/grafana/password',
  );
  const headers = { authorization: `Basic ${btoa(`grafana:${password}`)}` };
  expect((await fetch('http://127.0.0.1:9090/api/v1/labels', { headers })).status).toBe(200);
  if (!stack.hasGrafana) return;
  const labels = '/api/datasources/proxy/uid/prometheus/api/v1/label/topic/values';
  expect(await anonymousStatus(3000, labels)).toBe(401);
  expect((await http(3000, labels)).data).toContain('demo-clicks');
}
