import { readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../test/support/helpers.ts';
import { run } from '../test/support/run.ts';
import { type Load, type LoadClient, loadOf } from './load-client.ts';
import { compilerCpuSeconds, cpuSeconds, peakMemoryMiB, resetPeakMemory, sharedMemoryMiB } from './proc.ts';
import type { Server } from './servers.ts';
import type { Workload } from './workloads.ts';

/** What can be measured of one server. CPU figures are seconds per GiB of record values. */
export interface Figures {
  produceMiBPerSecond: number;
  consumeMiBPerSecond: number;
  produceServerCpu: number;
  consumeServerCpu: number;
  produceClientCpu: number;
  consumeClientCpu: number;
  latencyP50Ms: number;
  latencyP99Ms: number;
  peakMemoryMiB: number;
  peakResidentSumMiB: number;
  readyMs: number;
  warmUpSeconds: number;
  compilerPercent: number;
}

/** How long the parts of a trial last. */
export interface Pace {
  /** Of writing, in a round of the warm-up and in a run. */
  readonly produceSeconds: number;
  /** Reading is much quicker than writing, so a run's records are read again until this has passed. */
  readonly consumeSeconds: number;
  readonly latencySeconds: number;
  readonly minWarmUpSeconds: number;
  readonly maxWarmUpSeconds: number;
}

/** A JVM counts as warm once its compilers take less than this share of its CPU time. */
const WARM_COMPILER_SHARE = 0.05;
/** In a row, since the compilers work in bursts. */
const WARM_ROUNDS = 4;
/** The first round only finds the size of the next. */
const MIN_WARM_UP_ROUNDS = 2;
/** Bounds the disk that a workload needs on a fast machine. */
const MAX_RUN_MIB = 1024;

/**
 * Lets earlier work finish so that the next phase does not pay for it: writes out dirty pages, then waits up
 * to two seconds for `pids` to go idle.
 */
export async function settle(pids: readonly number[]): Promise<void> {
  await run('sync', ['--file-system', tmpdir()], { check: true, timeoutMs: 10 * 60_000 });
  for (let attempt = 0; attempt < 10; attempt++) {
    const before = cpuSeconds(pids);
    await sleep(200);
    if (cpuSeconds(pids) - before < 0.045) return;
  }
}

/** Starts a server on empty storage, and returns the milliseconds until it has acknowledged a record. */
export async function timeStart(client: LoadClient, server: Server, workload: Workload): Promise<number> {
  const load = loadOf(
    { ...workload, partitions: 1 },
    { bootstrap: server.bootstrap, topic: 'first', sizeMiB: 0 },
  );
  await settle([client.pid]);
  const spawnedAtMs = Date.now();
  const [acknowledgedAtMs] = await Promise.all([client.firstRecord(load), server.start()]);
  return acknowledgedAtMs - spawnedAtMs;
}

/** What a phase took. */
interface Cost {
  gib: number;
  seconds: number;
  /** Without `compilerCpuSeconds`, which a JVM that has run for days no longer spends. */
  serverCpuSeconds: number;
  clientCpuSeconds: number;
  compilerCpuSeconds: number;
}

/** One workload on a running server. All its runs append to one topic. */
export class Trial {
  readonly #client: LoadClient;
  readonly #server: Server;
  readonly #workload: Workload;
  readonly #pace: Pace;
  #storedCount = 0;
  #mibPerSecond = 0;

  constructor(client: LoadClient, server: Server, workload: Workload, pace: Pace) {
    this.#client = client;
    this.#server = server;
    this.#workload = workload;
    this.#pace = pace;
  }

  /** What the server writes in the time of a run, going by its last round of warm-up. */
  get fittingSizeMiB(): number {
    const sizeMiB = Math.round(this.#mibPerSecond * this.#pace.produceSeconds);
    return Math.min(Math.max(sizeMiB, this.#workload.minSizeMiB), MAX_RUN_MIB);
  }

  /** Creates the topic, and repeats the workload until the server's compilers have little left to do. */
  async warmUp(): Promise<Partial<Figures>> {
    const pids = this.#server.pids();
    resetPeakMemory(pids);
    await this.#client.createTopic(this.#nextLoad(0));
    const startedAtMs = performance.now();
    for (let round = 1, warmRounds = 0; ; round++) {
      const sizeMiB = this.fittingSizeMiB;
      const load = this.#nextLoad(sizeMiB);
      const cost = await this.#costOf(load, async () => {
        this.#mibPerSecond = sizeMiB / (await this.#client.produce(load));
        return this.#client.consume(load);
      });
      const warmUpSeconds = (performance.now() - startedAtMs) / 1000;
      warmRounds = compilerShare(cost) <= WARM_COMPILER_SHARE ? warmRounds + 1 : 0;
      const dueSeconds =
        warmRounds >= WARM_ROUNDS ? this.#pace.minWarmUpSeconds : this.#pace.maxWarmUpSeconds;
      if (round >= MIN_WARM_UP_ROUNDS && warmUpSeconds >= dueSeconds) return { warmUpSeconds };
    }
  }

  async throughput(sizeMiB: number): Promise<Partial<Figures>> {
    const load = this.#nextLoad(sizeMiB);
    await this.#settle();
    const produce = await this.#costOf(load, () => this.#client.produce(load));
    await this.#settle();
    const consume = await this.#readRepeatedly(load);
    const pids = this.#server.pids();
    const peakResidentSumMiB = peakMemoryMiB(pids);
    return {
      produceMiBPerSecond: (produce.gib * 1024) / produce.seconds,
      consumeMiBPerSecond: (consume.gib * 1024) / consume.seconds,
      produceServerCpu: produce.serverCpuSeconds / produce.gib,
      consumeServerCpu: consume.serverCpuSeconds / consume.gib,
      produceClientCpu: produce.clientCpuSeconds / produce.gib,
      consumeClientCpu: consume.clientCpuSeconds / consume.gib,
      peakMemoryMiB: peakResidentSumMiB - sharedMemoryMiB(pids),
      peakResidentSumMiB,
      compilerPercent: 100 * compilerShare(add(produce, consume)),
    };
  }

  async latency(mibPerSecond: number): Promise<Partial<Figures>> {
    const recordsPerSecond = (mibPerSecond * 2 ** 20) / this.#workload.recordBytes;
    const load = { ...this.#nextLoad(mibPerSecond * this.#pace.latencySeconds), recordsPerSecond };
    await this.#settle();
    const [latencyP50Ms, latencyP99Ms] = await this.#client.latency(load);
    return { latencyP50Ms, latencyP99Ms };
  }

  /** Deletes the topic, and waits until its files are gone, so that the next workload does not pay for that. */
  async end(): Promise<void> {
    const load = this.#nextLoad(0);
    await this.#client.deleteTopic(load);
    const assertGone = (): void => {
      const names = this.#server.dataDirs.flatMap((folder) =>
        readdirSync(folder, { recursive: true, encoding: 'utf8' }),
      );
      const left = names.find((name) => name.includes(load.topic));
      if (left !== undefined) throw new Error(`The server has not deleted ${left}`);
    };
    await eventually(assertGone, { timeoutMs: 5 * 60_000, intervalMs: 500 });
  }

  #nextLoad(sizeMiB: number): Load {
    const { bootstrap } = this.#server;
    const topic = `measured-${this.#workload.name}`;
    const load = loadOf(this.#workload, { bootstrap, topic, sizeMiB, first: this.#storedCount });
    this.#storedCount += load.records;
    return load;
  }

  #settle(): Promise<void> {
    return settle([this.#client.pid, ...this.#server.pids()]);
  }

  async #readRepeatedly(load: Load): Promise<Cost> {
    let total: Cost | undefined;
    do {
      if (this.#workload.readsFromDisk) await dropFromPageCache(this.#server.dataDirs);
      const cost = await this.#costOf(load, () => this.#client.consume(load));
      total = total ? add(total, cost) : cost;
    } while (total.seconds < this.#pace.consumeSeconds);
    return total;
  }

  /** `work` returns the seconds that it took by the client's clock. */
  async #costOf(load: Load, work: () => Promise<number>): Promise<Cost> {
    const pids = this.#server.pids();
    const read = (): [server: number, client: number, compilers: number] => [
      cpuSeconds(pids),
      cpuSeconds([this.#client.pid]),
      compilerCpuSeconds(pids),
    ];
    const before = read();
    const seconds = await work();
    const after = read();
    // A compiler thread that has ended takes its time with it.
    const compiledSeconds = Math.max(0, after[2] - before[2]);
    return {
      gib: (load.records * load.recordBytes) / 2 ** 30,
      seconds,
      serverCpuSeconds: after[0] - before[0] - compiledSeconds,
      clientCpuSeconds: after[1] - before[1],
      compilerCpuSeconds: compiledSeconds,
    };
  }
}

function compilerShare({ serverCpuSeconds, compilerCpuSeconds }: Cost): number {
  return compilerCpuSeconds && compilerCpuSeconds / (serverCpuSeconds + compilerCpuSeconds);
}

function add(a: Cost, b: Cost): Cost {
  return {
    gib: a.gib + b.gib,
    seconds: a.seconds + b.seconds,
    serverCpuSeconds: a.serverCpuSeconds + b.serverCpuSeconds,
    clientCpuSeconds: a.clientCpuSeconds + b.clientCpuSeconds,
    compilerCpuSeconds: a.compilerCpuSeconds + b.compilerCpuSeconds,
  };
}

/** Works on pages that have been synced, and needs no privilege. */
async function dropFromPageCache(folders: readonly string[]): Promise<void> {
  const drop = ['dd', 'if={}', 'iflag=nocache', 'count=0', 'status=none'];
  await run('find', [...folders, '-name', '*.log', '-exec', ...drop, ';'], { check: true });
}
