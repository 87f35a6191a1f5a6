/** Brokers and controllers in processes of their own, with Redis, joined by the cluster's secret. */
import * as metadata from '@highwater/metadata';
import { CreateTopics, Fetch, Metadata, Produce } from '@highwater/protocol';
import { CLUSTER_USER } from '@highwater/transport';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { encode, sampleBodies } from '../../packages/protocol/test/message-samples.ts';
import { connectTo, newTopic } from '../broker/support.ts';
import { CLOSED } from '../broker/wire.ts';
import {
  Accounts,
  ADMIN,
  eventually,
  logInAs,
  prepareProcessCluster,
  type ProcessCluster,
  runHighwater,
  startProcessCluster,
} from '../support/index.ts';
import { errorsIn, grantOf, SAMPLES } from './requests.ts';

const SECRET = 'the-first-cluster-secret';
const NEXT_SECRET = 'the-second-cluster-secret';
const CALL = { timeoutMs: 20_000 };
const controllerApis = Object.values(metadata).filter(
  (value) => typeof value === 'object' && 'request' in value,
);

let cluster: ProcessCluster, stage;
beforeAll(async () => {
  cluster = await startProcessCluster({
    brokers: 2,
    node: () => ({ env: { HIGHWATER_CLUSTER_SECRET: SECRET } }),
  });
});
afterAll(() => cluster.kill());

const first = () => ({ bootstrap: cluster.broker(1).address });

test.each(controllerApis)('a controller closes the connection on $name without the secret', async (api) => {
  const wire = await connectTo({ bootstrap: (await cluster.activeController()).address });
  const frame = encode(api, 'request', 0, sampleBodies(api, 'request', 0, 1)[0]);
  wire.socket.write(Buffer.concat([Buffer.from(frame.length.toString(16).padStart(8, '0'), 'hex'), frame]));
  await expect(wire.nextFrame()).rejects.toThrow(CLOSED);
});

test("with authentication off, a client's fetch cannot move the high watermark", async () => {
  const wire = await connectTo(first());
  const topic = {
    ...newTopic('orders', -1),
    replicationFactor: -1,
    assignments: [{ partitionIndex: 0, brokerIds: [1, 2] }],
  };
  const [{ topicId }] = (await wire.request(CreateTopics, 7, { topics: [topic] })).topics;
  stage = { topic: 'orders', topicId, group: 'billing' };
  await eventually(async () =>
    expect(errorsIn(await wire.request(Produce, 9, { ...SAMPLES.Produce.body(stage), acks: -1 }))).toEqual([
      'NONE',
    ]),
  );

  const { brokerEpoch } = (await cluster.activeController())
    .logs()
    .findLast(({ msg, brokerId }) => msg === 'broker registered' && brokerId === 2);
  const posing = { ...SAMPLES.Fetch.body(stage), replicaState: { replicaId: 2, replicaEpoch: brokerEpoch } };
  Object.assign(posing.topics[0].partitions[0], { currentLeaderEpoch: 0, fetchOffset: 2 });
  cluster.broker(2).pause();
  onTestFinished(() => cluster.broker(2).resume());
  await wire.request(Produce, 9, SAMPLES.Produce.body(stage));
  expect(errorsIn(await wire.request(Fetch, 17, posing))).toEqual(['NONE', 'TOPIC_AUTHORIZATION_FAILED']);
  expect(
    (await wire.request(Fetch, 17, SAMPLES.Fetch.body(stage))).responses[0].partitions[0].highWatermark,
  ).toBe(1);
});

test.each([
  [undefined, 'give --cluster-secret-file'],
  ['a-secret-of-another-cluster', 'the controller has another cluster secret'],
])('a broker or a command with the secret %s is kept out, and told why', async (secret, problem) => {
  const env = { HIGHWATER_CLUSTER_SECRET: secret };
  const broker = await cluster.add('broker', { env });
  onTestFinished(() => broker.kill());
  await broker.spawn();
  const retiring = await runHighwater(
    ['cluster', 'retire', '2', '--controllers', cluster.controllerAddresses],
    { env },
  );
  expect([retiring.code, retiring.stderr]).toEqual([1, expect.stringContaining(problem)]);
  await broker.waitForOutput(new RegExp(problem));
  expect((await cluster.broker(1).metadata()).brokers).toHaveLength(2);
});

test('authentication turns on under running brokers, and survives the loss of Redis and of the flag', async () => {
  const anonymous = await connectTo(first());
  await anonymous.request(Metadata, 1, { topics: [] });
  await Promise.all(cluster.controllers.map((node) => node.stop()));
  await cluster.controller(1).start({ args: ['--admin-password', ADMIN.password] });
  await cluster.controller(2).start({ args: ['--admin-password', ADMIN.password] });
  await expect(anonymous.nextFrame()).rejects.toThrow(CLOSED);
  const user = await new Accounts(first()).add(grantOf('WRITE topic', stage));
  const controller = { bootstrap: (await cluster.activeController()).address };
  await expect(logInAs(controller, ADMIN)).rejects.toMatchObject({ code: 'SASL_AUTHENTICATION_FAILED' });

  await Promise.all(cluster.controllers.map((node) => node.stop()));
  await cluster.redis.command('FLUSHALL');
  // The controllers already log in with the next secret, and still accept the brokers' one.
  const env = { HIGHWATER_CLUSTER_SECRET: `${NEXT_SECRET}\n${SECRET}` };
  await Promise.all(cluster.controllers.map((node) => node.start({ args: [], env })));
  await cluster.activeController();
  await cluster.broker(2).stop();
  await cluster.broker(2).start();
  const second = { bootstrap: cluster.broker(2).address };
  (await eventually(() => logInAs(second, user))).close();
  await expect((await connectTo(second)).request(Metadata, 1, { topics: [] })).rejects.toThrow(CLOSED);

  const connection = await logInAs(first(), user);
  onTestFinished(() => connection.close());
  await eventually(async () =>
    expect(
      errorsIn(await connection.request(Produce, { ...SAMPLES.Produce.body(stage), acks: -1 }, CALL)),
    ).toEqual(['NONE']),
  );
  for (const secret of [SECRET, NEXT_SECRET, ADMIN.password, user.password])
    expect(cluster.output(Infinity)).not.toContain(secret);
  await expect(new Accounts(first()).setPassword({ username: CLUSTER_USER, password: 'x' })).rejects.toThrow(
    'reserved',
  );
});

test('a controller with an empty folder and no secret stops when it sees that authentication is on', async () => {
  await Promise.all(cluster.controllers.map((node) => node.stop()));
  const forgetful = await cluster.add('controller', { env: {} });
  await forgetful.spawn();
  expect([(await forgetful.exited).code, forgetful.output()]).toEqual([
    1,
    expect.stringContaining('--cluster-secret-file'),
  ]);
});

test.each([0, 1])(
  'a cluster with no topic and %i users stays closed when its controller loses everything',
  async (userCount) => {
    const small = await startProcessCluster({
      brokers: 1,
      redis: false,
      node: () => ({ env: { HIGHWATER_CLUSTER_SECRET: SECRET } }),
    });
    onTestFinished(() => small.kill());
    const [controller, broker] = [small.controller(1), small.broker(1)];
    await controller.stop();
    await controller.start({ args: ['--admin-password', ADMIN.password] });
    (await eventually(() => logInAs(small, ADMIN))).close();
    const user = userCount > 0 ? await new Accounts(small).add() : ADMIN;

    await controller.kill();
    await controller.wipe();
    await controller.start({ args: userCount > 0 ? ['--admin-password', ADMIN.password] : [] });
    // It succeeds only once the broker has caught up with the controller.
    await eventually(() => new Accounts(small).add());
    (await logInAs(small, user)).close();
    await expect(broker.metadata()).rejects.toMatchObject({ code: 'LOGIN_REQUIRED' });
  },
);

test('a node that listens beyond loopback without authentication warns once', async () => {
  const open = await prepareProcessCluster({ brokers: 1, redis: false, node: () => ({ host: '0.0.0.0' }) });
  onTestFinished(() => open.kill());
  const broker = open.broker(1);
  await open.controller(1).start();
  await broker.start({ settings: { 'advertised.listeners': `PLAINTEXT://127.0.0.1:${broker.port}` } });
  await open.ready();
  const warningCounts = ({ nodes }) => nodes.map((node) => node.output().split('beyond loopback').length - 1);
  await expect.poll(() => warningCounts(open)).toEqual([1, 1]);
  expect(new Set(warningCounts(cluster))).toEqual(new Set([0]));
});
