import { ApiVersions, DeleteGroups, errorName, FindCoordinator, OffsetCommit } from '@highwater/protocol';
import { NOMINAL_CAPACITY } from '@highwater/runtime';
import { systemClock } from '@highwater/runtime/core';
import { expect, test } from 'vitest';
import { resolveBrokerConfig } from '../../services/broker/src/config.ts';
import { brokerLimits } from '../../services/broker/src/limits.ts';
import { connectTo, createTopic, ownHighwater } from '../broker/support.ts';
import { CLOSED } from '../broker/wire.ts';
import { eventually } from '../support/index.ts';

test('connections that have sent nothing make way at max.connections, and an address has a limit of its own', async () => {
  const settings = {
    'max.connections': 10,
    'max.connections.per.ip': 0,
    'max.connections.per.ip.overrides': '[::1]:0, 127.0.0.1:11',
  };
  const server = await ownHighwater({ settings });
  const oldest = await connectTo(server);
  for (let count = 0; count < 20; count++) await connectTo(server);
  await expect(oldest.nextFrame()).rejects.toThrow(CLOSED);
  expect((await (await connectTo(server)).request(ApiVersions, 0, {})).errorCode).toBe(0);

  await server.restart({ settings: { 'max.connections.per.ip': 10 } });
  for (let count = 0; count < 10; count++) await connectTo(server);
  await expect((await connectTo(server)).nextFrame()).rejects.toThrow(CLOSED);
  await eventually(() => server.output().includes('(max.connections.per.ip)'));
});

test('at group.max.memory.bytes, known offsets still grow, and a deleted group makes room', async () => {
  const wire = await connectTo(
    await ownHighwater({ settings: { 'group.max.memory.bytes': 25_000, 'offsets.topic.num.partitions': 1 } }),
  );
  const { name } = await createTopic(wire);
  await wire.request(FindCoordinator, 0, { key: 'a' });
  const commit = async (groupId: string, metadataChars = 4096) => {
    const partitions = [
      { partitionIndex: 0, committedOffset: 1, committedMetadata: 'x'.repeat(metadataChars) },
    ];
    const { topics } = await wire.request(OffsetCommit, 8, { groupId, topics: [{ name, partitions }] });
    return errorName(topics[0].partitions[0].errorCode);
  };
  await eventually(async () => (await commit('small', 0)) === 'NONE');
  const outcomes = [await commit('a'), await commit('b'), await commit('c'), await commit('small')];
  expect(outcomes).toEqual(['NONE', 'NONE', 'POLICY_VIOLATION', 'NONE']);
  await wire.request(DeleteGroups, 0, { groupsNames: ['b', 'small'] });
  await eventually(async () => (await commit('c')) === 'NONE');
});

test.each([
  ['queued.max.request.bytes', '1000', 'at least 8388608'],
  ['max.connections.per.ip.overrides', 'example.org:5', 'IP-ADDRESS:COUNT'],
])('%s=%s is refused', (name, value, reason) => {
  const config = resolveBrokerConfig(new Map([[name, value]]));
  expect(() => brokerLimits(config, NOMINAL_CAPACITY, systemClock)).toThrow(reason);
});
