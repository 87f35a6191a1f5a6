import { parseArgs } from 'node:util';
import { type ServerName, serverNames } from './servers.ts';
import type { Pace } from './trial.ts';
import { baseline, type Workload, workloads } from './workloads.ts';

export const usage = `Usage: npm run bench -- [options]

  --workload NAME  repeatable; all of them unless given. One of: ${workloads.map(({ name }) => name).join(', ')}
  --runs N         runs of each server (default 5)
  --size-mib N     MiB of records in a run (default: what the slower server writes in about 3 s)
  --quick          one short run, of the baseline unless --workload is given
  --server NAME    run only ${serverNames.join(' or ')}
  --json FILE      also write every run's figures to FILE
  --chart FILE     also draw the ratios in FILE, as SVG`;

export interface CommonOptions {
  help: boolean;
  servers: ServerName[];
  runs: number;
  jsonFile: string | undefined;
}

export interface Options extends CommonOptions {
  workloads: Workload[];
  sizeMiB: number | undefined;
  pace: Pace;
  chartFile: string | undefined;
}

/** On two cores, three Kafka brokers spend most of five minutes compiling. */
const fullPace: Pace = {
  produceSeconds: 3,
  consumeSeconds: 1.5,
  latencySeconds: 4,
  minWarmUpSeconds: 30,
  maxWarmUpSeconds: 300,
};
const quickPace: Pace = {
  produceSeconds: 2,
  consumeSeconds: 1,
  latencySeconds: 2,
  minWarmUpSeconds: 15,
  maxWarmUpSeconds: 150,
};

/** The pace for servers that another workload has warmed already. */
export function followingPace(pace: Pace): Pace {
  return {
    ...pace,
    minWarmUpSeconds: pace.minWarmUpSeconds / 5,
    maxWarmUpSeconds: pace.maxWarmUpSeconds / 5,
  };
}

export const commonFlags = {
  runs: { type: 'string' },
  server: { type: 'string' },
  json: { type: 'string' },
  help: { type: 'boolean', default: false },
} as const;

export function count(flag: string, text: string | undefined, max: number): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d*$/.test(text) && Number(text) <= max) return Number(text);
  throw new Error(`${flag} must be a whole number from 1 to ${max}, not "${text}"`);
}

function findWorkload(name: string): Workload {
  const found = workloads.find((workload) => workload.name === name);
  if (found === undefined) throw new Error(`There is no workload "${name}". --help lists them.`);
  return found;
}

export function commonOptions(
  values: { runs?: string; server?: string; json?: string; help: boolean },
  defaultRuns: number,
): CommonOptions {
  const servers = serverNames.filter((name) => name === (values.server ?? name));
  if (servers.length === 0) throw new Error(`--server must be ${serverNames.join(' or ')}`);
  const runs = count('--runs', values.runs, 1000) ?? defaultRuns;
  return { help: values.help, servers, runs, jsonFile: values.json };
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      ...commonFlags,
      workload: { type: 'string', multiple: true },
      'size-mib': { type: 'string' },
      chart: { type: 'string' },
      quick: { type: 'boolean', default: false },
    },
  });
  const { quick } = values;
  return {
    ...commonOptions(values, quick ? 1 : 5),
    workloads: [...new Set(values.workload?.map(findWorkload) ?? (quick ? [baseline] : workloads))],
    sizeMiB: count('--size-mib', values['size-mib'], 2 ** 20),
    pace: quick ? quickPace : fullPace,
    chartFile: values.chart,
  };
}
