import { afterAll, beforeAll, expect, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import { leaveOpen } from '../client/transaction-support.ts';
import { ADMIN, type HighwaterProcess, startSecureHighwater } from '../support/index.ts';
import { commandLine } from './command-line.ts';

let server: HighwaterProcess;
const loginOf = (username: string, password: string) => ({
  HIGHWATER_USER: username,
  HIGHWATER_PASSWORD: password,
});
const { text, json, failure } = commandLine(() => ({
  HIGHWATER_BOOTSTRAP: server.bootstrap,
  ...loginOf(ADMIN.username, ADMIN.password),
}));
const sasl = { mechanism: 'SCRAM-SHA-256' as const, ...ADMIN };

beforeAll(async () => {
  server = await startSecureHighwater();
});
afterAll(() => server.stop());

test('the transaction that holds a stable offset back is found and aborted', async () => {
  const clients = clientsOf(server);
  await clients.admin({ sasl }).createTopic({ name: 'orders', partitions: 2 });
  const [first, second] = ['first', 'second'].map((transactionalId) =>
    clients.producer({ sasl, transactionalId }),
  );
  const [endFirst, endSecond] = [await leaveOpen(first, 'orders'), await leaveOpen(second, 'orders')];

  expect(await text('transactions')).toMatch(/\nfirst +Ongoing +\d+ s +60 s +orders\nsecond /);
  expect(await text('transactions list --topic orders')).toMatch(
    /\n +0 +0 +yes +first .*\n +0 +1 +no +second /,
  );
  expect(await text('transactions describe second')).toMatch(/State +Ongoing\n.*\norders +1 +1 +no\n/s);
  expect(await text('transactions abort first --dry-run')).toContain('Would fence the producer of first');
  expect(await json('transactions abort first')).toMatchObject({ dryRun: false, wasOpen: true });
  expect(await json('transactions abort first')).toMatchObject({ wasOpen: false, partitions: [] });
  expect((await json('transactions list --topic orders')).partitions).toMatchObject(
    [0, 1].map((partition) => ({
      partition,
      transactionalId: 'second',
      startOffset: 1,
      holdsStableOffset: true,
    })),
  );

  await expect(endFirst()).rejects.toMatchObject({ code: 'PRODUCER_FENCED' });
  await endSecond();
  expect(await json('transactions list')).toEqual({ transactions: [] });
  expect((await json('transactions list --all')).transactions).toMatchObject([
    { transactionalId: 'first', startTimestamp: null },
    { transactionalId: 'second', state: 'CompleteCommit' },
  ]);
  expect(await failure('transactions describe nobody')).toMatchObject({
    code: 'TRANSACTIONAL_ID_NOT_FOUND',
    hint: expect.stringContaining('list --all'),
  });
  expect((await failure('transactions list --topic nothing')).code).toBe('UNKNOWN_TOPIC_OR_PARTITION');
});

test('a transactional id needs an ACL, and the same producer works once it has one', async () => {
  const clients = clientsOf(server);
  const alice = { ...sasl, username: 'alice', password: 'a password of hers' };
  await clients.admin({ sasl }).setUser({ name: 'alice', password: alice.password });
  const producer = clients.producer({ sasl: alice, transactionalId: 'shop-1' });
  const write = () => producer.transaction((tx) => tx.send('shop-sales', { value: 'tea' }));

  await expect(write()).rejects.toMatchObject({ code: 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED' });
  expect(
    (await failure('transactions abort shop-1', { env: loginOf('alice', alice.password) })).hint,
  ).toContain('acls add User:alice --operation write --transactional-id shop-1');
  await json('acls add alice --producer --prefixed --topic shop- --transactional-id shop-');
  expect(await write()).toMatchObject({ offset: 0 });
  expect((await json('acls list --transactional-id shop-1')).acls).toMatchObject([
    { resourceType: 'transactional-id', operation: 'describe' },
    { resourceType: 'transactional-id', operation: 'write' },
  ]);
});
