/** Follows docs/operating.md: backs a cluster up in both ways, and restores each backup on other ports. */
import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { Admin, Consumer, Producer } from '@highwater/client';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { preparedCluster, segmentsOf, settled, STEADY } from '../cluster/support.ts';
import {
  type ClusterNode,
  describeWith,
  eventually,
  type ProcessCluster,
  type ProcessClusterOptions,
  run,
  startProcessCluster,
  tempDir,
} from '../support/index.ts';
import { complaintsIn } from './fixture.ts';

const PARTITIONS = [0, 1, 2];
const SHAPE = {
  controllers: 1,
  controllerSettings: STEADY,
  settings: { 'offsets.topic.num.partitions': 3 },
} satisfies ProcessClusterOptions;

/** A copy of each node's folder by the node's name, and how many records of each partition it must hold. */
interface Backup {
  readonly folders: Map<string, string>;
  readonly recordCount: number;
}

function copied(folder: string): string {
  const copy = tempDir('backup');
  cpSync(folder, copy, { recursive: true });
  return copy;
}

/** A frozen process writes nothing, so this is what a snapshot of its file system would hold. */
async function snapshotOf(node: ClusterNode): Promise<string> {
  node.pause();
  await eventually(async () =>
    (await run('ps', ['-o', 'state=', '-p', String(node.pid)])).stdout.startsWith('T'),
  );
  const copy = copied(node.dataDir);
  node.resume();
  return copy;
}

function ordersOf(broker: ClusterNode): Buffer {
  const segments = segmentsOf(broker).filter((path) => path.includes('/orders-'));
  return Buffer.concat(segments.map((path) => readFileSync(path)));
}

/** Reads each partition whole. Every value must be its own offset. */
async function countRecords(bootstrap: string, admin: Admin): Promise<number[]> {
  const ends = (await admin.listOffsets('orders', 'latest')).map(({ offset }) => offset);
  const consumer = new Consumer({ bootstrap });
  onTestFinished(() => consumer.close());
  await consumer.assign([{ topic: 'orders' }]);
  const counts = PARTITIONS.map(() => 0);
  while (counts.some((count, partition) => count < ends[partition])) {
    for (const { partition, offset, value } of await consumer.poll())
      expect([offset, Number(value)]).toEqual([counts[partition], counts[partition]++]);
  }
  return counts;
}

describeWith(['redis'], 'a backup', () => {
  let original: ProcessCluster, hot: Backup, cold: Backup;
  let oldPorts: Server[] = [];
  let strayConnectionCount = 0;

  beforeAll(async () => {
    original = await startProcessCluster(SHAPE);
    const { bootstrap } = original;
    const [admin, producer] = [new Admin({ bootstrap }), new Producer({ bootstrap })];
    await admin.createTopic({ name: 'orders', partitions: 3, config: { 'segment.bytes': 4096 } });
    let recordCount = 0;
    let isWriting = true;
    const writing = (async () => {
      for (; isWriting; recordCount++) {
        const value = String(recordCount);
        await Promise.all(PARTITIONS.map((partition) => producer.send('orders', { partition, value })));
      }
    })();
    const moreRecords = (count: number) => {
      const wanted = recordCount + count;
      return eventually(() => recordCount >= wanted);
    };

    await moreRecords(70);
    await admin.alterGroupOffsets('billing', [{ topic: 'orders', partition: 1, to: 42 }]);
    hot = { folders: new Map(), recordCount };
    for (const node of original.nodes) {
      hot.folders.set(node.name, await snapshotOf(node));
      await moreRecords(10);
    }
    isWriting = false;
    await writing;
    await producer.close();

    await original.stop();
    cold = {
      folders: new Map(original.nodes.map(({ name, dataDir }) => [name, copied(dataDir)])),
      recordCount,
    };

    // The mistake that the backup is to undo. Redis remembers it.
    await original.start();
    await admin.deleteTopic('orders');
    await admin.close();
    await Promise.all(original.nodes.map((node) => node.kill()));

    // Nodes restored from snapshots call their old addresses for a moment, and must meet no stranger there.
    oldPorts = original.nodes.map(({ port, host }) =>
      createServer((socket) => {
        strayConnectionCount++;
        socket.destroy();
      }).listen(port, host),
    );
    await Promise.all(oldPorts.map((server) => once(server, 'listening')));
  });

  afterAll(async () => {
    for (const server of oldPorts) server.close();
    await original?.kill();
  });

  async function restore(
    { folders }: Backup,
    options: { redis?: ProcessClusterOptions['redis']; controllerArgs?: string[]; without?: string },
  ): Promise<{ cluster: ProcessCluster; admin: Admin }> {
    const cluster = await preparedCluster({
      ...SHAPE,
      redis: options.redis,
      node: (role, id) => ({
        dataDir: role === options.without ? undefined : copied(folders.get(`${role}-${id}`)!),
        args: role === 'controller' ? options.controllerArgs : [],
      }),
    });
    await cluster.start();
    // Until a broker has registered, the others list it at its old address.
    await eventually(async () => {
      for (const broker of cluster.brokers) {
        const listed = (await broker.metadata()).brokers.map(({ port }) => port);
        expect(listed.toSorted()).toEqual(cluster.brokers.map(({ port }) => port).toSorted());
      }
    });
    const admin = new Admin({ bootstrap: cluster.bootstrap });
    onTestFinished(() => admin.close());
    return { cluster, admin };
  }

  /** Returns how many records each partition came back with. */
  async function checkRestored({
    cluster,
    admin,
  }: {
    cluster: ProcessCluster;
    admin: Admin;
  }): Promise<number[]> {
    await settled(cluster, 'orders');
    const counts = await countRecords(cluster.bootstrap, admin);
    expect(await admin.listGroupOffsets('billing')).toMatchObject([{ partition: 1, offset: 42 }]);
    const producer = new Producer({ bootstrap: cluster.bootstrap });
    onTestFinished(() => producer.close());
    for (const [partition, offset] of counts.entries())
      expect(await producer.send('orders', { partition, value: String(offset) })).toEqual({
        partition,
        offset,
      });
    await eventually(() => {
      const [first, ...others] = cluster.brokers.map(ordersOf);
      for (const other of others) expect(other.equals(first)).toBe(true);
    });
    return counts;
  }

  test('of a stopped cluster comes back whole, under a new prefix in the old Redis', async () => {
    strayConnectionCount = 0;
    const restored = await restore(cold, {
      redis: original.redis,
      controllerArgs: ['--redis-prefix', 'restored'],
    });
    expect(await checkRestored(restored)).toEqual(PARTITIONS.map(() => cold.recordCount));
    const complaints = complaintsIn(restored.cluster.output(Infinity)).filter(
      (line) => !line.includes('"waiting for'),
    );
    expect(complaints).toEqual([expect.stringContaining('restored the store from the newest copy')]);
    expect(strayConnectionCount).toBe(0);
  });

  test("of a running cluster has all that was acknowledged before it began, from the brokers' folders alone", async () => {
    const counts = await checkRestored(await restore(hot, { without: 'controller' }));
    expect(Math.min(...counts)).toBeGreaterThanOrEqual(hot.recordCount);
    expect(Math.max(...counts)).toBeLessThan(cold.recordCount);
  });

  test('that meets the newer metadata in Redis takes over the deletion of the topic', async () => {
    const { admin } = await restore(cold, { redis: original.redis });
    expect(await admin.listTopics()).toEqual([]);
  });
});
