/** The options, heading and results file of a benchmark that runs Highwater alone. */
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem } from 'node:os';
import { spread } from '../report.ts';

export const sharedFlags = {
  part: { type: 'string', multiple: true },
  runs: { type: 'string' },
  json: { type: 'string' },
  help: { type: 'boolean', default: false },
} as const;

/** The parts that `names` ask for, or all of them. */
export function pickParts<Part>(parts: Record<string, Part>, names = Object.keys(parts)): [string, Part][] {
  return [...new Set(names)].map((name) => {
    const part = Object.hasOwn(parts, name) ? parts[name] : undefined;
    if (part === undefined) throw new Error(`There is no part "${name}". --help lists them.`);
    return [name, part];
  });
}

/** Prints the heading. Returns the function that adds a part's results to `jsonFile`. */
export function begin(options: object, jsonFile: string | undefined): (part: string, result: object) => void {
  if (process.platform !== 'linux') throw new Error('The benchmark reads /proc, so it needs Linux.');
  const machine = {
    cpu: `${availableParallelism()} cores of ${cpus()[0]?.model ?? 'an unknown CPU'}`,
    memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    kernel: `Linux ${release()}`,
    node: `Node ${process.versions.node}`,
  };
  const results: Record<string, object> = {};
  const report = { date: new Date().toISOString(), machine, options, results };
  const save = (): void => {
    if (jsonFile !== undefined) writeFileSync(jsonFile, `${JSON.stringify(report, null, 2)}\n`);
  };
  // A path that cannot be written should fail now, not after the runs.
  save();
  console.log(`${Object.values(machine).join(', ')}. Cells are median (lowest to highest).`);
  return (part, result) => {
    results[part] = result;
    save();
  };
}

export function formatSpread(samples: readonly number[], decimals: number): string {
  const cell = spread(samples);
  if (cell === undefined) return '';
  const show = (value: number): string => value.toFixed(decimals);
  return samples.length === 1
    ? show(cell.median)
    : `${show(cell.median)} (${show(cell.min)} to ${show(cell.max)})`;
}
