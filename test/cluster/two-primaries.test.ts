import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith, eventually, freePort, startRedis } from '../support/index.ts';
import {
  createTopic,
  numbers,
  PATIENT,
  preparedCluster,
  readPartition,
  settled,
  writePartition,
} from './support.ts';

/** A loopback address that leads to a port, and can be cut or made to lead to another, like a name in DNS. */
async function relayTo(firstPort: number) {
  let port: number | undefined = firstPort;
  const sockets = new Set<Socket>();
  const server = createServer((client) => {
    if (port === undefined) return void client.destroy();
    const upstream = connect(port, '127.0.0.1');
    sockets.add(client);
    client.on('error', () => undefined).on('close', () => upstream.destroy());
    upstream.on('error', () => undefined).on('close', () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const leadTo = (next: number | undefined): void => {
    port = next;
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  onTestFinished(() => {
    server.close();
    leadTo(undefined);
  });
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, leadTo };
}

describeWith(['redis', 'kcat'], 'Two Redis primaries', () => {
  test('a replica that is promoted behind a partition forks nothing, and takes over once all is healed', async () => {
    const cluster = await preparedCluster({ redis: { config: { 'repl-diskless-sync-delay': '0' } } });
    const [near, far, primary] = [cluster.controller(1), cluster.controller(2), cluster.redis];
    const [replica, toNear, toFar, nearName, farName, adminPort] = await Promise.all([
      startRedis(),
      relayTo(near.port),
      relayTo(far.port),
      relayTo(primary.port),
      relayTo(primary.port),
      freePort(),
    ]);
    onTestFinished(() => replica.kill());
    const nearSide = ['--controllers', `${near.address},${toFar.address}`];
    const farSide = ['--controllers', `${toNear.address},${far.address}`];
    await primary.start();
    await near.start({ args: [...nearSide, '--redis-url', `redis://${nearName.address}`] });
    await cluster.activeController();
    const admin = ['--admin-listen', `127.0.0.1:${adminPort}`];
    await far.spawn({ args: [...farSide, '--redis-url', `redis://${farName.address}`, ...admin] });
    for (const broker of cluster.brokers) await broker.spawn({ args: broker.id === 3 ? farSide : nearSide });
    await cluster.start();
    await createTopic(cluster, { name: 'orders', partitions: 3 });
    await settled(cluster, 'orders');
    await replica.command('REPLICAOF', primary.host, primary.port);
    await eventually(async () => (await replica.command('EXISTS', 'highwater:history')) === 1, PATIENT);

    toNear.leadTo(undefined);
    toFar.leadTo(undefined);
    await replica.command('REPLICAOF', 'NO', 'ONE');
    farName.leadTo(replica.port);
    await far.waitForOutput(/waiting for brokers 1, 2 and controllers 1 to report|now the active controller/);
    // Once the near side has fenced broker 3, the far side has had as long to fence the others.
    await eventually(async () => (await cluster.broker(1).metadata()).brokers.length === 2, PATIENT);
    await writePartition(cluster.broker(1).address, 'orders', numbers(100));
    const readiness = await fetch(`http://127.0.0.1:${adminPort}/readyz`);
    expect([readiness.status, await readiness.text()]).toEqual([503, expect.stringContaining('is a copy')]);

    toNear.leadTo(near.port);
    toFar.leadTo(far.port);
    await far.waitForOutput(/controller 1 holds a lease too/);
    await settled(cluster, 'orders');
    expect(far.output()).not.toContain('now the active controller');

    // The failover ends as Sentinel ends it.
    await primary.command('REPLICAOF', replica.host, replica.port);
    nearName.leadTo(replica.port);
    await eventually(() => expect(near.output() + far.output()).toContain('restored the store'), PATIENT);
    await createTopic(cluster, { name: 'later' });
    expect(await readPartition(cluster.bootstrap, 'orders')).toEqual(numbers(100));
    expect(cluster.nodes.filter(({ running }) => !running)).toEqual([]);
  }, 120_000);
});
