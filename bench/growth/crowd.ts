/** What many partitions, groups or connections cost: to set up, at work, idle and in memory. */
import { setTimeout as sleep } from 'node:timers/promises';
import {
  atMost,
  type Figure,
  GROWTH_FACTOR,
  inTurn,
  Samples,
  type Server,
  timeMs,
  withPairs,
} from './pair.ts';
import { privateMiB, threadCpuMs } from './system.ts';

const SETTLE_MS = 300;
/** A whole number of heartbeats and of the broker's checks on its replicas. */
const IDLE_MS = 1000;
const WARM_UP_UNITS = 100;
const WARM_UP_ROUNDS = 10;

/** Units that have been set up on one server. */
export interface Crowd {
  /** Does the same with each unit, and throws at any wrong answer. */
  work(): Promise<void>;
}

export interface Kind {
  /** Runs once on each server, and is not measured. */
  prepare?(server: Server): Promise<void>;
  /** `name` is new on this server. */
  gather(server: Server, unitCount: number, name: string): Promise<Crowd>;
}

const target = atMost(GROWTH_FACTOR);
const figures = {
  setUp: { label: 'Set up, ms', decimals: 0, target },
  setUpCpu: { label: 'Server CPU to set up, ms', decimals: 0, target },
  workCpu: { label: 'Server CPU for the work, ms', decimals: 0, target },
  idleCpu: { label: 'Server CPU while idle, ms a second', decimals: 1, target },
  memory: { label: 'Private broker memory, MiB', decimals: 0, target },
} satisfies Record<string, Figure>;

const settings = {
  'offsets.topic.replication.factor': 1,
  // The wait is the same for any number of groups, and would hide what they cost.
  'group.initial.rebalance.delay.ms': 0,
};

function cpuMsOf({ cluster }: Server): number {
  return threadCpuMs(cluster.nodes.map(({ pid }) => pid));
}

/** Both servers get the same, or compilation would weigh on the small one and flatter the ratio. */
async function warmUp(kind: Kind, server: Server): Promise<void> {
  await kind.prepare?.(server);
  const crowd = await kind.gather(server, WARM_UP_UNITS, 'warm-up');
  for (let round = 0; round < WARM_UP_ROUNDS; round++) await crowd.work();
}

async function measureRun(
  kind: Kind,
  unitCount: number,
  servers: readonly Server[],
  samples: Samples,
): Promise<void> {
  await Promise.all(servers.map((server) => warmUp(kind, server)));
  await sleep(SETTLE_MS);
  for (const server of servers) {
    const [startMs, startCpuMs] = [performance.now(), cpuMsOf(server)];
    const crowd = await kind.gather(server, unitCount * server.factor, 'measured');
    samples.add(figures.setUp, server.size, performance.now() - startMs);
    const setUpCpuMs = cpuMsOf(server);
    samples.add(figures.setUpCpu, server.size, setUpCpuMs - startCpuMs);
    await crowd.work();
    samples.add(figures.workCpu, server.size, cpuMsOf(server) - setUpCpuMs);
  }
  await sleep(SETTLE_MS);
  await Promise.all(
    servers.map(async (server) => {
      const startCpuMs = cpuMsOf(server);
      const idleMs = await timeMs(() => sleep(IDLE_MS));
      samples.add(figures.idleCpu, server.size, (1000 * (cpuMsOf(server) - startCpuMs)) / idleMs);
      samples.add(figures.memory, server.size, privateMiB(server.broker.pid));
    }),
  );
}

/** `unitCount` is that of the small server. Each run has a new pair, whose end also ends its connections. */
export async function measureCrowd(kind: Kind, unitCount: number, runs: number): Promise<Samples> {
  const samples = new Samples();
  await withPairs(settings, runs, (servers, run) =>
    measureRun(kind, unitCount, inTurn(servers, run), samples),
  );
  return samples;
}
