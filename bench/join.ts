/**
 * `npm run bench:join` times a lone new consumer from subscribe to its first record, on servers of one broker. One
 * JVM makes a consumer in a new group for each run. The first join of all creates __consumer_offsets, and is
 * reported apart.
 */
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { javaArgs } from '../test/support/java.ts';
import { missingPrograms } from '../test/support/programs.ts';
import { run } from '../test/support/run.ts';
import { spread } from './report.ts';
import { prepareServer, type Server } from './servers.ts';

const warmUpJoins = 10;
const maxRuns = 1000;

const contenders: [name: string, protocol: string, prepare: () => Promise<Server>][] = [
  // Test clusters turn Kafka's delay off, so its default is restated here.
  [
    'Apache Kafka, stock',
    'classic',
    () => prepareServer.kafka(1, { 'group.initial.rebalance.delay.ms': 3000 }),
  ],
  [
    'Apache Kafka, no initial delay',
    'classic',
    () => prepareServer.kafka(1, { 'group.initial.rebalance.delay.ms': 0 }),
  ],
  ['Highwater', 'classic', () => prepareServer.highwater(1)],
  ['Apache Kafka', 'consumer', () => prepareServer.kafka(1)],
  ['Highwater', 'consumer', () => prepareServer.highwater(1)],
];

async function timeJoins(server: Server, joins: number, protocol: string): Promise<number[]> {
  try {
    await server.start();
    const args = javaArgs(join(import.meta.dirname, 'JoinClient.java'), [
      server.bootstrap,
      String(joins),
      protocol,
    ]);
    const { stdout } = await run('java', args, { check: true, timeoutMs: 120_000 + joins * 10_000 });
    return stdout.trim().split('\n').map(Number);
  } finally {
    await server.destroy();
  }
}

async function main(): Promise<void> {
  const runs = Number(parseArgs({ options: { runs: { type: 'string', default: '15' } } }).values.runs);
  if (!Number.isInteger(runs) || runs < 1 || runs > maxRuns) {
    throw new Error(`--runs takes a whole number from 1 to ${maxRuns}.`);
  }
  const missing = missingPrograms(['kafka']);
  if (missing !== undefined) throw new Error(`The benchmark ${missing}.`);

  console.log(`Milliseconds from subscribe to the first record: median (lowest to highest) of ${runs}.`);
  for (const [name, protocol, prepare] of contenders) {
    const timesMs = await timeJoins(await prepare(), warmUpJoins + runs, protocol);
    const warm = spread(timesMs.slice(warmUpJoins));
    const [coldMs] = timesMs;
    if (!warm || coldMs === undefined) throw new Error('The client printed too few times.');
    const figures = `${warm.median.toFixed(0)} (${warm.min.toFixed(0)} to ${warm.max.toFixed(0)})`;
    console.log(
      `${protocol.padEnd(10)}${name.padEnd(32)}${figures.padEnd(22)}first ever: ${coldMs.toFixed(0)}`,
    );
  }
}

try {
  await main();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
