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
  withServers,
} from './pair.ts';
import { residentMiB, syncFileSystem, threadCpuMs } from './system.ts';

const SETTLE_MS = 300;
/** A whole number of heartbeats and of the broker's checks on its replicas. */
const IDLE_MS = 2000;

/** Units that have been set up on one server. */
export interface Crowd {
  /** Does the same with each unit, and throws at any wrong answer. */
  work(): Promise<void>;
  disband(): Promise<void>;
}

export interface Kind {
  /** Runs once on each server, and is not measured. */
  prepare?(server: Server): Promise<void>;
  /** `name` is new in each run. */
  gather(server: Server, unitCount: number, name: string): Promise<Crowd>;
}

const target = atMost(GROWTH_FACTOR);
const figures = {
  setUp: { label: 'Set up, ms', decimals: 0, target },
  setUpCpu: { label: 'Server CPU to set up, ms', decimals: 0, target },
  workCpu: { label: 'Server CPU for the work, ms', decimals: 0, target },
  idleCpu: { label: 'Server CPU while idle, ms a second', decimals: 1, target },
  memory: { label: 'Broker memory, MiB', decimals: 0, target },
  addedMemory: { label: 'Of that, added since its start, MiB', decimals: 0, target },
} satisfies Record<string, Figure>;

const settings = {
  'offsets.topic.replication.factor': 1,
  // The wait is the same for any number of groups, and would hide what they cost.
  'group.initial.rebalance.delay.ms': 0,
};

function cpuMsOf({ cluster }: Server): number {
  return threadCpuMs(cluster.nodes.map(({ pid }) => pid));
}

async function measureRun(
  servers: readonly Server[],
  gather: (server: Server) => Promise<Crowd>,
  samples: Samples,
): Promise<Crowd[]> {
  const crowds = new Map<Server, Crowd>();
  for (const server of servers) {
    await syncFileSystem(server.broker.dataDir);
    const startCpuMs = cpuMsOf(server);
    samples.add(
      figures.setUp,
      server.size,
      await timeMs(async () => crowds.set(server, await gather(server))),
    );
    samples.add(figures.setUpCpu, server.size, cpuMsOf(server) - startCpuMs);
  }
  for (const [server, crowd] of crowds) {
    const startCpuMs = cpuMsOf(server);
    await crowd.work();
    samples.add(figures.workCpu, server.size, cpuMsOf(server) - startCpuMs);
  }
  await sleep(SETTLE_MS);
  await Promise.all(
    servers.map(async (server) => {
      const startCpuMs = cpuMsOf(server);
      const idleMs = await timeMs(() => sleep(IDLE_MS));
      samples.add(figures.idleCpu, server.size, (1000 * (cpuMsOf(server) - startCpuMs)) / idleMs);
    }),
  );
  return [...crowds.values()];
}

/** `unitCount` is that of the small server. */
export async function measureCrowd(kind: Kind, unitCount: number, runs: number): Promise<Samples> {
  const samples = new Samples();
  await withServers(settings, async (servers) => {
    const emptyMiB = new Map(servers.map((server) => [server, residentMiB(server.broker.pid)]));
    // Both warm up with as many units in all, or compilation would weigh on the small one and flatter the ratio.
    for (const server of servers) {
      await kind.prepare?.(server);
      for (let round = 0; round < GROWTH_FACTOR / server.factor; round++) {
        const crowd = await kind.gather(server, unitCount * server.factor, `warm-up-${round}`);
        await crowd.work();
        await crowd.disband();
      }
    }
    for (let run = 0; run < runs; run++) {
      const gatherOn = (server: Server): Promise<Crowd> =>
        kind.gather(server, unitCount * server.factor, `run-${run}`);
      const crowds = await measureRun(inTurn(servers, run), gatherOn, samples);
      for (const [{ size, broker }, startMiB] of emptyMiB) {
        const memoryMiB = residentMiB(broker.pid);
        samples.add(figures.memory, size, memoryMiB);
        samples.add(figures.addedMemory, size, memoryMiB - startMiB);
      }
      for (const crowd of crowds) await crowd.disband();
    }
  });
  return samples;
}
