/** A decision of the coordinator is stored whole or not at all, however large it is. */
import { OFFSETS_TOPIC } from '@highwater/metadata';
import {
  CommitWorkerOffsets,
  DeleteGroups,
  ErrorCode,
  Fetch,
  IncrementalAlterConfigs,
  OffsetCommit,
  OffsetDelete,
  OffsetFetch,
} from '@highwater/protocol';
import { expect, test } from 'vitest';
import { simulate } from '../index.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

const MIB = 1024 * 1024;
/** Every record's key holds the group's id, so a long one makes a few partitions as large as thousands. */
const groupId = 'g'.repeat(30_000);
const PARTITIONS = [...Array(60).keys()];

async function setUp(sim, settings = {}) {
  const cluster = await sim.cluster({ settings: { ...GROUP_SETTINGS, ...settings } });
  const coordinator = await awaitCoordinator(sim, cluster);
  await cluster.createTopic('t', { replicas: PARTITIONS.map(() => [coordinator.id]) });
  return {
    cluster,
    coordinator,
    /** Returns the distinct error codes. */
    async commit(committedOffset, indexes = PARTITIONS) {
      const partitions = indexes.map((partitionIndex) => ({ partitionIndex, committedOffset }));
      const body = {
        groupId,
        generationIdOrMemberEpoch: -1,
        memberId: '',
        topics: [{ name: 't', partitions }],
      };
      const { topics } = await sim.client.request(coordinator, OffsetCommit, body);
      return [...new Set(topics[0].partitions.map(({ errorCode }) => errorCode))];
    },
    async offsetsOn(broker) {
      for (;;) {
        const { groups } = await sim.client.request(broker, OffsetFetch, {
          groups: [{ groupId, topics: null }],
        });
        if (groups[0].errorCode !== ErrorCode.NONE) await sim.sleep(100);
        else
          return groups[0].topics.flatMap(({ partitions }) => partitions.map((each) => each.committedOffset));
      }
    },
  };
}

test('a failover keeps all of a commit that is larger than a fetch, or none of it', () =>
  simulate(1, async (sim) => {
    const { cluster, coordinator, commit, offsetsOn } = await setUp(sim);
    const others = cluster.brokers.filter((broker) => broker !== coordinator);
    expect(await commit(1)).toEqual([ErrorCode.NONE]);
    expect((await coordinator.bytes(OFFSETS_TOPIC)).length).toBeGreaterThan(1.5 * MIB);
    await sim.sleep(10);
    // Each follower gets the answer to the fetch that it has sent, and no other.
    sim.network.hold({ to: coordinator, api: Fetch, kind: 'request' });
    const unanswered = commit(2).catch(() => 'no answer');
    await sim.until(() => others.every((other) => other.log(OFFSETS_TOPIC).logEndOffset > PARTITIONS.length));
    coordinator.kill();
    expect(await unanswered).toBe('no answer');
    await sim.until(() => others.includes(cluster.leader(OFFSETS_TOPIC)));
    expect(await offsetsOn(cluster.leader(OFFSETS_TOPIC))).toEqual(PARTITIONS.map(() => 2));
  }));

test('a commit that no batch could hold is refused whole, from members and from workers', () =>
  simulate(1, async (sim) => {
    const { cluster, coordinator, commit, offsetsOn } = await setUp(sim);
    const tooMany = Array(10).fill(PARTITIONS).flat();
    expect(await commit(1, [0])).toEqual([ErrorCode.NONE]);
    expect(await commit(2, tooMany)).toEqual([ErrorCode.INVALID_COMMIT_OFFSET_SIZE]);
    const { topicId } = cluster.partition('t');
    const commits = tooMany.map((partition) => ({
      ...{ topic: 't', topicId, partition, offset: 3 },
      ...{ leaderEpoch: -1, metadata: '', expectedRevisions: [] },
    }));
    const body = { groupId, holder: '', holdMs: 0, revision: topicId, topics: null, commits };
    expect(await sim.client.request(coordinator, CommitWorkerOffsets, body)).toMatchObject({
      errorCode: ErrorCode.INVALID_COMMIT_OFFSET_SIZE,
      errorMessage: expect.stringContaining(`at most ${15 * MIB}`),
    });
    expect(await offsetsOn(coordinator)).toEqual([1]);
  }));

test('a deletion that no batch could hold is refused whole, and retention still removes the offsets', () =>
  simulate(1, async (sim) => {
    const retention = { 'offsets.retention.minutes': '1', 'offsets.retention.check.interval.ms': '1000' };
    const { coordinator, commit, offsetsOn } = await setUp(sim, retention);
    await commit(1);
    const configs = [{ name: 'segment.bytes', configOperation: 0, value: String(MIB) }];
    const resources = [{ resourceType: 2, resourceName: OFFSETS_TOPIC, configs }];
    await sim.client.request(coordinator, IncrementalAlterConfigs, { resources, validateOnly: false });
    await sim.sleep(100);
    const { results } = await sim.client.request(coordinator, DeleteGroups, { groupsNames: [groupId] });
    expect(results[0].errorCode).toBe(ErrorCode.RECORD_LIST_TOO_LARGE);
    const topics = [{ name: 't', partitions: PARTITIONS.map((partitionIndex) => ({ partitionIndex })) }];
    const { errorCode } = await sim.client.request(coordinator, OffsetDelete, { groupId, topics });
    expect(errorCode).toBe(ErrorCode.RECORD_LIST_TOO_LARGE);
    expect(await offsetsOn(coordinator)).toHaveLength(PARTITIONS.length);
    await sim.sleep(62_000);
    expect(await offsetsOn(coordinator)).toEqual([]);
  }));
