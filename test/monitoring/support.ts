import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { repoRoot, startService } from '../support/index.ts';

type User = { username: string; password: string };
type Labels = Record<string, string | number>;

const LINE = /^([a-z_][a-z0-9_]*)(?:\{((?:\w+="(?:[^"\\\n]|\\["\\n])*",?)*)\})? (\S+)$/;

/** One answer of /metrics. Reading it fails on a line that is malformed, and on a series that comes twice. */
export class Scrape {
  readonly text: string;
  readonly types = new Map<string, string>();
  readonly series: { name: string; labels: Record<string, string>; value: number }[] = [];

  constructor(text: string) {
    this.text = text;
    const seen = new Set<string>();
    for (const line of text.split('\n')) {
      const [, typed, type] = /^# TYPE (\S+) (\S+)$/.exec(line) ?? [];
      const identity = typed ? `# ${typed}` : line.slice(0, line.lastIndexOf(' '));
      if (line === '' || line.startsWith('# HELP ')) continue;
      if (seen.has(identity)) throw new Error(`Given twice: ${line}`);
      seen.add(identity);
      if (typed) this.types.set(typed, type);
      else this.series.push(parseSeries(line));
    }
  }

  /** The values of the series that have all these labels. */
  all(name: string, labels: Labels = {}): number[] {
    const wanted = Object.entries(labels);
    return this.series
      .filter((one) => one.name === name && wanted.every(([key, value]) => one.labels[key] === String(value)))
      .map(({ value }) => value);
  }

  /** Undefined if there is no such series, so that an absent one never passes for 0. */
  sum(name: string, labels?: Labels): number | undefined {
    const values = this.all(name, labels);
    return values.length === 0 ? undefined : values.reduce((sum, value) => sum + value);
  }

  labelValues(name: string, label: string): string[] {
    return [
      ...new Set(this.series.filter((one) => one.name === name).map((one) => one.labels[label])),
    ].sort();
  }
}

function parseSeries(line: string) {
  const [, name, pairs = '', value] = LINE.exec(line) ?? [];
  if (name === undefined) throw new Error(`Not a series: ${line}`);
  const labels = [...pairs.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/gs)].map(([, key, escaped]) => [
    key,
    escaped.replace(/\\(.)/g, (_, char) => (char === 'n' ? '\n' : char)),
  ]);
  return { name, labels: Object.fromEntries(labels), value: Number(value) };
}

/** Several URLs give one scrape of them all, as Prometheus would sum them. */
export function scrape(...urls: string[]): Promise<Scrape> {
  return scrapeAs(undefined, ...urls);
}

export async function scrapeAs(user: User | undefined, ...urls: string[]): Promise<Scrape> {
  const [first, ...others] = await Promise.all(
    urls.map(async (url) => {
      const response = await fetch(new URL('/metrics', url), { headers: loginHeaders(user) });
      expect(response.status).toBe(200);
      expect(response.headers.get('content-type')).toContain('text/plain; version=0.0.4');
      return new Scrape(await response.text());
    }),
  );
  for (const other of others) first.series.push(...other.series);
  return first;
}

/** The manual's metrics, as `name type label,label`. */
export function documentedMetrics(): string[] {
  const sections = readFileSync(join(repoRoot, 'docs/reference/metrics.md'), 'utf8').split(/^## /m);
  return sections.flatMap((section) => {
    const common = /also has the label `(\w+)`/.exec(section)?.[1] ?? [];
    return [...section.matchAll(/^\| `(\w+_\w+)` +\|(?: (gauge|counter|histogram) +\|)?([^|]*)\|/gm)].map(
      ([, name, type = 'gauge', labels]) =>
        `${name} ${type} ${[...(labels.match(/\w+/g) ?? [])].concat(common).sort().join()}`,
    );
  });
}

function loginHeaders(user: User | undefined): Record<string, string> {
  if (user === undefined) return {};
  return { authorization: `Basic ${Buffer.from(`${user.username}:${user.password}`).toString('base64')}` };
}

export async function get(base: string, path: string, user?: User) {
  const response = await fetch(new URL(path, base), { headers: loginHeaders(user) });
  return { status: response.status, body: await response.text() };
}

/** `highwater metrics` in a process that lasts as long as the test. */
export async function ownMetrics(
  bootstrap: string,
  canaryIntervalMs = 0,
  { host = '127.0.0.1', args = [] as string[] } = {},
) {
  const daemon = await startService('metrics', {
    host,
    args: ['--bootstrap', bootstrap, '--canary-interval-ms', String(canaryIntervalMs), ...args],
  });
  onTestFinished(() => daemon.kill());
  return { daemon, url: daemon.url };
}
