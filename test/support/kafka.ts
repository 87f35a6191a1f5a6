import { randomBytes } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Daemon } from './child.ts';
import { freePort } from './helpers.ts';
import { tempDir } from './janitor.ts';
import { javaArgs, quickJvmOptions, runKafkaTool } from './java.ts';
import type { Broker, Cluster, Settings } from './server.ts';

export type { Settings };

export interface KafkaOptions {
  /** Default 1. Ids count from 1. The first three nodes are also the KRaft controllers. */
  brokers?: number;
  /** Has one further node be the only controller instead, so that no broker's death causes a KRaft election. */
  hasSeparateController?: boolean;
  settings?: Settings;
  /** Default: options for a quick start. */
  jvmOptions?: string[];
  /** Further listeners, as `NAME://HOST:PORT,...`. Only for a single broker. */
  moreListeners?: string;
  /** Further arguments to `kafka-storage format`. */
  formatArgs?: string[];
}

/** One Apache Kafka process. */
export class KafkaBroker implements Broker {
  readonly id: number;
  readonly address: string;
  readonly dataDir: string;
  readonly #args: string[];
  #daemon: Daemon | undefined;

  constructor(id: number, address: string, dataDir: string, args: string[]) {
    this.id = id;
    this.address = address;
    this.dataDir = dataDir;
    this.#args = args;
  }

  /** Undefined while the broker is down. */
  get pid(): number | undefined {
    return this.#daemon?.running ? this.#daemon.pid : undefined;
  }

  output(): string {
    return this.#daemon?.output() ?? '';
  }

  /** Starts the broker on its ports and data, after a clean stop if it is running. */
  async restart(): Promise<void> {
    await this.stop();
    this.#daemon = await Daemon.start('java', this.#args);
    await this.#daemon.waitForOutput(/Kafka Server started/, 110_000);
  }

  async stop(): Promise<void> {
    await this.#daemon?.stop();
  }

  async kill(): Promise<void> {
    await this.#daemon?.kill();
  }

  pause(): void {
    this.#daemon?.signal('SIGSTOP');
  }

  resume(): void {
    this.#daemon?.signal('SIGCONT');
  }
}

export class KafkaCluster implements Cluster {
  readonly bootstrap: string;
  readonly brokers: readonly KafkaBroker[];
  readonly dataDirs: readonly string[];
  readonly #nodes: readonly KafkaBroker[];
  readonly #folder: string;

  constructor(nodes: KafkaBroker[], brokerCount: number, folder: string) {
    this.brokers = nodes.slice(0, brokerCount);
    this.bootstrap = this.brokers.map(({ address }) => address).join(',');
    this.dataDirs = this.brokers.map(({ dataDir }) => dataDir);
    this.#nodes = nodes;
    this.#folder = folder;
  }

  pids(): number[] {
    return this.#nodes.flatMap(({ pid }) => pid ?? []);
  }

  output(): string {
    return this.#nodes.map((node) => `--- node ${node.id}\n${node.output().slice(-8000)}`).join('\n');
  }

  broker(id: number): KafkaBroker {
    const broker = this.brokers.find((candidate) => candidate.id === id);
    if (!broker) throw new Error(`This Kafka cluster has no broker ${id}`);
    return broker;
  }

  async start(): Promise<void> {
    await Promise.all(this.#nodes.filter(({ pid }) => pid === undefined).map((node) => node.restart()));
  }

  async destroy(): Promise<void> {
    await Promise.all(this.#nodes.map((node) => node.kill()));
    await rm(this.#folder, { recursive: true, force: true });
  }
}

/** Kafka's defaults for its own topics ask for three brokers. */
function internalTopicSettings(brokers: number): Settings {
  const replicas = Math.min(brokers, 3);
  const minInSync = Math.min(brokers, 2);
  return {
    'offsets.topic.replication.factor': replicas,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': minInSync,
    'share.coordinator.state.topic.replication.factor': replicas,
    'share.coordinator.state.topic.min.isr': minInSync,
  };
}

/** Formats a KRaft cluster's storage without starting it, so that a benchmark can time the start alone. */
export async function prepareKafka(options: KafkaOptions = {}): Promise<KafkaCluster> {
  const {
    brokers = 1,
    hasSeparateController = false,
    settings = {},
    jvmOptions = quickJvmOptions,
    moreListeners,
    formatArgs = [],
  } = options;
  const folder = tempDir('kafka');
  const clusterId = randomBytes(16).toString('base64url');
  const firstPort = await freePort(2 * brokers + 1);
  const brokerAddress = (id: number): string => `127.0.0.1:${firstPort + id - 1}`;
  const controllerAddress = (id: number): string => `127.0.0.1:${firstPort + brokers + id - 1}`;
  const ids = Array.from({ length: hasSeparateController ? brokers + 1 : brokers }, (_, index) => index + 1);
  const voters = hasSeparateController ? ids.slice(brokers) : ids.slice(0, 3);

  const prepareBroker = async (id: number): Promise<KafkaBroker> => {
    const dataDir = join(folder, `broker-${id}`);
    const [isBroker, votes] = [id <= brokers, voters.includes(id)];
    const properties: Settings = {
      'node.id': id,
      'process.roles': [isBroker && 'broker', votes && 'controller'].filter(Boolean).join(','),
      listeners: [
        isBroker && `PLAINTEXT://${brokerAddress(id)}`,
        votes && `CONTROLLER://${controllerAddress(id)}`,
        moreListeners,
      ]
        .filter(Boolean)
        .join(','),
      'controller.listener.names': 'CONTROLLER',
      'controller.quorum.voters': voters.map((voter) => `${voter}@${controllerAddress(voter)}`).join(','),
      'log.dirs': dataDir,
      'group.initial.rebalance.delay.ms': 0,
      ...internalTopicSettings(brokers),
      ...settings,
    };
    const file = `${dataDir}.properties`;
    await writeFile(
      file,
      Object.entries(properties).map(([name, value]) => `${name}=${String(value)}\n`),
    );
    await runKafkaTool('kafka.tools.StorageTool', [
      'format',
      `--cluster-id=${clusterId}`,
      '--config',
      file,
      ...formatArgs,
    ]);
    return new KafkaBroker(id, brokerAddress(id), dataDir, javaArgs('kafka.Kafka', [file], jvmOptions));
  };
  return new KafkaCluster(await Promise.all(ids.map(prepareBroker)), brokers, folder);
}

/** Starts Apache Kafka on free loopback ports and a temporary folder. Most tests want `sharedKafka`. */
export async function startKafka(options?: KafkaOptions): Promise<KafkaCluster> {
  const cluster = await prepareKafka(options);
  try {
    await cluster.start();
  } catch (error) {
    await cluster.destroy();
    throw error;
  }
  return cluster;
}
