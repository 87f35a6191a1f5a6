import { rm } from 'node:fs/promises';
import { prepareProcessCluster } from '../test/support/cluster.ts';
import { prepareHighwater } from '../test/support/highwater.ts';
import { prepareKafka, type Settings } from '../test/support/kafka.ts';
import { neverSync } from './workloads.ts';

export const serverNames = ['kafka', 'highwater'] as const;
export type ServerName = (typeof serverNames)[number];

/** A server with its ports and empty storage ready, but not yet started. */
export interface Server {
  bootstrap: string;
  start(): Promise<void>;
  readonly dataDirs: readonly string[];
  pids(): number[];
  /** Kills the server and deletes its data. */
  destroy(): Promise<void>;
}

/** The heap and performance options of kafka-server-start.sh and kafka-run-class.sh. */
export const stockJvmOptions = [
  '-Xmx1G',
  '-Xms1G',
  '-server',
  '-XX:+UseG1GC',
  '-XX:MaxGCPauseMillis=20',
  '-XX:InitiatingHeapOccupancyPercent=35',
  '-XX:+ExplicitGCInvokesConcurrent',
  '-XX:MaxInlineLevel=15',
  '-Djava.awt.headless=true',
];

export const prepareServer: Record<ServerName, (brokers: number, settings?: Settings) => Promise<Server>> = {
  async kafka(brokers, settings) {
    const cluster = await prepareKafka({
      brokers,
      settings: { ...neverSync, ...settings },
      jvmOptions: stockJvmOptions,
    });
    return {
      bootstrap: cluster.bootstrap,
      dataDirs: cluster.brokers.map(({ dataDir }) => dataDir),
      start: () => cluster.start(),
      pids: () => cluster.pids,
      destroy: () => cluster.stop(),
    };
  },
  highwater: (brokers, settings) =>
    (brokers > 1 ? prepareHighwaterCluster : prepareHighwaterDev)(brokers, { ...neverSync, ...settings }),
};

export async function prepareHighwaterDev(brokers: number, settings?: Settings): Promise<Server> {
  const server = await prepareHighwater({ brokers, settings });
  return {
    bootstrap: server.bootstrap,
    dataDirs: [server.dataDir],
    start: () => server.restart(),
    pids: () => [server.pid],
    async destroy() {
      await server.kill();
      await rm(server.dataDir, { recursive: true, force: true });
    },
  };
}

/** With two controllers on Redis, since Kafka's metadata survives the loss of a process too. */
export async function prepareHighwaterCluster(
  brokers: number,
  settings: Settings,
  cli?: string,
): Promise<Server> {
  const cluster = await prepareProcessCluster({ brokers, controllers: 2, settings, cli });
  return {
    bootstrap: cluster.bootstrap,
    dataDirs: cluster.brokers.map(({ dataDir }) => dataDir),
    start: () => cluster.start(),
    pids() {
      const { pid } = cluster.redis;
      if (pid === undefined)
        throw new Error('Redis can be measured only as a process. Install redis-server.');
      return [pid, ...cluster.nodes.map((node) => node.pid)];
    },
    async destroy() {
      await cluster.kill();
      await Promise.all(cluster.nodes.map((node) => node.wipe()));
    },
  };
}
