import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { code, codeBlock, contents, page, plain, sentence, table } from './markdown.ts';
import { ROOT, SOURCES } from './source.ts';

/** The file that defines each metric, which is wherever its name stands before a help text. */
export const METRIC_PATHS = new Map(
  [...SOURCES].flatMap(([path, text]) =>
    [...text.matchAll(/\(\s*'((?:highwater|kafka)_\w+)',\s*['"`]/g)].map(
      ([, name = '']) => [name, path] as const,
    ),
  ),
);

const WORKSPACES = {
  Brokers: 'services/broker/',
  Controllers: 'services/controller/',
  Gateways: 'services/gateway/',
  'The metrics service': 'services/metrics/',
  'Every process': 'packages/',
};

/** Those of prom-client's defaults that the dashboards and alerts use. A scrape's own depend on the platform. */
const LIBRARY_METRICS: readonly Metric[] = [
  [
    'nodejs_eventloop_lag_max_seconds',
    'gauge',
    [],
    'The longest delay of the event loop since the last scrape.',
  ],
  ['nodejs_eventloop_lag_p99_seconds', 'gauge', [], 'Its 99th percentile. An idle process reads about 0.01.'],
  ['nodejs_gc_duration_seconds', 'histogram', ['kind'], 'Pauses to collect garbage.'],
  ['nodejs_heap_size_used_bytes', 'gauge', [], 'The JavaScript heap.'],
  ['process_cpu_seconds_total', 'counter', [], 'CPU time.'],
  ['process_max_fds', 'gauge', [], 'The limit on open files and sockets, on Linux.'],
  ['process_open_fds', 'gauge', [], 'Open files and sockets, on Linux.'],
  ['process_resident_memory_bytes', 'gauge', [], 'Resident memory.'],
  ['process_start_time_seconds', 'gauge', [], 'When the process started.'],
];

type Metric = readonly [name: string, type: string, labels: readonly string[], help: string];

export function metricsPage(scrape: string): string {
  return page('Metrics and alerts', "the services' scrapes and deploy/prometheus/alerts.yml", [
    'Every service serves its series on `/metrics`. [Monitoring](../monitoring.md) says how to scrape them. The ' +
      "`kafka_` series have the names and labels of kafka_exporter's.",
    contents([...Object.keys(WORKSPACES), 'Alerts']),
    ...Object.entries(WORKSPACES).flatMap(([heading, workspace]) => {
      const names = [...METRIC_PATHS].filter(([, path]) => path.startsWith(workspace)).map(([name]) => name);
      const metrics = names.sort().map((name) => metricIn(scrape, name));
      return [
        `## ${heading}`,
        ...metricBlocks([...metrics, ...(workspace === 'packages/' ? LIBRARY_METRICS : [])]),
      ];
    }),
    '## Alerts',
    '`deploy/prometheus/alerts.yml` holds these rules. They expect one cluster, scraped by jobs whose names start ' +
      'with `highwater-`.',
    ...alertBlocks(),
  ]);
}

function metricIn(scrape: string, name: string): Metric {
  const after = (start: string): string => new RegExp(`^${start}(.*)`, 'm').exec(scrape)?.[1] ?? '';
  const labels = after(`${name}(?:_count)?\\{`).match(/\w+(?==")/g) ?? [];
  return [name, after(`# TYPE ${name} `), labels, after(`# HELP ${name} `)];
}

function metricBlocks(metrics: readonly Metric[]): string[] {
  const common = metrics[0]?.[2].find((label) => metrics.every(([, , labels]) => labels.includes(label)));
  return [
    common === undefined ? '' : `Every series also has the label ${code(common)}.`,
    table(
      ['Metric', 'Type', 'Labels', 'Meaning'],
      metrics.map(([name, type, labels, help]) => [
        code(name),
        type,
        labels
          .filter((label) => label !== common)
          .map(code)
          .join(', '),
        plain(help),
      ]),
    ),
  ];
}

interface Rule {
  readonly alert: string;
  readonly expr: string;
  readonly for?: string;
  readonly labels: { readonly severity: string };
  readonly annotations: { readonly summary: string };
}

function alertBlocks(): string[] {
  const text = readFileSync(join(ROOT, 'deploy/prometheus/alerts.yml'), 'utf8');
  const { groups } = parse(text) as { groups: { rules: Rule[] }[] };
  const ruleTexts = text.split('- alert: ').slice(1);
  return groups
    .flatMap(({ rules }) => rules)
    .flatMap(({ alert, expr, for: delay, labels, annotations }, index) => {
      const [remedy] = /(?:^ *#.*\n)+(?= *annotations:)/m.exec(ruleTexts[index] ?? '') ?? [];
      if (remedy === undefined)
        throw new Error(`${alert} needs its remedy, as a comment above its annotations`);
      const summary = annotations.summary.replace(/\{\{ \$(?:labels\.)?(\w+).*?\}\}/g, (_, name: string) =>
        code(name.toUpperCase()),
      );
      return [
        `### ${alert}`,
        `**${sentence(labels.severity)}** ${summary} It fires ${delay === undefined ? 'as soon as this holds' : `once this has held for ${delay}`}:`,
        codeBlock('promql', expr),
        remedy
          .replace(/^ *# /gm, '')
          .replace(/\bdocs\/([\w-]+\.md(?:#[\w-]+)?)/g, '[$1](../$1)')
          .trim(),
      ];
    });
}
