import { join } from 'node:path';
import { Admin, Producer } from '@highwater/client';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { describeWith, eventually, runHighwater, startHighwater } from '../support/index.ts';
import { mountExt4, mountTmpfs, requireMounts } from '../support/volume.ts';
import { Load } from './load.ts';
import {
  createTopic,
  logBytesOf,
  numbers,
  partitionsWhen,
  PATIENT,
  preparedCluster,
  readPartition,
  settled,
  STEADY,
} from './support.ts';

const MIB = 2 ** 20;
const DISK_BYTES = 16 * MIB;
const VALUE_BYTES = 128 * 1024;
const FULL = /the disk is full/;
const settings = { 'offsets.topic.num.partitions': 1 };

function clientsOf({ bootstrap }: { bootstrap: string }) {
  const [admin, producer] = [new Admin({ bootstrap }), new Producer({ bootstrap })];
  onTestFinished(async () => void (await Promise.all([admin.close(), producer.close({ timeoutMs: 0 })])));
  return { admin, producer };
}

async function topics({ bootstrap }: { bootstrap: string }, ...args: string[]) {
  expect(await runHighwater(['topics', ...args, '--bootstrap', bootstrap])).toMatchObject({ code: 0 });
}

async function expectStored(server: { bootstrap: string }, values: readonly string[]) {
  await eventually(async () => {
    const stored = await readPartition(server.bootstrap, 'orders');
    expect([stored.length, stored.join() === values.join()]).toEqual([values.length, true]);
  }, PATIENT);
}

describeWith(['kcat'], 'A full disk', () => {
  requireMounts();

  test('under one broker fails no send, stops no node, and is back in use once there is room', async () => {
    const disk = await mountTmpfs(2 * DISK_BYTES);
    const cluster = await preparedCluster({
      redis: false,
      controllerSettings: STEADY,
      node: (role, id) => (role === 'broker' && id === 1 ? { dataDir: join(disk.path, 'data') } : undefined),
    });
    await cluster.start();
    await createTopic(cluster, { name: 'orders', partitions: 3 });
    const load = new Load(cluster, 'orders', { width: 200 });
    await load.progress();

    disk.fill();
    // This change needs more room in the broker's copy of the metadata than its last page has left.
    await createTopic(cluster, { name: 'wide', partitions: 100, replicationFactor: 1 });
    await cluster.broker(1).waitForOutput(FULL);
    await partitionsWhen(cluster, 'orders', ({ isr }) => isr.join() === '2,3');
    await load.progress();
    await topics(cluster, 'delete', 'wide');

    disk.free();
    await settled(cluster, 'orders');
    await load.verify();
    await eventually(() => logBytesOf(cluster.broker(1)).equals(logBytesOf(cluster.broker(2))), PATIENT);
  });

  test('under every broker refuses writes by name, serves reads after a restart, and ends with its topic', async () => {
    const disks = await Promise.all([1, 2, 3].map(() => mountTmpfs(DISK_BYTES)));
    const cluster = await preparedCluster({
      redis: false,
      settings,
      controllerSettings: STEADY,
      node: (role, id) => (role === 'broker' ? { dataDir: join(disks[id - 1].path, 'data') } : undefined),
    });
    await cluster.start();
    const { admin, producer } = clientsOf(cluster);
    await admin.createTopic({ name: 'orders', partitions: 1 });
    const acknowledged: string[] = [];
    const isFull = () => cluster.brokers.some((broker) => FULL.test(broker.output()));
    for (const value of numbers(DISK_BYTES / VALUE_BYTES, VALUE_BYTES)) {
      if (isFull()) break;
      const [outcome] = await producer.sendAll('orders', [{ value }], { timeoutMs: 5000 });
      if (outcome.status === 'stored') acknowledged.push(value);
    }
    expect(acknowledged.length * VALUE_BYTES).toBeGreaterThan(0.8 * DISK_BYTES);
    await eventually(async () => {
      const [outcome] = await producer.sendAll('orders', [{ value: 'refused' }], { timeoutMs: 500 });
      if (outcome.status === 'stored') acknowledged.push('refused');
      expect(outcome).toMatchObject({
        status: 'failed',
        error: { message: expect.stringMatching(/disks? of broker.* full/) },
      });
    }, PATIENT);

    await cluster.kill();
    await cluster.start();
    await expectStored(cluster, acknowledged);
    await admin.alterGroupOffsets('billing', [{ topic: 'orders', to: 'latest' }]);
    await topics(cluster, 'delete', 'orders');
    await producer.send('other', { value: 'again' });
  });

  test('that another program fills under highwater dev is named over HTTP, and lower retention ends that', async () => {
    const disk = await mountExt4(4 * DISK_BYTES);
    const server = await startHighwater({ brokers: 3, settings, dataDir: join(disk.path, 'data') });
    onTestFinished(() => server.kill());
    onTestFailed(() => console.error(server.output()));
    const { admin, producer } = clientsOf(server);
    await admin.createTopic({ name: 'orders', partitions: 1 });
    const values = numbers((5 * MIB) / VALUE_BYTES, VALUE_BYTES);
    for (const value of values) await producer.send('orders', { value });
    const post = () =>
      fetch(`${server.httpUrl}/v1/topics/orders/records`, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ records: [{ value: 'posted' }] }),
      });

    disk.fill();
    await eventually(() => expect(server.output().split(FULL).length - 1).toBeGreaterThanOrEqual(3), PATIENT);
    await eventually(async () => {
      const refused = await post();
      expect([refused.status, await refused.text()]).toEqual([
        503,
        expect.stringMatching(/disks? of broker.* full/),
      ]);
    }, PATIENT);
    await eventually(async () => {
      const health = await (await fetch(`${server.httpUrl}/v1/cluster/health`)).json();
      expect(health).toMatchObject({ status: 'failing', brokers: Array(3).fill({ isDiskFull: true }) });
      expect(health.unhealthyPartitions).toContainEqual(
        expect.objectContaining({ topic: 'orders', problem: 'disk_full' }),
      );
    }, PATIENT);
    await admin.alterGroupOffsets('billing', [{ topic: 'orders', to: 'latest' }]);

    disk.fill();
    await server.stop();
    disk.fill();
    await server.restart();
    await expectStored(server, values);
    expect(await admin.listGroupOffsets('billing')).toMatchObject([{ offset: values.length }]);
    disk.fill();
    await topics(server, 'alter', 'orders', '--set', `retention.bytes=${VALUE_BYTES}`);
    await eventually(async () => expect((await post()).status).toBe(200), PATIENT);
  });
});
