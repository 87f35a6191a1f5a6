import { markdownTable } from '../test/support/table.ts';
import { type ServerName, serverNames } from './servers.ts';
import type { Figures } from './trial.ts';
import type { Workload } from './workloads.ts';

export interface Spread {
  median: number;
  min: number;
  max: number;
}

/** One figure across runs. `ratio` is Highwater's median over Kafka's, where both exist. */
export type Comparison = Partial<Record<ServerName, Spread>> & { ratio?: number };
export type Summary = Record<keyof Figures, Comparison>;
export type Runs = Record<ServerName, Partial<Figures>[]>;

export interface Result {
  workload: Workload;
  sizeMiB: number;
  /** The rate at which latency was measured. */
  offeredMiBPerSecond: number;
  summary: Summary;
  runs: Runs;
}

export interface Row {
  label: string;
  decimals: number;
}

const rows: Record<keyof Figures, Row> = {
  produceMiBPerSecond: { label: 'Produce, MiB/s', decimals: 0 },
  consumeMiBPerSecond: { label: 'Consume, MiB/s', decimals: 0 },
  produceServerCpu: { label: 'Server CPU to produce, s/GiB', decimals: 2 },
  consumeServerCpu: { label: 'Server CPU to consume, s/GiB', decimals: 2 },
  latencyP50Ms: { label: 'End to end, median, ms', decimals: 1 },
  latencyP99Ms: { label: 'End to end, p99, ms', decimals: 1 },
  peakMemoryMiB: { label: 'Peak memory, MiB', decimals: 0 },
  peakResidentSumMiB: { label: 'The same, with shared code counted in each process', decimals: 0 },
  readyMs: { label: 'Time to first record, ms', decimals: 0 },
  produceClientCpu: { label: 'Client CPU to produce, s/GiB', decimals: 2 },
  consumeClientCpu: { label: 'Client CPU to consume, s/GiB', decimals: 2 },
  warmUpSeconds: { label: 'Warm-up, s', decimals: 0 },
  compilerPercent: { label: "JVM's compilers, % of its CPU", decimals: 0 },
};
const figureNames = Object.keys(rows) as (keyof Figures)[];

export function spread(values: readonly number[]): Spread | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const below = sorted[Math.floor((sorted.length - 1) / 2)];
  const above = sorted[Math.floor(sorted.length / 2)];
  if (below === undefined || above === undefined) return undefined;
  return { median: (below + above) / 2, min: Math.min(...values), max: Math.max(...values) };
}

export function compareSamples(samplesOf: (server: ServerName) => readonly number[]): Comparison {
  const kafka = spread(samplesOf('kafka'));
  const highwater = spread(samplesOf('highwater'));
  const ratio = kafka && highwater && kafka.median > 0 ? highwater.median / kafka.median : undefined;
  return { kafka, highwater, ratio };
}

export function summarize(runs: Runs): Summary {
  const compare = (figure: keyof Figures): Comparison =>
    compareSamples((server) => runs[server].flatMap((figures) => figures[figure] ?? []));
  return Object.fromEntries(figureNames.map((figure) => [figure, compare(figure)])) as Summary;
}

export function formatTable(title: string, summary: Summary): string {
  return formatRows(
    title,
    figureNames
      .map((figure) => ({ ...rows[figure], ...summary[figure] }))
      .filter((row) => row.kafka ?? row.highwater),
  );
}

/** The figures that have a target, by their short names. */
export const headlineFigures = {
  produceMiBPerSecond: 'Produce',
  consumeMiBPerSecond: 'Consume',
  produceServerCpu: 'CPU to produce',
  consumeServerCpu: 'CPU to consume',
  latencyP99Ms: 'p99',
  peakMemoryMiB: 'Memory',
} as const;

/** Every workload's ratios. */
export function formatOverview(results: readonly Result[]): string {
  const figures = Object.keys(headlineFigures) as (keyof typeof headlineFigures)[];
  return markdownTable(
    ['Highwater / Kafka', ...Object.values(headlineFigures)],
    results.map(({ workload, summary }) => [
      workload.name,
      ...figures.map((figure) => summary[figure].ratio?.toFixed(2) ?? ''),
    ]),
  );
}

export function formatRows(title: string, figures: readonly (Row & Comparison)[]): string {
  const header = [title, 'Apache Kafka', 'Highwater', 'Ratio'];
  const body = figures.map(({ label, decimals, ...comparison }) => {
    const show = (value: number): string => value.toFixed(decimals);
    const cells = serverNames
      .map((server) => comparison[server])
      .map((cell) => (cell ? `${show(cell.median)} (${show(cell.min)} to ${show(cell.max)})` : ''));
    return [label, ...cells, comparison.ratio?.toFixed(2) ?? ''];
  });
  return markdownTable(header, body);
}
