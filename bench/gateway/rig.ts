import { Admin } from '@highwater/client';
import { Daemon } from '../../test/support/child.ts';
import type { ProcessCluster } from '../../test/support/cluster.ts';
import { freePort, uniqueName } from '../../test/support/helpers.ts';
import { startService } from '../../test/support/service.ts';

export const PARTITIONS = 3;

export interface HttpServer {
  readonly port: number;
  readonly pid: number;
}

/** One figure of one run, under the label that the report gives it. */
export type Figures = Record<string, number>;

/** The cluster that all parts of the benchmark share, and the servers and topics that each makes for itself. */
export class Rig {
  readonly cluster: ProcessCluster;
  readonly admin: Admin;
  readonly #nodeArgs: readonly string[];

  /** `nodeArgs` go to the Node that runs each gateway. */
  constructor(cluster: ProcessCluster, nodeArgs: readonly string[]) {
    this.cluster = cluster;
    this.admin = new Admin({ bootstrap: cluster.bootstrap });
    this.#nodeArgs = nodeArgs;
  }

  async withGateway<T>(use: (gateway: HttpServer) => Promise<T>): Promise<T> {
    const args = ['--bootstrap', this.cluster.bootstrap];
    const gateway = await startService('gateway', { nodeArgs: this.#nodeArgs, args });
    return use(gateway).finally(() => gateway.stop());
  }

  async withTopic<T>(use: (topic: string) => Promise<T>): Promise<T> {
    const name = uniqueName('bench');
    await this.admin.createTopic({
      name,
      partitions: PARTITIONS,
      replicationFactor: this.cluster.brokers.length,
    });
    const result = await use(name);
    await this.admin.deleteTopic(name);
    return result;
  }

  /** Fails the benchmark unless the brokers hold exactly as many records as were acknowledged. */
  async checkStored(topic: string, expected: number): Promise<void> {
    const ends = await this.admin.listOffsets(topic, 'latest');
    const stored = ends.reduce((sum, { offset }) => sum + offset, 0);
    if (stored !== expected)
      throw new Error(`${expected} records were acknowledged and ${stored} are stored`);
  }
}

export async function withServer<T>(
  nodeArgs: (port: number) => string[],
  use: (server: HttpServer) => Promise<T>,
): Promise<T> {
  const port = await freePort();
  const daemon = await Daemon.start(process.execPath, nodeArgs(port));
  try {
    await daemon.waitForOutput(/listening/);
    return await use({ port, pid: daemon.pid });
  } finally {
    await daemon.stop();
  }
}

/** An order as JSON text of `sizeBytes`, or of about 100 bytes if that is more. */
export function orderJson(id: number, sizeBytes = 0): string {
  const items = Array.from({ length: Math.floor(sizeBytes / 100) }, (_, index) => ({
    sku: `sku-${1000 + ((id + index * 37) % 9000)}`,
    name: 'Blue enamel mug, large',
    quantity: 1 + (index % 4),
    price: 12.5,
  }));
  const order = { id, buyer: 'ada@example.com', currency: 'EUR', total: 19.9, paid: true, items, note: '' };
  return JSON.stringify({ ...order, note: ''.padEnd(sizeBytes - JSON.stringify(order).length, 'thanks ') });
}
