import { Produce } from '@highwater/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  describeWith,
  eventually,
  makeAuthority,
  startHighwater,
  startSecureKafka,
} from '../support/index.ts';
import { FaultyNetwork } from './faulty-network.ts';
import { clientsOf, numbered, summarize } from './support.ts';

const ADMIN = { mechanism: 'SCRAM-SHA-512', username: 'admin', password: 'admin-secret' } as const;
const USER = { mechanism: 'SCRAM-SHA-256', username: 'alice', password: 'alice-secret' } as const;
const DENIED = 'failed TOPIC_AUTHORIZATION_FAILED';

function suite(start: () => Promise<{ server: { bootstrap: string; stop(): Promise<void> }; tls?: object }>) {
  let server, tls;
  beforeAll(async () => void ({ server, tls } = await start()));
  afterAll(() => server?.stop());

  test('a missing Write permission fails the sends, from the start and once it is taken away', async () => {
    const clients = clientsOf(server);
    const admin = clients.admin({ tls, sasl: ADMIN });
    const topic = 'orders';
    const acl = (operation) =>
      ({ principal: 'User:alice', operation, resourceType: 'topic', resourceName: topic }) as const;
    await admin.setUser({ name: USER.username, password: USER.password });
    await admin.createTopic({ name: topic, partitions: 1, replicationFactor: 1 });
    await admin.createAcls([acl('describe')]);
    const producer = clients.producer({ tls, sasl: USER, acks: 0, batchBytes: 128 });
    const send = async (count: number) => summarize(await producer.sendAll(topic, numbered(count)));

    expect(await send(50)).toEqual(Array(50).fill(DENIED));

    await admin.createAcls([acl('write')]);
    expect(await send(50)).toEqual(Array(50).fill('sent'));
    await eventually(async () =>
      expect(await admin.listOffsets(topic, 'latest')).toMatchObject([{ offset: 50 }]),
    );

    await admin.deleteAcls([acl('write')]);
    await eventually(async () => expect(await send(1)).toEqual([DENIED]));
    expect(await send(50)).toEqual(Array(50).fill(DENIED));
  });

  return () => server;
}

describe('acks=0 on Highwater', () => {
  const server = suite(async () => ({
    server: await startHighwater({ args: ['--admin-password', ADMIN.password] }),
  }));

  test('only the first batch of a partition waits for an answer', async () => {
    const clients = clientsOf(server());
    await clients.admin({ sasl: ADMIN }).createTopic({ name: 'fast', partitions: 1 });
    const network = new FaultyNetwork();
    let answerCount = 0;
    network.faultFor = (key) => (key === Produce.key ? () => answerCount++ : undefined);
    const producer = clients.producer({ ...network.options, sasl: ADMIN, acks: 0 });
    for (const record of numbered(10))
      expect(await producer.send('fast', record)).toEqual({ partition: 0, offset: null });
    expect([network.count(Produce.key), answerCount]).toEqual([10, 1]);
  });
});

describeWith(['openssl', 'kafka'], 'acks=0 on Apache Kafka', () => {
  suite(async () => {
    const authority = await makeAuthority();
    const server = await startSecureKafka({ authority, adminPassword: ADMIN.password });
    return { server, tls: { ca: authority.ca } };
  });
});
