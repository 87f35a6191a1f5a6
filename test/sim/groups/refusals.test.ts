/** What a coordinator refuses when it is short of memory or of replicas, and what it goes on serving. */
import { OFFSETS_TOPIC } from '@highwater/metadata';
import {
  DeleteGroups,
  DeleteTopics,
  ErrorCode,
  OffsetCommit,
  OffsetDelete,
  OffsetFetch,
  ZERO_UUID,
} from '@highwater/protocol';
import { expect, test } from 'vitest';
import { groupStateMachine } from '../../../services/broker/src/groups/state-machine.ts';
import { simulate } from '../index.ts';
import { GROUP_ID as groupId } from './member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

const MIB = 1024 * 1024;

async function setUp(sim, settings) {
  const cluster = await sim.cluster({ settings: { ...GROUP_SETTINGS, ...settings } });
  const coordinator = await awaitCoordinator(sim, cluster);
  const request = (api, body) => sim.client.request(coordinator, api, body);
  return {
    cluster,
    coordinator,
    request,
    /** Returns the distinct error codes. */
    async commit(name, indexes, committedMetadata = '') {
      const partitions = indexes.map((partitionIndex) => ({
        partitionIndex,
        committedOffset: 1,
        committedMetadata,
      }));
      const { topics } = await request(OffsetCommit, {
        groupId,
        memberId: '',
        topics: [{ name, partitions }],
      });
      return [...new Set(topics[0].partitions.map(({ errorCode }) => errorCode))];
    },
    /** Returns the error code, and the topics that have offsets. */
    async fetch() {
      const { groups } = await request(OffsetFetch, { groups: [{ groupId, topics: null }] });
      return [groups[0].errorCode, groups[0].topics.map(({ name }) => name)];
    },
    async loseFollowers() {
      for (const broker of cluster.brokers) if (broker !== coordinator) broker.kill();
      await sim.until(() => cluster.partition(OFFSETS_TOPIC).isr.length === 1);
      await sim.sleep(100);
    },
  };
}

test('one large commit cannot take the groups past their memory', () =>
  simulate(1, async (sim) => {
    const settings = { 'group.max.memory.bytes': String(MIB), 'offset.metadata.max.bytes': '30000' };
    const { cluster, coordinator, commit } = await setUp(sim, settings);
    const indexes = [...Array(30).keys()];
    await cluster.createTopic('t', { replicas: indexes.map(() => [coordinator.id]) });
    const errorCodes = await commit('t', indexes, 'm'.repeat(30_000));
    const [{ state }] = coordinator.service.groupShards();
    expect(groupStateMachine.sizeBytes(state)).toBeLessThanOrEqual(MIB);
    expect(errorCodes).toEqual([ErrorCode.NONE, ErrorCode.POLICY_VIOLATION]);
  }));

test('a deletion is refused unwritten while too few replicas are in sync, so offsets can still be read', () =>
  simulate(1, async (sim) => {
    const { cluster, request, commit, fetch, loseFollowers } = await setUp(sim, {});
    await cluster.createTopic('t');
    await commit('t', [0]);
    await loseFollowers();
    const topics = [{ name: 't', partitions: [{ partitionIndex: 0 }] }];
    const { errorCode } = await request(OffsetDelete, { groupId, topics });
    const { results } = await request(DeleteGroups, { groupsNames: [groupId] });
    expect([errorCode, results[0].errorCode]).toEqual(Array(2).fill(ErrorCode.COORDINATOR_NOT_AVAILABLE));
    expect(await fetch()).toEqual([ErrorCode.NONE, ['t']]);
  }));

test('retention waits while too few replicas are in sync, so offsets can still be read', () =>
  simulate(1, async (sim) => {
    const settings = { 'offsets.retention.check.interval.ms': '60000' };
    const { cluster, request, commit, fetch, loseFollowers } = await setUp(sim, settings);
    for (const name of ['kept', 'deleted']) {
      await cluster.createTopic(name);
      await commit(name, [0]);
    }
    await request(DeleteTopics, { topics: [{ name: 'deleted', topicId: ZERO_UUID }], timeoutMs: 5_000 });
    await loseFollowers();
    await sim.sleep(60_000);
    expect(await fetch()).toEqual([ErrorCode.NONE, ['kept']]);

    await cluster.start();
    await sim.sleep(70_000);
    const [{ state }] = cluster.leader(OFFSETS_TOPIC).service.groupShards();
    expect([...state.durable.offsets.get(groupId).keys()]).toEqual(['kept']);
  }));
