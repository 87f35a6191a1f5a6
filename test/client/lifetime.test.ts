import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { usingEnvironment } from '@highwater/client';
import { type Network, parseAddresses, systemNetwork } from '@highwater/transport';
import { expect, onTestFinished, test } from 'vitest';
import { describeEachServer, freePort, repoRoot, run } from '../support/index.ts';
import { clientsOf, summarize } from './support.ts';

/** Like a frozen broker, it accepts connections and never answers. */
async function startSilentServer(): Promise<string> {
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test('with no broker, calls end at their deadline and name the cause', async () => {
  const clients = clientsOf({ bootstrap: `127.0.0.1:${await freePort()}` });
  const expected = { code: 'TIMED_OUT', retriable: true, message: expect.stringContaining('ECONNREFUSED') };
  await expect(clients.admin().listTopics({ timeoutMs: 500 })).rejects.toMatchObject(expected);
  await expect(clients.producer().send('t', { value: 'v' }, { timeoutMs: 500 })).rejects.toMatchObject({
    ...expected,
    outcome: 'failed',
  });
});

test('await using closes each client', async () => {
  const clients = clientsOf({ bootstrap: `127.0.0.1:${await freePort()}` });
  const open = async () => {
    await using admin = clients.admin();
    await using producer = clients.producer();
    await using consumer = clients.consumer();
    return { admin, producer, consumer };
  };
  const { admin, producer, consumer } = await open();
  for (const call of [
    admin.listTopics(),
    producer.send('t', { value: 'v' }),
    consumer.assign([{ topic: 't' }]),
  ])
    await expect(call).rejects.toMatchObject({ code: 'CLIENT_CLOSED' });
});

test('close gives up a connect that the host has not answered', async () => {
  const signals: (AbortSignal | undefined)[] = [];
  const network = { connect: (...args) => new Promise(() => signals.push(args[3])) } as unknown as Network;
  const admin = clientsOf({ bootstrap: '127.0.0.1:1' }).admin(usingEnvironment({ network }));
  const listing = admin.listTopics();
  await admin.close();
  await expect(listing).rejects.toMatchObject({ code: 'CLIENT_CLOSED' });
  expect(signals).toMatchObject([{ aborted: true }]);

  const controller = new AbortController();
  const [address] = parseAddresses(await startSilentServer());
  const connecting = systemNetwork.connect(
    address,
    { maxFrameBytes: 1, lendFrames: false },
    600_000,
    controller.signal,
  );
  controller.abort();
  await expect(connecting).rejects.toThrow(/given up/);
});

describeEachServer('Client lifetime', (server) => {
  const longTimeouts = { connectTimeoutMs: 600_000, requestTimeoutMs: 600_000 };

  test('dead and silent bootstrap addresses are passed over', async () => {
    const topic = await clientsOf(server).topic();
    const bootstrap = [await startSilentServer(), `127.0.0.1:${await freePort()}`, server.bootstrap].join(
      ',',
    );
    const producer = clientsOf({ bootstrap }).producer(longTimeouts);
    expect(summarize(await producer.sendAll(topic, [{ value: 'v' }]))).toEqual([0]);
  });

  test('the process exits once its clients are closed, whatever they were waiting for', async () => {
    const topic = await clientsOf(server).topic();
    const options = { bootstrap: server.bootstrap, ...longTimeouts };
    const script = `
      import { Admin, Consumer, Producer } from '@highwater/client';
      const options = ${JSON.stringify(options)};
      const silent = { ...options, bootstrap: '${await startSilentServer()}' };
      const [producer, stuckProducer] = [new Producer(options), new Producer(silent)];
      const consumer = new Consumer({ ...options, fetchWaitMs: 600000 });
      const [member, stuckMember] = [options, silent].map((each) => new Consumer({ ...each, groupId: '${topic}' }));
      for (const each of [member, stuckMember]) each.subscribe(['${topic}']);
      const admin = new Admin(silent);
      const stuck = Promise.allSettled([admin.listGroupOffsets('g'), stuckProducer.send('t', { value: 'v' })]);
      await consumer.assign([{ topic: '${topic}' }]);
      await producer.send('${topic}', { value: 'v' });
      for await (const record of consumer) break;
      for await (const record of member) break;
      await consumer.poll({ waitMs: 50 });
      await Promise.all([member.close(), stuckMember.close()]);
      await Promise.all([producer.close(), stuckProducer.close({ timeoutMs: 0 }), consumer.close(), admin.close()]);
      const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout');
      console.log((await stuck).map(({ reason }) => reason.code).join(), timers.length);`;
    const { stdout } = await run(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], {
      cwd: repoRoot,
      check: true,
    });
    expect(stdout).toBe('CLIENT_CLOSED,CLIENT_CLOSED 0\n');
  });
});
