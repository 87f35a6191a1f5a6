/**
 * `npm run bench:start` times a test's cluster from nothing to ready, to a first record, and to gone, beside Apache
 * Kafka.
 */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { Producer } from '@highwater/client';
import { repoRoot } from '../test/support/paths.ts';
import { missingPrograms } from '../test/support/programs.ts';
import { run } from '../test/support/run.ts';
import { spread } from './report.ts';
import { prepareServer } from './servers.ts';

const BROKERS = 3;
const MAX_RUNS = 100;
const KAFKA_RUNS = 3;

/** A new process for each run, so that loading the package counts. */
const PROGRAM = `
  const startMs = performance.now();
  const { Producer, startCluster } = await import(process.argv[1]);
  const cluster = await startCluster({ brokers: ${BROKERS} });
  const readyMs = performance.now() - startMs;
  const producer = new Producer({ bootstrap: cluster.bootstrap });
  await producer.send('first', { value: 'x' });
  const firstRecordMs = performance.now() - startMs;
  await producer.close();
  const closingMs = performance.now();
  await cluster.close();
  console.log(JSON.stringify({ readyMs, firstRecordMs, closeMs: performance.now() - closingMs }));
`;

interface Times {
  readonly readyMs: number;
  readonly firstRecordMs: number;
  readonly closeMs: number;
}

async function timeHighwater(): Promise<Times> {
  const index = pathToFileURL(join(repoRoot, 'dist', 'index.js')).href;
  const args = ['--input-type=module', '--eval', PROGRAM, index];
  return JSON.parse((await run(process.execPath, args, { check: true })).stdout) as Times;
}

async function timeKafka(): Promise<Times> {
  const server = await prepareServer.kafka(BROKERS, {
    'default.replication.factor': BROKERS,
    'num.partitions': 3,
  });
  const producer = new Producer({ bootstrap: server.bootstrap });
  try {
    const startMs = performance.now();
    await server.start();
    const readyMs = performance.now() - startMs;
    await producer.send('first', { value: 'x' });
    const firstRecordMs = performance.now() - startMs;
    await server.destroy();
    return { readyMs, firstRecordMs, closeMs: performance.now() - startMs - firstRecordMs };
  } finally {
    await Promise.all([producer.close(), server.destroy()]);
  }
}

/** Prints a row, and returns the median time to a first record. */
async function report(name: string, runs: number, time: () => Promise<Times>): Promise<number> {
  const all: Times[] = [];
  while (all.length < runs) all.push(await time());
  const spreads = (['readyMs', 'firstRecordMs', 'closeMs'] as const).map((key) =>
    spread(all.map((times) => times[key])),
  );
  const cells = spreads.map((s) => `${s?.median.toFixed(0)} (${s?.min.toFixed(0)} to ${s?.max.toFixed(0)})`);
  printRow([`${name}, ${runs} runs`, ...cells]);
  return spreads[1]?.median ?? NaN;
}

function printRow(cells: readonly string[]): void {
  console.log(
    cells
      .map((cell) => cell.padEnd(26))
      .join('')
      .trimEnd(),
  );
}

async function main(): Promise<void> {
  const runs = Number(parseArgs({ options: { runs: { type: 'string', default: '15' } } }).values.runs);
  if (!Number.isInteger(runs) || runs < 1 || runs > MAX_RUNS)
    throw new Error(`--runs takes a whole number from 1 to ${MAX_RUNS}.`);
  console.log(`Milliseconds for ${BROKERS} brokers: median (lowest to highest).`);
  printRow(['', 'Ready', 'First record', 'Close']);
  const oursMs = await report('startCluster', runs, timeHighwater);
  const missing = missingPrograms(['kafka']);
  if (missing !== undefined) throw new Error(`The comparison ${missing}.`);
  const theirsMs = await report('Apache Kafka', Math.min(runs, KAFKA_RUNS), timeKafka);
  console.log(`Ratio to a first record: ${(oursMs / theirsMs).toFixed(2)}`);
}

try {
  await main();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
