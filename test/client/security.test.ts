import { inspect } from 'node:util';
import { type Consumer, type NewAcl, usingEnvironment } from '@highwater/client';
import { TlsNetwork } from '@highwater/transport';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  type Authority,
  describeWith,
  eventually,
  makeAuthority,
  startHighwater,
  startSecureKafka,
  tlsArgs,
  uniqueName,
} from '../support/index.ts';
import { clientsOf } from './support.ts';

const ADMIN = { mechanism: 'SCRAM-SHA-512', username: 'admin', password: 'admin-secret' } as const;

const failure = (call: Promise<unknown>) =>
  call.then(
    () => expect.fail('the call was not refused'),
    (error) => error,
  );
const refusal = (code: string) => ({ name: 'KafkaError', code, retriable: false });

/** Polls through denials, which may still be on their way after a grant. */
async function nextValue(consumer: Consumer): Promise<string> {
  const [record] = await eventually(async () => {
    const records = await consumer.poll({ maxRecords: 1 });
    return records.length > 0 && records;
  });
  return String(record.value);
}

function suite(
  name: 'Highwater' | 'Apache Kafka',
  start: (authority: Authority) => Promise<{ bootstrap: string; stop(): Promise<void> }>,
): void {
  let server;
  let tls;
  const clients = clientsOf({
    get bootstrap() {
      return server.bootstrap;
    },
  });
  const admin = () => clients.admin({ tls, sasl: ADMIN });
  beforeAll(async () => {
    const authority = await makeAuthority();
    tls = { ca: authority.ca };
    server = await start(authority);
  });
  afterAll(() => server?.stop());

  /** A new user with no permission, and a topic that holds one record. */
  async function scene() {
    const [username, topic] = [uniqueName('user'), uniqueName('topic')];
    const sasl = { mechanism: 'SCRAM-SHA-256', username, password: 'user-secret' } as const;
    const root = admin();
    await root.setUser({ name: username, password: sasl.password });
    await root.createTopic({ name: topic, partitions: 1, replicationFactor: 1 });
    const write = (value: string) => clients.producer({ tls, sasl: ADMIN }).send(topic, { value });
    await write('first');
    const acl = (operation, more?): NewAcl => ({
      ...{ principal: `User:${username}`, operation, resourceType: 'topic', resourceName: topic },
      ...more,
    });
    const grant = (operation, more?) => root.createAcls([acl(operation, more)]);
    const revoke = (operation, more?) => root.deleteAcls([acl(operation, more)]);
    return { access: { tls, sasl }, root, topic, write, grant, revoke };
  }

  /** What each kind of call makes of these options. */
  function everyCall(options) {
    const member = clients.consumer({ ...options, groupId: 'any' });
    member.subscribe(['any']);
    const calls = [
      clients.producer(options).send('any', { value: 'x' }),
      clients.admin(options).listTopics(),
      clients.consumer(options).assign([{ topic: 'any' }]),
      member.poll({ waitMs: 50_000 }),
    ];
    return Promise.all(calls.map(failure));
  }

  test.each(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const)('%s over TLS', async (mechanism) => {
    const access = { tls: { ca: [Buffer.from(tls.ca)] }, sasl: { ...ADMIN, mechanism } };
    const topic = uniqueName();
    await clients.admin(access).createTopic({ name: topic, partitions: 1, replicationFactor: 1 });
    const value = mechanism.repeat(50_000);
    await clients.producer(access).send(topic, { value });
    const consumer = clients.consumer({ ...access, groupId: uniqueName() });
    consumer.subscribe([topic]);
    expect(await nextValue(consumer)).toBe(value);
    await consumer.commit();
  });

  test.each([
    [
      'a wrong password',
      () => ({ tls, sasl: { ...ADMIN, username: 'eve' } }),
      'SASL_AUTHENTICATION_FAILED',
      '"eve"',
    ],
    ['an unknown authority', () => ({ tls: true, sasl: ADMIN }), 'TLS_FAILED', 'is not trusted'],
    [
      'another name',
      () => ({ tls: { ...tls, servername: 'a.test' }, sasl: ADMIN }),
      'TLS_FAILED',
      'not for a.test',
    ],
    // Kafka just hangs up.
    ...(name === 'Highwater' ? [['no login', () => ({ tls }), 'LOGIN_REQUIRED', 'requires a login']] : []),
    ['no TLS', () => ({ sasl: ADMIN }), 'TLS_FAILED', 'the port speaks TLS'],
  ])('%s fails every call with its cause', async (_, options, code, message) => {
    const errors = await everyCall(options());
    for (const error of errors) {
      expect(error).toMatchObject({ ...refusal(code), message: expect.stringContaining(message) });
      expect(inspect(error, { depth: Infinity })).not.toContain(ADMIN.password);
    }
    expect(errors[0].outcome).toBe('failed');
  });

  test('a refused client spaces out its connections, and gets in once its user exists', async () => {
    const sasl = { mechanism: 'SCRAM-SHA-256', username: uniqueName('late'), password: 'secret' } as const;
    const network = new TlsNetwork({ current: tls });
    const attempts: [string, number][] = [];
    const connect = (address, ...rest) => {
      attempts.push([`${address.port}`, performance.now()]);
      return network.connect(address, ...rest);
    };
    const client = clients.admin({ sasl, ...usingEnvironment({ network: { connect } }) });
    for (let count = 0; count < 2; count++)
      expect(await failure(client.listTopics())).toMatchObject(refusal('SASL_AUTHENTICATION_FAILED'));
    const timesMs = attempts.filter(([port]) => port === attempts[0][0]).map(([, atMs]) => atMs);
    expect(timesMs).toHaveLength(2);
    expect(timesMs[1] - timesMs[0]).toBeGreaterThan(490);
    await admin().setUser({ name: sasl.username, password: sasl.password });
    expect(await client.listTopics()).toEqual([]);
  });

  test('a producer hears of each missing permission, and stores just what it acknowledges', async () => {
    const { access, topic, grant, revoke } = await scene();
    const producer = clients.producer(access);
    const refused = async (code) =>
      expect(await failure(producer.send(topic, { value: 'no' }))).toMatchObject({
        ...refusal(code),
        outcome: 'failed',
      });
    await refused('TOPIC_AUTHORIZATION_FAILED');
    await grant('describe');
    // A producer id takes Write on some topic.
    await refused('CLUSTER_AUTHORIZATION_FAILED');
    await grant('write');
    expect(await producer.send(topic, { value: 'second' })).toMatchObject({ offset: 1 });
    await revoke('write');
    await refused('TOPIC_AUTHORIZATION_FAILED');
    await grant('write');
    expect(await producer.send(topic, { value: 'third' })).toMatchObject({ offset: 2 });
  });

  test('a consumer hears of a missing permission, and reads on from its place once it has it', async () => {
    const { access, topic, write, grant, revoke } = await scene();
    const consumer = clients.consumer({ ...access, fetchWaitMs: 50 });
    const denied = refusal('TOPIC_AUTHORIZATION_FAILED');
    expect(await failure(consumer.assign([{ topic }]))).toMatchObject(denied);
    await grant('read');
    await consumer.assign([{ topic }]);
    expect(await nextValue(consumer)).toBe('first');
    await revoke('read');
    for (let count = 0; count < 2; count++) {
      const error = await failure(consumer.poll({ waitMs: 50_000 }));
      expect(error).toMatchObject({ ...denied, location: { topic, partition: 0, offset: 1 } });
    }
    await write('second');
    await grant('read');
    expect(await nextValue(consumer)).toBe('second');
  });

  test('a member of a group hears of each missing permission, and joins once it has them', async () => {
    const { access, topic, write, grant, revoke } = await scene();
    const groupId = uniqueName('group');
    const onGroup = { resourceType: 'group', resourceName: groupId };
    const consumer = clients.consumer({ ...access, groupId, heartbeatIntervalMs: 100, autoCommit: false });
    const hears = (code) =>
      eventually(async () =>
        expect(await failure(consumer.poll({ waitMs: 20_000 }))).toMatchObject(refusal(code)),
      );
    await grant('read', onGroup);
    consumer.subscribe([topic]);
    await hears('TOPIC_AUTHORIZATION_FAILED');
    await hears('TOPIC_AUTHORIZATION_FAILED');
    await grant('read');
    expect(await nextValue(consumer)).toBe('first');
    await consumer.commit();

    await revoke('read', onGroup);
    await hears('GROUP_AUTHORIZATION_FAILED');
    await hears('GROUP_AUTHORIZATION_FAILED');
    await write('second');
    await grant('read', onGroup);
    expect(await nextValue(consumer)).toBe('second');
  });

  test('admin calls name the permission that they lack', async () => {
    const { access, topic, grant } = await scene();
    const client = clients.admin(access);
    const everything = { principal: 'User:*', operation: 'all', resourceType: 'cluster' } as const;
    const calls = {
      TOPIC: [
        () => client.createTopic({ name: uniqueName() }),
        () => client.deleteTopic(topic),
        () => client.describeTopics([topic]),
        () => client.describeConfigs({ topic }),
        () => client.listOffsets(topic, 'latest'),
        () => client.deleteRecords(topic, [{ partition: 0, offset: 1 }]),
      ],
      GROUP: [() => client.describeGroup('any'), () => client.listGroupOffsets('any')],
      CLUSTER: [
        () => client.listUsers(),
        () => client.setUser({ name: 'mallory', password: 'secret' }),
        () => client.deleteUser('admin'),
        () => client.listAcls(),
        () => client.createAcls([everything]),
        () => client.deleteAcls([{ patternType: 'any' }]),
        () => client.listReassignments(),
      ],
    };
    for (const [kind, refused] of Object.entries(calls)) {
      for (const call of refused)
        expect(await failure(call()), String(call)).toMatchObject(refusal(`${kind}_AUTHORIZATION_FAILED`));
    }
    await grant('create', { resourceName: `${topic}-2` });
    const unseen = client.createTopic({ name: `${topic}-2`, replicationFactor: 1 });
    expect(await unseen).toMatchObject({ name: `${topic}-2`, partitions: [] });
  });

  test('users are set, listed and deleted', async () => {
    const root = admin();
    const name = uniqueName('a,b=c');
    const listed = async () => (await root.listUsers()).find((user) => user.name === name)?.credentials;
    const logIn = (mechanism, password) =>
      clients.admin({ tls, sasl: { mechanism, username: name, password } }).listTopics();
    await root.setUser({ name, password: 'ölder' });
    expect(await listed()).toEqual([
      { mechanism: 'SCRAM-SHA-256', iterations: 4096 },
      { mechanism: 'SCRAM-SHA-512', iterations: 4096 },
    ]);
    await logIn('SCRAM-SHA-256', 'ölder');

    await root.setUser({ name, password: 'newer', mechanisms: ['SCRAM-SHA-512'], iterations: 8192 });
    expect(await listed()).toEqual([{ mechanism: 'SCRAM-SHA-512', iterations: 8192 }]);
    await logIn('SCRAM-SHA-512', 'newer');
    expect(await failure(logIn('SCRAM-SHA-256', 'ölder'))).toMatchObject({
      code: 'SASL_AUTHENTICATION_FAILED',
    });

    await root.deleteUser(name);
    expect(await listed()).toBeUndefined();
    expect(await failure(root.deleteUser(name))).toMatchObject(refusal('RESOURCE_NOT_FOUND'));
    await expect(root.setUser({ name, password: 'x', iterations: 1 })).rejects.toThrow('from 4096 to 16384');
  });

  test('a user who may alter the cluster can change its own password', async () => {
    const { access, grant } = await scene();
    await grant('alter', { resourceType: 'cluster', resourceName: undefined });
    await clients.admin(access).setUser({ name: access.sasl.username, password: 'changed' });
    for (const mechanism of ['SCRAM-SHA-256', 'SCRAM-SHA-512'] as const) {
      const client = clients.admin({ tls, sasl: { ...access.sasl, mechanism, password: 'changed' } });
      expect(await eventually(() => client.listTopics())).toEqual([]);
    }
  });

  test('ACLs are created, found and deleted', async () => {
    const root = admin();
    const principal = `User:${uniqueName()}`;
    const usual = { principal, patternType: 'literal', permission: 'allow', host: '*' } as const;
    const onCluster = { principal, operation: 'describe-configs', resourceType: 'cluster' } as const;
    const onGroup = {
      ...usual,
      operation: 'all',
      resourceType: 'group',
      resourceName: '*',
      permission: 'deny',
    } as const;
    const onTopics = {
      ...{ ...usual, operation: 'read', resourceType: 'topic', resourceName: 'orders-' },
      ...{ patternType: 'prefixed', host: '127.0.0.2' },
    } as const;
    await root.createAcls([onTopics, onCluster, onGroup]);
    await root.createAcls([onCluster]);
    const stored = { ...usual, ...onCluster, resourceName: 'kafka-cluster' };
    expect(await root.listAcls({ principal })).toEqual([stored, onGroup, onTopics]);
    const named = { principal, resourceType: 'topic', resourceName: 'orders-eu' } as const;
    expect(await root.listAcls(named)).toEqual([]);
    expect(await root.listAcls({ ...named, patternType: 'match' })).toEqual([onTopics]);

    await expect(root.deleteAcls([{ principal: undefined }])).rejects.toThrow('A filter is empty');
    await expect(root.createAcls([{ ...onGroup, principal: 'alice' }])).rejects.toThrow('like "User:alice"');
    expect(await failure(root.createAcls([{ ...onCluster, resourceName: 'mine' }]))).toMatchObject(
      refusal('INVALID_REQUEST'),
    );
    expect(await root.deleteAcls([onGroup, { principal, permission: 'deny' }])).toEqual([onGroup]);
    expect(await root.deleteAcls([{ principal }])).toEqual([stored, onTopics]);
    expect(await root.listAcls({ principal })).toEqual([]);
  });
}

describeWith(['openssl', 'kafka'], 'a client of Apache Kafka with SASL_SSL and ACLs', () =>
  suite('Apache Kafka', (authority) => startSecureKafka({ authority, adminPassword: ADMIN.password })),
);

describeWith(['openssl'], 'a client of Highwater with TLS and authentication', () =>
  suite('Highwater', async (authority) =>
    startHighwater({
      brokers: 2,
      args: ['--admin-password', ADMIN.password, ...tlsArgs(await authority.issue())],
    }),
  ),
);
