/**
 * `npm run bench:client` compares Highwater's producer with KafkaJS's and Confluent's. The targets are three times
 * the rate of the first, and the rate of the second.
 *
 * Each producer has a process of its own, and sends 100 B records without keys to 12 partitions, idempotently and
 * at acks=all, in calls of 1,000 records with several calls open. The producers take turns, and a ratio is taken
 * within each round. After each run every record is read back, and must be there once and unchanged. All but
 * KafkaJS must keep their order too.
 *
 * The first run installs @confluentinc/kafka-javascript under .cache, which downloads a binary. Where it cannot,
 * set BUILD_LIBRDKAFKA=0 to compile against an installed librdkafka. The figures in docs/performance.md were taken
 * that way, with librdkafka 2.14.1.
 */
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { Admin } from '@highwater/client';
import { commonFlags, commonOptions, count } from '../options.ts';
import { prepareServer } from '../servers.ts';
import { runMain } from '../session.ts';
import { type ContenderName, contenderName, contenderNames } from './contenders.ts';
import { installConfluent } from './install-confluent.ts';
import { RECORD_BYTES } from './records.ts';
import { formatResults, type Results } from './tables.ts';
import { PARTITIONS, runTrial, type Stage } from './trial.ts';
import { bundleWorker, WorkerProcess } from './worker-process.ts';

const usage = `Usage: npm run bench:client -- [options]

  --client NAME  repeatable; all unless given. One of: ${contenderNames.join(', ')}
  --runs N       runs of each client, after one that warms it up (default 5)
  --run-ms N     how long a client sends in each run (default 1000)
  --server NAME  highwater (default) or kafka
  --brokers N    brokers, and replicas of each partition (default 1)
  --json FILE    also write every run's figures to FILE
  --profile DIR  write a CPU profile of each client there`;

const flags = {
  ...commonFlags,
  client: { type: 'string', multiple: true },
  'run-ms': { type: 'string' },
  brokers: { type: 'string' },
  profile: { type: 'string' },
} as const;

async function describeSoftware(names: readonly ContenderName[]): Promise<string[]> {
  const kafkaJs = createRequire(import.meta.url)('kafkajs/package.json') as { version: string };
  const software = [`Node ${process.versions.node}`, `KafkaJS ${kafkaJs.version}`];
  if (names.some((name) => name.startsWith('confluent'))) software.push(await installConfluent());
  return software;
}

/** Round 0 is the warm-up. The order is reversed in every other round. */
async function runRounds(stage: Stage, workers: readonly WorkerProcess[], runs: number): Promise<Results> {
  const results: Results = new Map(workers.map(({ name }) => [name, []]));
  for (let round = 0; round <= runs; round++) {
    console.error(round === 0 ? 'Warming up' : `Run ${round} of ${runs}`);
    for (const worker of round % 2 === 0 ? workers : workers.toReversed()) {
      const figures = await runTrial(stage, worker).catch((cause: unknown) => {
        throw new Error(`${worker.name}: ${cause instanceof Error ? cause.message : String(cause)}`, {
          cause,
        });
      });
      if (round > 0) results.get(worker.name)?.push(figures);
    }
  }
  return results;
}

await runMain(async () => {
  const { values } = parseArgs({ options: flags });
  if (values.help) {
    console.log(usage);
    return;
  }
  if (process.platform !== 'linux') throw new Error('The benchmark reads /proc, so it needs Linux.');
  const { runs, jsonFile, servers } = commonOptions(values, 5);
  const serverName = servers.includes('highwater') ? 'highwater' : 'kafka';
  const names = [...new Set(values.client?.map(contenderName) ?? contenderNames)];
  const durationMs = count('--run-ms', values['run-ms'], 60_000) ?? 1000;
  const brokers = count('--brokers', values.brokers, 9) ?? 1;

  const cpu = `${availableParallelism()} cores of ${cpus()[0]?.model ?? 'an unknown CPU'}`;
  const machine = [cpu, ...(await describeSoftware(names))];
  const workload = {
    server: serverName,
    brokers,
    partitions: PARTITIONS,
    recordBytes: RECORD_BYTES,
    durationMs,
  };
  const date = new Date().toISOString();
  const save = (results: Results): void => {
    const session = { date, machine, workload, results: Object.fromEntries(results) };
    if (jsonFile !== undefined) writeFileSync(jsonFile, `${JSON.stringify(session, null, 2)}\n`);
  };
  // A path that cannot be written should fail now, not after the runs.
  save(new Map());
  console.log(machine.join(', '));
  console.log(
    `Server: ${serverName}. Brokers: ${brokers}. Runs: ${runs}. Cells are median (lowest to highest).`,
  );

  await bundleWorker();
  const server = await prepareServer[serverName](brokers);
  const admin = new Admin({ bootstrap: server.bootstrap });
  const workers: WorkerProcess[] = [];
  try {
    await server.start();
    for (const name of names) workers.push(await WorkerProcess.start(name, values.profile));
    const results = await runRounds({ server, admin, brokers, durationMs }, workers, runs);
    save(results);
    console.log(`\n${formatResults(results)}`);
  } finally {
    await Promise.all(workers.map((worker) => worker.stop()));
    await admin.close();
    await server.destroy();
  }
});
