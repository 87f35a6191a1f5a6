import { spawn } from 'node:child_process';
import { Admin, Consumer, Producer } from '@highwater/client';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  ADMIN,
  describeWith,
  eventually,
  freePort,
  highwaterCli,
  type HighwaterProcess,
  startSecureHighwater,
} from '../support/index.ts';
import { commandLine } from './command-line.ts';

let server: HighwaterProcess, admin: Admin;
const options = () => ({
  bootstrap: server.bootstrap,
  sasl: { mechanism: 'SCRAM-SHA-256' as const, ...ADMIN },
});
const loginOf = (username: string, password: string) => ({
  HIGHWATER_USER: username,
  HIGHWATER_PASSWORD: password,
});
const env = () => ({ HIGHWATER_BOOTSTRAP: server.bootstrap, ...loginOf(ADMIN.username, ADMIN.password) });
const { run, text, json, failure } = commandLine(env);

async function overHttp(path: string) {
  const authorization = `Basic ${btoa(`${ADMIN.username}:${ADMIN.password}`)}`;
  return (await fetch(server.httpUrl + path, { headers: { authorization } })).json();
}

beforeAll(async () => {
  server = await startSecureHighwater({ brokers: 2 });
  admin = new Admin(options());
  await admin.createTopic({ name: 'orders', partitions: 2 });
  const producer = new Producer(options());
  for (let at = 0; at < 10; at++)
    await producer.send('orders', { partition: at % 2, value: `v${at}`, timestamp: 1.7e12 + 1000 * at });
  await producer.close();
});
afterAll(async () => {
  await admin.close();
  await server.stop();
});

describe('topics', () => {
  test("are created, altered and deleted, and a server's variables change none", async () => {
    const stray = {
      env: { HIGHWATER_SET: 'retention.ms=1', HIGHWATER_DRY_RUN: 'true', HIGHWATER_JSON: 'false' },
    };
    expect(
      await text('topics create t --partitions 2 --replication-factor 1 --set segment.ms=60000', stray),
    ).toBe('Created topic t, with 2 partitions of 1 replica.\n');
    const change = 'topics alter t --partitions 3 --replication-factor 2 --unset segment.ms';
    expect(await failure(`${change} --set nothing=1`)).toMatchObject({ code: 'INVALID_CONFIG' });
    expect((await json(`${change} --dry-run`)).changed).toEqual([
      'config',
      'partitions',
      'replicationFactor',
    ]);
    expect((await admin.describeTopics(['t']))[0].partitions.map(({ replicas }) => replicas.length)).toEqual([
      1, 1,
    ]);

    await text(change, stray);
    const described = await json('topics describe t');
    expect(described).toEqual(await overHttp('/v1/topics/t'));
    expect(described.partitions.map(({ isr }) => isr.length)).toEqual([2, 2, 2]);
    expect((await admin.describeConfigs({ topic: 't' })).filter(({ source }) => source === 'topic')).toEqual(
      [],
    );
    expect(await json('topics')).toEqual(await overHttp('/v1/topics'));

    expect(await json('topics delete t')).toEqual({ name: 't', deleted: true });
    expect(await run('topics delete t')).toEqual({
      code: 1,
      stdout: '',
      stderr: 'highwater: Topic "t" does not exist\nSee what there is with: highwater topics list\n',
    });
  });
});

describe('groups', () => {
  const offsetsOf = async (group: string) =>
    (await admin.listGroupOffsets(group)).map(({ offset }) => offset);

  test('are reset to a start, a time or an offset, and a dry run or a bad offset changes nothing', async () => {
    await text('groups reset g --topic orders --to latest');
    const { offsets } = await json('groups reset g --to earliest --dry-run');
    expect(offsets[1]).toEqual({ topic: 'orders', partition: 1, offset: 0, previousOffset: 5 });
    expect(await failure('groups reset g --topic orders --offset 6')).toMatchObject({
      code: 'OFFSET_OUT_OF_RANGE',
    });
    expect(await offsetsOf('g')).toEqual([5, 5]);
    await text(`groups reset g --to ${new Date(1.7e12 + 5000).toISOString()}`);
    await text('groups reset g --topic orders --partition 1 --offset 1');
    expect(await offsetsOf('g')).toEqual([3, 1]);
    expect(await json('groups describe g')).toEqual({ ...(await overHttp('/v1/groups/g')), lag: 6 });
    expect(await failure('topics delete __consumer_offsets')).toMatchObject({ code: 'INTERNAL_TOPIC' });
    await text('groups delete g');
    expect(await offsetsOf('g')).toEqual([]);
  });

  test('show their members, with names as text, and are not reset under them', async () => {
    const groupId = '注文\x1b[2J';
    const consumer = new Consumer({ ...options(), clientId: 'till\u202e', groupId });
    onTestFinished(() => consumer.close());
    consumer.subscribe(['orders']);
    await eventually(async () => {
      await consumer.poll({ waitMs: 100 });
      expect((await admin.describeGroup(groupId)).state).toBe('Stable');
    });
    expect(await text('groups')).toMatch(/^GROUP {10}STATE.*\n注文\\u001b\[2J {2}Stable +1 /);
    expect(await text(['groups', 'describe', groupId])).toMatch(/till\\u202e +\S+ +2\n/);
    const reset = ['groups', 'reset', groupId, '--topic', 'orders', '--to', 'latest'];
    expect(await failure(reset)).toMatchObject({ code: 'NON_EMPTY_GROUP' });
  });
});

describe('users and ACLs', () => {
  test('a denial names the command that lifts it, and a removal takes only what it names', async () => {
    const asAlice = { env: loginOf('alice', 'pass word') };
    expect(await json('users set alice', { input: '\ufeffpass word\r\n' })).toEqual({
      name: 'alice',
      created: true,
    });
    const { hint } = await failure('topics describe orders', asAlice);
    await text(hint.replace(/^.*: highwater /, ''));
    expect(await text('topics describe orders', asAlice)).toMatch(/\n +1 +\d +0 +\d,\d +\d,\d +0 +5\n$/);
    expect(await failure('cluster retire 2', asAlice)).toMatchObject({
      code: 'CLUSTER_AUTHORIZATION_FAILED',
    });
    await admin.createAcls([{ principal: 'User:alice', operation: 'describe', resourceType: 'cluster' }]);
    await admin.createAcls([
      { principal: 'User:alice', operation: 'alter', resourceType: 'topic', resourceName: 'orders' },
    ]);
    const { length } = (await admin.describeTopics(['orders']))[0].partitions;
    expect(await failure('topics alter orders --partitions 9 --replication-factor 1', asAlice)).toMatchObject(
      {
        code: 'CLUSTER_AUTHORIZATION_FAILED',
      },
    );
    expect((await admin.describeTopics(['orders']))[0].partitions).toHaveLength(length);
    await admin.deleteAcls([{ principal: 'User:alice', operation: 'alter' }]);
    await admin.createTopic({ name: 'unseen', partitions: 1 });
    expect(await json('cluster', asAlice)).toMatchObject({
      isHealthy: false,
      problems: [expect.stringContaining('Not every topic')],
    });

    await text('acls add bob --producer --consumer --prefixed --topic ord --group ord');
    const rules = ({ acls }) => acls.map((acl) => `${acl.principal} ${acl.operation} ${acl.resourceType}`);
    expect(await failure('acls remove bob')).toMatchObject({ code: 'INVALID_USAGE' });
    expect(await failure('acls remove bob --producer --topic ord')).toMatchObject({ code: 'ACL_NOT_FOUND' });
    await text('acls remove bob --producer --prefixed --topic ord');
    expect(rules(await json('acls --topic orders'))).toEqual([
      'User:metrics describe topic',
      'User:bob read topic',
      'User:alice describe topic',
    ]);
    expect(rules(await json('acls remove bob --all'))).toEqual([
      'User:bob read group',
      'User:bob read topic',
    ]);

    expect((await run('users delete alice')).stderr).toContain('highwater acls remove User:alice --all');
    expect((await json('users')).users.map(({ name }) => name)).not.toContain('alice');
  });
});

describeWith(['script'], 'on a terminal', () => {
  test('passwords are typed unseen', async () => {
    const command = { NODE: process.execPath, CLI: await highwaterCli(), HIGHWATER_TIMEOUT_MS: '30000' };
    const terminal = spawn('script', ['-qec', '"$NODE" "$CLI" users set carol', '/dev/null'], {
      env: { ...process.env, ...env(), ...command, HIGHWATER_PASSWORD: undefined },
    });
    onTestFinished(() => void terminal.kill());
    let screen = '';
    terminal.stdout.on('data', (chunk) => (screen += chunk));
    const answers = { 'of admin: ': ADMIN.password, 'for carol: ': 'hunter2', 'Once more: ': 'hunter2' };
    for (const [prompt, answer] of Object.entries(answers)) {
      await eventually(() => expect(screen).toContain(prompt));
      terminal.stdin.write(`${answer}\r`);
    }
    await eventually(() => expect(screen).toContain('Created user carol.'));
    expect(screen).not.toMatch(new RegExp(`hunter2|${ADMIN.password}`));
    expect(await json('topics', { env: loginOf('carol', 'hunter2') })).toEqual({ topics: [] });
  });
});

test('a failure says what to do next', async () => {
  const nowhere = `127.0.0.1:${await freePort()}`;
  expect(await failure(`cluster --bootstrap ${nowhere} --timeout-ms 1000`)).toMatchObject({
    code: 'CONNECTION_FAILED',
    hint: expect.stringContaining(`Is a cluster running at ${nowhere}?`),
  });
  const anonymous = { env: { HIGHWATER_USER: undefined, HIGHWATER_PASSWORD: undefined } };
  expect((await run('topics', anonymous)).stderr).toMatch(/requires a login\nPass --user/);
  expect((await run('topics craete x')).stderr).toContain('Did you mean create?');
  expect(await failure('topics create x --partitions 0')).toMatchObject({ code: 'INVALID_USAGE' });
});
