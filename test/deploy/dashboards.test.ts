import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pages } from '../../deploy/grafana/src/index.ts';
import { overview } from '../../deploy/grafana/src/overview.ts';
import { dashboardsDir, type DashboardJson, metricsIn, panelsOf, readText, readYaml } from './files.ts';

const dashboards = pages.map(({ dashboard }) => dashboard as DashboardJson);
const panels = dashboards.flatMap(panelsOf);

test.each(pages)('the dashboard $name is what its source generates', async ({ name, dashboard }) => {
  await expect(`${JSON.stringify(dashboard, null, 2)}\n`).toMatchFileSnapshot(
    join(dashboardsDir, `${name}.json`),
  );
});

test('no dashboard is left without a source', () => {
  const generated = pages.map(({ name }) => `${name}.json`);
  expect(readdirSync(dashboardsDir).filter((file) => !generated.includes(file))).toEqual([]);
});

test('every panel has a description, a unit and a query', () => {
  const incomplete = panels.filter(
    ({ description, fieldConfig, targets }) => !description || !fieldConfig?.defaults.unit || !targets[0],
  );
  expect(incomplete.map(({ title }) => title)).toEqual([]);
});

test.each(dashboards)('the panels of $title fill its grid without overlapping', ({ panels }) => {
  const cells = panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    Array.from({ length: w * h }, (_, index) => (y + Math.floor(index / w)) * 24 + x + (index % w)),
  );
  expect(cells.sort((a, b) => a - b)).toEqual(cells.map((_, index) => index));
});

test('every metric in a query is documented', () => {
  const manual = readText('docs/reference/metrics.md');
  const used = new Set(panels.flatMap(({ targets }) => targets.flatMap(({ expr }) => metricsIn(expr))));
  expect(used).toContain('kafka_consumergroup_lag');
  expect([...used].filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

test('Grafana is pointed at the dashboards, and at Prometheus with its scrape interval', () => {
  const { grafana } = readYaml('docker-compose.yml').services;
  const [provider] = readYaml('deploy/grafana/provisioning/dashboards/highwater.yml').providers;
  const [source] = readYaml('deploy/grafana/provisioning/datasources/prometheus.yml').datasources;
  const home: string = grafana.environment.GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH;

  expect(grafana.volumes).toContain(`./deploy/grafana/dashboards:${provider.options.path}:ro,z`);
  expect(home).toBe(`${provider.options.path}/${overview.name}.json`);
  expect(source.jsonData.timeInterval).toBe(
    readYaml('deploy/prometheus/prometheus.yml').global.scrape_interval,
  );
});
