import { expect, test } from 'vitest';
import { readYaml } from './files.ts';

test('the settings for TLS differ from the plain ones only in how each job connects', () => {
  const plain = readYaml('deploy/prometheus/prometheus.yml');
  const overTls = { scheme: 'https', tls_config: { ca_file: '/tls/ca.pem' } };
  expect(readYaml('deploy/prometheus/prometheus.tls.yml')).toEqual({
    ...plain,
    scrape_configs: plain.scrape_configs.map((job) => ({ ...job, ...overTls })),
  });
});
