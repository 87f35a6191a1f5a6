import { fileURLToPath } from 'node:url';
import { Admin, type NewTopic } from '@highwater/client';
import { defaultMaxUnflushedBytes } from '@highwater/log-engine';
import { Daemon } from '../../test/support/child.ts';
import { prepareProcessCluster, type ProcessCluster } from '../../test/support/cluster.ts';
import { eventually, freePort, uniqueName } from '../../test/support/helpers.ts';
import type { Shape } from '../growth/records.ts';
import { MIB } from '../growth/system.ts';
import { HeartbeatTap } from './heartbeat-tap.ts';
import type { Action, Job } from './neighbour.ts';
import { neverSync } from '../workloads.ts';

export const BROKER_COUNT = 3;
/** Twice the stock interval, and a third of the stock session. */
export const MAX_HEARTBEAT_GAP_MS = 1000;
const JOB_TIMEOUT_MS = 30 * 60_000;

export interface Limits {
  readonly replicaLagMs: number;
  readonly maxUnflushedBytes: number;
}

/** The stock limits take longer than a phase to reach, so under them no ISR could shrink and no writer wait. */
export const tightLimits: Limits = { replicaLagMs: 3000, maxUnflushedBytes: 64 * MIB };
export const stockLimits: Limits = { replicaLagMs: 30_000, maxUnflushedBytes: defaultMaxUnflushedBytes() };

/** What became of the cluster's membership during a phase. */
export interface Health {
  readonly longestHeartbeatGapMs: number;
  readonly fencingCount: number;
  readonly isrShrinkCount: number;
}

/** A topic with one partition led by each broker. */
export interface Topic {
  readonly name: string;
  /** Has the neighbour act on every partition at once. Returns where each then ends. */
  run(action: Action): Promise<number[]>;
  delete(): Promise<void>;
}

/** Three brokers whose heartbeats are tapped, their controller, and the process of the noisy client. */
export class Rig {
  readonly cluster: ProcessCluster;
  readonly admin: Admin;
  readonly limits: Limits;
  readonly #taps: HeartbeatTap[] = [];
  readonly #metricsUrls: string[] = [];
  #neighbour: Daemon | undefined;
  #jobCount = 0;

  static async use(limits: Limits, task: (rig: Rig) => Promise<void>): Promise<void> {
    const settings = {
      ...neverSync,
      'replica.lag.time.max.ms': limits.replicaLagMs,
      'log.max.unflushed.bytes': limits.maxUnflushedBytes,
      'log.cleaner.backoff.ms': 100,
    };
    const rig = new Rig(
      await prepareProcessCluster({ brokers: BROKER_COUNT, redis: false, settings }),
      limits,
    );
    try {
      await rig.#start();
      await task(rig);
    } finally {
      await rig.#neighbour?.kill();
      await rig.admin.close();
      await rig.cluster.destroy();
      for (const tap of rig.#taps) tap.close();
    }
  }

  private constructor(cluster: ProcessCluster, limits: Limits) {
    this.limits = limits;
    this.cluster = cluster;
    this.admin = new Admin({ bootstrap: cluster.bootstrap });
  }

  get dataDirs(): string[] {
    return this.cluster.dataDirs;
  }

  async createTopic(shape: Shape, options: Partial<NewTopic> = {}): Promise<Topic> {
    const { name, partitions } = await this.admin.createTopic({
      name: uniqueName('neighbour'),
      partitions: BROKER_COUNT,
      replicationFactor: BROKER_COUNT,
      ...options,
    });
    const leaders = partitions.map(({ leader }) => this.cluster.broker(leader ?? NaN).address);
    if (new Set(leaders).size < BROKER_COUNT) throw new Error(`Some broker leads no partition of ${name}`);
    return {
      name,
      run: (action) => this.#run({ id: ++this.#jobCount, topic: name, shape, leaders, action }),
      delete: () => this.admin.deleteTopic(name),
    };
  }

  /** The value of a series that each broker has once. */
  metric(name: string): Promise<number[]> {
    return Promise.all(
      this.#metricsUrls.map(async (url) => {
        const text = await (await fetch(url)).text();
        const match = new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, 'm').exec(text);
        if (!match) throw new Error(`${url} has no series ${name}`);
        return Number(match[1]);
      }),
    );
  }

  /** Starts watching. The function that it returns gives the health since then. */
  async watchHealth(): Promise<() => Promise<Health>> {
    const before = await this.#counts();
    const fromMs = performance.now();
    return async () => {
      const longestHeartbeatGapMs = Math.max(...this.#taps.map((tap) => tap.longestGapMs(fromMs)));
      const { fencingCount, isrShrinkCount } = await this.#counts();
      return {
        longestHeartbeatGapMs,
        fencingCount: fencingCount - before.fencingCount,
        isrShrinkCount: isrShrinkCount - before.isrShrinkCount,
      };
    };
  }

  async whenInSync(): Promise<void> {
    await eventually(async () => {
      const partitions = (await this.admin.describeTopics()).flatMap((topic) => topic.partitions);
      return partitions.every(({ isr, replicas }) => isr.length === replicas.length);
    });
  }

  async #counts(): Promise<Omit<Health, 'longestHeartbeatGapMs'>> {
    const fencings = this.cluster
      .controller(1)
      .logs()
      .filter(({ msg }) => msg.startsWith('broker fenced'));
    return {
      fencingCount: fencings.length,
      isrShrinkCount: sum(await this.metric('highwater_broker_isr_shrinks_total')),
    };
  }

  async #start(): Promise<void> {
    const script = fileURLToPath(new URL('neighbour.ts', import.meta.url));
    this.#neighbour = await Daemon.start(process.execPath, [...process.execArgv, script]);
    const controller = this.cluster.controller(1);
    await controller.start();
    for (const broker of this.cluster.brokers) {
      const tap = await HeartbeatTap.open(controller);
      const adminAddress = `127.0.0.1:${await freePort()}`;
      this.#taps.push(tap);
      this.#metricsUrls.push(`http://${adminAddress}/metrics`);
      // The last `--controllers` counts.
      await broker.start({ args: ['--controllers', tap.address, '--admin-listen', adminAddress] });
    }
    await this.cluster.ready();
  }

  async #run(job: Job): Promise<number[]> {
    if (!this.#neighbour) throw new Error('The rig has not been started');
    this.#neighbour.write(`${JSON.stringify(job)}\n`);
    const answer = await this.#neighbour.waitForOutput(new RegExp(`done ${job.id} (.*)\n`), JOB_TIMEOUT_MS);
    return JSON.parse(answer[1] ?? '') as number[];
  }
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
