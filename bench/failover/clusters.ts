/** Three brokers as separate processes, with controllers that run apart from them and are never the victim. */
import { randomBytes } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startProcessCluster } from '../../test/support/cluster.ts';
import { freePort } from '../../test/support/helpers.ts';
import { tempDir } from '../../test/support/janitor.ts';
import { javaArgs, runKafkaTool } from '../../test/support/java.ts';
import { KafkaBroker } from '../../test/support/kafka.ts';
import { type ServerName, stockJvmOptions } from '../servers.ts';
import { neverSync } from '../workloads.ts';

export interface Broker {
  readonly id: number;
  readonly pid: number | undefined;
  /** Sends SIGKILL before it returns, and resolves once the process has ended. */
  kill(): Promise<void>;
  stop(): Promise<void>;
  pause(): void;
  resume(): void;
}

export interface Cluster {
  readonly bootstrap: string;
  readonly brokers: readonly Broker[];
  /** Starts the broker that is down, and waits until it has joined. */
  revive(): Promise<void>;
  /** Kills every process and deletes the brokers' data. */
  destroy(): Promise<void>;
}

/** Recovering thousands of logs can take minutes on a busy machine. */
const recoveryTimeoutMs = 6 * 60_000;

const kafkaBrokerIds = [1, 2, 3];
const kafkaControllerId = 4;

async function startKafka(): Promise<Cluster> {
  const folder = tempDir('kafka');
  const clusterId = randomBytes(16).toString('base64url');
  const firstPort = await freePort(kafkaBrokerIds.length + 1);
  const addressOf = (id: number): string => `127.0.0.1:${firstPort + id - 1}`;
  const prepare = async (id: number): Promise<KafkaBroker> => {
    const isController = id === kafkaControllerId;
    const dataDir = join(folder, `node-${id}`);
    const file = `${dataDir}.properties`;
    const properties = [
      `node.id=${id}`,
      `process.roles=${isController ? 'controller' : 'broker'}`,
      `listeners=${isController ? 'CONTROLLER' : 'PLAINTEXT'}://${addressOf(id)}`,
      'controller.listener.names=CONTROLLER',
      `controller.quorum.voters=${kafkaControllerId}@${addressOf(kafkaControllerId)}`,
      `log.dirs=${dataDir}`,
    ];
    await writeFile(file, properties.join('\n'));
    await runKafkaTool('kafka.tools.StorageTool', ['format', `--cluster-id=${clusterId}`, '--config', file]);
    return new KafkaBroker(id, addressOf(id), dataDir, javaArgs('kafka.Kafka', [file], stockJvmOptions));
  };
  const nodes = await Promise.all([...kafkaBrokerIds, kafkaControllerId].map(prepare));
  const cluster: Cluster = {
    bootstrap: kafkaBrokerIds.map(addressOf).join(','),
    brokers: nodes.filter(({ id }) => id !== kafkaControllerId),
    async revive() {
      await Promise.all(nodes.filter(({ pid }) => pid === undefined).map((node) => node.restart()));
    },
    async destroy() {
      await Promise.all(nodes.map((node) => node.kill()));
      await rm(folder, { recursive: true, force: true });
    },
  };
  try {
    await cluster.revive();
  } catch (error) {
    await cluster.destroy();
    throw error;
  }
  return cluster;
}

async function startHighwater(): Promise<Cluster> {
  const cluster = await startProcessCluster({ brokers: 3, controllers: 2, settings: neverSync });
  return {
    bootstrap: cluster.bootstrap,
    brokers: cluster.brokers,
    async revive() {
      await Promise.all(cluster.brokers.map((broker) => broker.start()));
      await cluster.ready(recoveryTimeoutMs);
    },
    async destroy() {
      await cluster.kill();
      await Promise.all(cluster.nodes.map((node) => node.wipe()));
    },
  };
}

export const startCluster: Record<ServerName, () => Promise<Cluster>> = {
  kafka: startKafka,
  highwater: startHighwater,
};
