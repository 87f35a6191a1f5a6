import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeWith, repoRoot, run } from '../support/index.ts';
import { metricsIn, readAlerts, readText, readYaml } from './files.ts';

const alerts = readAlerts();
const names = alerts.map(({ alert }) => alert).sort();

test('each alert has a case in which it fires', () => {
  const checks = readYaml('deploy/prometheus/alerts.test.yml').tests.flatMap((one) => one.alert_rule_test);
  const firing = new Set(checks.filter((check) => check.exp_alerts).map(({ alertname }) => alertname));
  expect([...firing].sort()).toEqual(names);
});

test('every metric in an alert is documented', () => {
  const manual = readText('docs/reference/metrics.md');
  const used = alerts.flatMap(({ expr }) => metricsIn(expr));
  expect(used).toContain('highwater_canary_up');
  expect(used.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

describeWith(['promtool'], 'promtool', () => {
  test.each(['check config prometheus.yml', 'test rules alerts.test.yml'])('%s', async (args) => {
    const { code, stdout, stderr } = await run('promtool', args.split(' '), {
      cwd: join(repoRoot, 'deploy/prometheus'),
    });
    expect(code, stdout + stderr).toBe(0);
  });
});
