import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProcessCluster } from '../../test/support/cluster.ts';
import { startKafka } from '../../test/support/kafka.ts';
import type { Broker, Cluster } from '../../test/support/server.ts';
import { JavaClient } from '../java-client.ts';
import { cpuSeconds } from '../proc.ts';
import { type ServerName, stockJvmOptions } from '../servers.ts';
import { neverSync } from '../workloads.ts';
import { settle } from '../trial.ts';

export interface Plan {
  /** How often each kind of failure is measured. The victim changes each time. */
  runs: number;
  /** The size of the topic on which leader moves and idle CPU are measured. */
  partitions: number;
  idleMs: number;
}

/** Every measurement taken of one server. */
export interface Samples {
  killMs: number[];
  pauseMs: number[];
  rollingFailedSends: number[];
  rollingAcknowledgedSends: number[];
  rollingSlowestSendMs: number[];
  leadersMovedMs: number[];
  /** One for each broker. */
  idleCpuPercent: number[];
}

interface Topic {
  bootstrap: string;
  name: string;
  partitions: number;
}

interface Written {
  acknowledged: number;
  failed: number;
  slowestMs: number;
}

const writtenPartitions = 6;
/** No shorter than either server's heartbeat interval, so that a failure may come at any point between two heartbeats. */
const maxJitterMs = 2_000;
/** A broker that has just been resumed still reports the cluster as it was before the pause. */
const wakeUpMs = 1_000;

export function startFailoverClient(): Promise<JavaClient> {
  return JavaClient.start(join(import.meta.dirname, 'FailoverClient.java'));
}

class Trial {
  readonly #client: JavaClient;
  readonly #cluster: Cluster;
  readonly #plan: Plan;
  readonly #report: (step: string) => void;

  constructor(client: JavaClient, cluster: Cluster, plan: Plan, report: (step: string) => void) {
    this.#client = client;
    this.#cluster = cluster;
    this.#plan = plan;
    this.#report = report;
  }

  async run(): Promise<Samples> {
    const small = await this.#create('written', writtenPartitions);
    await this.#client.ask('start-writing', { topic: small });
    const pauseMs = await this.#timeFailures('pause', small, 'await-writes');
    const killMs = await this.#timeFailures('kill', small, 'await-writes');
    await this.#client.ask('stop-writing');
    const rolling = await this.#rollingRestart(small);

    const large = await this.#create('large', this.#plan.partitions);
    const idleCpuPercent = await this.#idleCpu(large);
    await this.#client.ask('start-watching', { topic: large });
    const leadersMovedMs = await this.#timeFailures('kill', large, 'await-leaders');
    await this.#client.ask('stop-watching');
    return {
      killMs,
      pauseMs,
      rollingFailedSends: [rolling.failed],
      rollingAcknowledgedSends: [rolling.acknowledged],
      rollingSlowestSendMs: [rolling.slowestMs],
      leadersMovedMs,
      idleCpuPercent,
    };
  }

  async #create(name: string, partitions: number): Promise<Topic> {
    this.#report(`creating ${partitions} partitions`);
    const topic = { bootstrap: this.#cluster.bootstrap, name, partitions };
    await this.#client.ask('create', { topic });
    return topic;
  }

  /** Times from the signal to the end of `wait`. A victim comes back only when the next step needs it. */
  async #timeFailures(fault: 'kill' | 'pause', topic: Topic, wait: string): Promise<number[]> {
    const { brokers } = this.#cluster;
    const timesMs: number[] = [];
    for (let run = 0; run < this.#plan.runs; run++) {
      const victim = brokers[run % brokers.length] as Broker;
      await this.#restore(topic);
      await this.#client.ask(wait, { topic });
      await sleep(randomInt(maxJitterMs));

      const signalledAtMs = Date.now();
      // Waiting for the exit keeps a dying broker from answering. The time that it takes is counted.
      if (fault === 'kill') await victim.kill();
      else victim.pause();
      const tookMs = (await this.#client.ask(wait, { topic })) - signalledAtMs;
      if (fault === 'pause') {
        victim.resume();
        await sleep(wakeUpMs);
      }
      this.#report(`${fault} broker ${victim.id} with ${topic.partitions} partitions: ${tookMs} ms`);
      timesMs.push(tookMs);
    }
    return timesMs;
  }

  /** Each broker gets SIGTERM once the one before it is back in sync. */
  async #rollingRestart(topic: Topic): Promise<Written> {
    await this.#restore(topic);
    await this.#client.ask('start-writing', { topic });
    for (const broker of this.#cluster.brokers) {
      this.#report(`restarting broker ${broker.id}`);
      await broker.stop();
      await this.#restore(topic);
    }
    return this.#client.ask<Written>('stop-writing');
  }

  async #idleCpu(topic: Topic): Promise<number[]> {
    await this.#restore(topic);
    this.#report('idling');
    const pids = this.#cluster.brokers.flatMap(({ pid }) => pid ?? []);
    await settle(pids);
    const startedAtMs = performance.now();
    const before = pids.map((pid) => ({ pid, seconds: cpuSeconds([pid]) }));
    await sleep(this.#plan.idleMs);
    const elapsedSeconds = (performance.now() - startedAtMs) / 1000;
    return before.map(({ pid, seconds }) => (100 * (cpuSeconds([pid]) - seconds)) / elapsedSeconds);
  }

  async #restore(topic: Topic): Promise<void> {
    await this.#cluster.start();
    await this.#client.ask('balance', { topic });
  }
}

/** Recovering thousands of logs can take minutes on a busy machine. */
const recoveryTimeoutMs = 6 * 60_000;

/** Three brokers, with controllers that run apart from them and are never the victim. */
const startCluster: Record<ServerName, () => Promise<Cluster>> = {
  kafka: () => startKafka({ brokers: 3, hasSeparateController: true, jvmOptions: stockJvmOptions }),
  highwater: () =>
    startProcessCluster({ brokers: 3, settings: neverSync, readyTimeoutMs: recoveryTimeoutMs }),
};

/** Starts a cluster on empty storage, takes every measurement, and removes it. */
export async function runFailoverTrial(
  client: JavaClient,
  server: ServerName,
  plan: Plan,
  report: (step: string) => void,
): Promise<Samples> {
  const cluster = await startCluster[server]();
  try {
    return await new Trial(client, cluster, plan, report).run();
  } catch (cause) {
    throw new Error(`The failover benchmark failed on ${server}: ${(cause as Error).message}`, { cause });
  } finally {
    await cluster.destroy();
  }
}
