/** For a stack that has authentication on. */
import { expect } from 'vitest';
import { eventually, run } from '../support/index.ts';
import { parseSamples, PATIENT, valuesOf } from './stack.ts';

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
