/**
 * `npm run bench` compares Highwater with Apache Kafka, and docs/performance.md has the figures. It takes about 55
 * minutes on an idle Linux machine, and needs Kafka (`npm run kafka:install`), redis-server and 40 GiB in TMPDIR.
 * workloads.ts defines the workloads.
 *
 * Each Kafka broker is a KRaft process with the controller role too, the heap and JVM options of its start scripts,
 * and no JMX agent. Highwater is three brokers, two controllers and Redis, or with one broker `highwater dev`. Both
 * get the same replica count, min.insync.replicas and flush settings. One client JVM drives them.
 *
 * After an unrecorded start, each server is started five times on empty storage, and the last start stays up. Then,
 * for each workload:
 * 1. Each server repeats it until it is warm: in four rounds running, the JVM's compilers take under 5% of its CPU.
 * 2. In each run the client appends the records, and reads them again and again for 1.5 s. It checks the count,
 *    each producer's order and every byte, and any difference ends the benchmark.
 * 3. In each latency run it sends for 4 s at half of Kafka's median produce rate, and reads at the same time.
 *
 * The servers swap order each round. Before each phase the file system is synced and the processes may go idle, so
 * that no phase pays for an earlier one's dirty pages. The figures are:
 * - Throughput: bytes of values before compression, from the first send or poll to the last answer or record.
 * - CPU: user and system time of all the server's processes. The JVM's compilers are left out, and V8's are not.
 * - Latency: from when a record was due to be sent until the consumer has it, without the first quarter.
 * - Peak memory: VmHWM, summed over the server's processes, with the files that they share counted once.
 * - Time to first record: from the spawn until a new topic has acknowledged one. Formatting Kafka's storage is not
 *   counted.
 *
 * Client and servers share the cores and talk over loopback, so CPU per GiB carries over to other machines better
 * than throughput does. Outside `cold-cache`, these are figures for the page cache and not for a disk. The idle
 * server takes some CPU from the other, which shows with 3,000 partitions. The kernel's writeback is charged to
 * neither, and Highwater's scrubber is charged to it. Kafka is not fully warm under --quick, so do not quote that.
 */
import { writeFileSync } from 'node:fs';
import { drawChart } from './chart.ts';
import { LoadClient } from './load-client.ts';
import { followingPace, type Options, parseOptions, usage } from './options.ts';
import { formatOverview, formatTable, type Result, type Runs, summarize } from './report.ts';
import { prepareServer, type Server, type ServerName } from './servers.ts';
import { beginSession, runMain } from './session.ts';
import { type Figures, timeStart, Trial } from './trial.ts';
import { baseline, type Workload } from './workloads.ts';

/** Kafka keeps a deleted topic's files for a minute, and would remove them during the next workload. */
const settings = { kafka: { 'log.segment.delete.delay.ms': 500 }, highwater: {} };

/** Each server in turn, `count` times, swapping their order every round. */
function* turns({ servers }: Options, count: number): Iterable<ServerName> {
  for (let round = 0; round < count; round++) yield* round % 2 === 0 ? servers : servers.toReversed();
}

/** Times `count` starts of each server. The last of each is left running, in `servers`. */
async function start(
  client: LoadClient,
  servers: Map<ServerName, Server>,
  workload: Workload,
  options: Options,
): Promise<Runs> {
  const runs: Runs = { kafka: [], highwater: [] };
  for (const name of turns(options, options.runs)) {
    console.error(`${workload.name}: start, ${name}`);
    const server = await prepareServer[name](workload.brokers, settings[name]);
    servers.set(name, server);
    runs[name].push({ readyMs: await timeStart(client, server, workload) });
    if (runs[name].length < options.runs) await server.destroy();
  }
  return runs;
}

async function compare(
  trials: Map<ServerName, Trial>,
  workload: Workload,
  runs: Runs,
  options: Options,
): Promise<Result> {
  const take = async (
    what: string,
    count: number,
    step: (trial: Trial) => Promise<Partial<Figures>>,
  ): Promise<void> => {
    for (const name of turns(options, count)) {
      console.error(`${workload.name}: ${what}, ${name}`);
      const trial = trials.get(name);
      if (trial) runs[name].push(await step(trial));
    }
  };
  await take('warm-up', 1, (trial) => trial.warmUp());
  const sizeMiB = options.sizeMiB ?? Math.min(...[...trials.values()].map((trial) => trial.fittingSizeMiB));
  await take('throughput', options.runs, (trial) => trial.throughput(sizeMiB));
  const { kafka, highwater } = summarize(runs).produceMiBPerSecond;
  const offeredMiBPerSecond = ((kafka ?? highwater)?.median ?? 0) / 2;
  await take('latency', options.runs, (trial) => trial.latency(offeredMiBPerSecond));
  return { workload, sizeMiB, offeredMiBPerSecond, summary: summarize(runs), runs };
}

/** Workloads with the same brokers share their servers, so a JVM keeps what it has compiled. */
async function* compareAll(client: LoadClient, shape: Workload[], options: Options): AsyncIterable<Result> {
  const servers = new Map<ServerName, Server>();
  try {
    for (const [index, workload] of shape.entries()) {
      const isFirst = index === 0;
      const runs = isFirst ? await start(client, servers, workload, options) : { kafka: [], highwater: [] };
      const pace = isFirst ? options.pace : followingPace(options.pace);
      const trials = new Map(
        [...servers].map(([name, server]) => [name, new Trial(client, server, workload, pace)]),
      );
      yield await compare(trials, workload, runs, options);
      if (index < shape.length - 1) await Promise.all([...trials.values()].map((trial) => trial.end()));
    }
  } finally {
    await Promise.all([...servers.values()].map((server) => server.destroy()));
  }
}

/** Unrecorded starts, so that no server meets a cold client or has to read its own code from disk. */
async function rehearse(client: LoadClient, { servers }: Options): Promise<void> {
  for (const name of servers) {
    const server = await prepareServer[name](1);
    await timeStart(client, server, { ...baseline, replicas: 1 }).finally(() => server.destroy());
  }
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) {
    console.log(usage);
    return;
  }
  const save = await beginSession(['kafka', 'redis'], options);
  const results: Result[] = [];
  const draw = (): void => {
    if (options.chartFile !== undefined) writeFileSync(options.chartFile, drawChart(results));
  };
  draw();
  const client = await LoadClient.start();
  try {
    await rehearse(client, options);
    for (const brokers of new Set(options.workloads.map((workload) => workload.brokers))) {
      const shape = options.workloads.filter((workload) => workload.brokers === brokers);
      for await (const result of compareAll(client, shape, options)) {
        console.log(`\n${formatTable(`${result.workload.name}, ${result.sizeMiB} MiB`, result.summary)}\n`);
        results.push(result);
        save(results);
        draw();
      }
    }
  } finally {
    await client.stop();
  }
  if (results.length > 1 && options.servers.length > 1) console.log(formatOverview(results));
}

await runMain(main);
