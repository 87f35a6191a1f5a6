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

test("Grafana's source with a login differs from the plain one in nothing else", () => {
  const sourcesIn = (folder: string) =>
    readYaml(`deploy/grafana/provisioning/${folder}/prometheus.yml`).datasources;
  const secureJsonData = { basicAuthPassword: '$__file{/secrets/grafana/password}' };
  const login = { basicAuth: true, basicAuthUser: 'grafana', secureJsonData };
  expect(sourcesIn('datasources-auth')).toEqual([{ ...sourcesIn('datasources')[0], ...login }]);
});
