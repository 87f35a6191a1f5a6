import { markdownTable } from '../../test/support/table.ts';
import { spread } from '../report.ts';
import { type ContenderName, contenders } from './contenders.ts';
import type { Figures } from './trial.ts';

/** Each contender's runs, in the order of the rounds. */
export type Results = Map<ContenderName, Figures[]>;

interface Column {
  readonly title: string;
  readonly decimals: number;
  readonly samplesOf: (runs: readonly Figures[]) => number[];
}

const VARIANTS: readonly ContenderName[] = ['no-pool', 'no-batching'];
const OURS = { 'send-all': '`sendAll`', send: '`send`' } as const;

function figure(title: string, decimals: number, name: keyof Figures, unit = 1): Column {
  return { title, decimals, samplesOf: (runs) => runs.map((run) => (run[name] ?? NaN) / unit) };
}

/** Taken within each round, since the machine's speed may drift between them. */
function ratio(title: string, ours: readonly Figures[]): Column {
  return {
    title,
    decimals: 2,
    samplesOf: (runs) =>
      runs === ours
        ? []
        : runs.map((run, round) => (ours[round]?.recordsPerSecond ?? NaN) / run.recordsPerSecond),
  };
}

function cell({ decimals, samplesOf }: Column, runs: readonly Figures[]): string {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const show = (value: number): string => value.toLocaleString('en-US', digits);
  const found = spread(samplesOf(runs));
  return found ? `${show(found.median)} (${show(found.min)} to ${show(found.max)})` : '';
}

function table(rows: readonly [ContenderName, Figures[]][], columns: readonly Column[]): string {
  const header = ['Producer', ...columns.map(({ title }) => title)];
  const body = rows.map(([name, runs]) => [
    contenders[name].label,
    ...columns.map((each) => cell(each, runs)),
  ]);
  return markdownTable(header, body);
}

export function formatResults(results: Results): string {
  const rate = figure('Thousand records/s', 0, 'recordsPerSecond', 1000);
  const clientCpu = figure('Client CPU, s/million', 2, 'clientCpuSecondsPerMillion');
  const ratios = (['send-all', 'send'] as const).flatMap((name) => {
    const runs = results.get(name);
    return runs === undefined ? [] : ratio(`${OURS[name]} over this`, runs);
  });
  const speeds = table(
    [...results].filter(([name]) => !VARIANTS.includes(name)),
    [rate, clientCpu, figure('Server CPU, s/million', 2, 'serverCpuSecondsPerMillion'), ...ratios],
  );
  const savings = table(
    [...results].filter(([, runs]) => runs[0]?.requestsPer100k !== undefined),
    [
      figure('Buffers, B/record', 1, 'bufferBytesPerRecord'),
      figure('Heap, B/record', 0, 'heapBytesPerRecord'),
      figure('GC, ms/million', 0, 'gcMsPerMillion'),
      figure('Requests/100,000', 0, 'requestsPer100k'),
      clientCpu,
      rate,
    ],
  );
  const hasRows = (text: string): boolean => text.split('\n').length > 2;
  return [speeds, savings].filter(hasRows).join('\n\n');
}
