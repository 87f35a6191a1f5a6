import { DeleteTopics, ErrorCode, OffsetCommit, OffsetFetch, ZERO_UUID } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { simulate } from '../index.ts';
import { GROUP_ID as groupId, MemberHost } from './member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

async function setUp(sim) {
  const cluster = await sim.cluster({ settings: GROUP_SETTINGS });
  const coordinator = await awaitCoordinator(sim, cluster);
  await cluster.createTopic('t');
  return {
    cluster,
    coordinator,
    async recreate() {
      const topics = [{ name: 't', topicId: ZERO_UUID }];
      await sim.client.request(coordinator, DeleteTopics, { topics, timeoutMs: 5_000 });
      await cluster.createTopic('t');
    },
    async committed() {
      const groups = [{ groupId, topics: [{ name: 't', partitionIndexes: [0] }] }];
      const response = await sim.client.request(coordinator, OffsetFetch, { groups });
      return response.groups[0].topics[0].partitions[0].committedOffset;
    },
  };
}

test('a commit that names its topic by id is refused once the name belongs to another', () =>
  simulate(1, async (sim) => {
    const { cluster, coordinator, recreate, committed } = await setUp(sim);
    const commit = async (topicId, committedOffset) => {
      const topics = [{ name: 't', topicId, partitions: [{ partitionIndex: 0, committedOffset }] }];
      const response = await sim.client.request(coordinator, OffsetCommit, { groupId, memberId: '', topics });
      return [response.topics[0].partitions[0].errorCode, await committed()];
    };
    const oldId = cluster.partition('t').topicId;
    await recreate();
    expect(await commit(oldId, 100)).toEqual([ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1]);
    expect(await commit(cluster.partition('t').topicId, 1)).toEqual([ErrorCode.NONE, 1]);
    expect(await commit(ZERO_UUID, 2)).toEqual([ErrorCode.NONE, 2]);
  }));

test("a member's commit that is delayed until its topic has been created again is refused", () =>
  simulate(1, async (sim) => {
    const { cluster, recreate, committed } = await setUp(sim);
    await sim.client.produce(cluster.leader('t'), 't', ['a', 'b']);
    const { consumer } = new MemberHost(sim, cluster, 'member').start({ autoCommit: false });
    consumer.subscribe(['t']);
    expect(await consumer.poll({ waitMs: 30_000 })).toHaveLength(2);

    const delay = sim.network.hold({ api: OffsetCommit, kind: 'request' });
    const outcome = consumer.commit().catch(({ code }) => code);
    await sim.sleep(100);
    await recreate();
    delay.release();
    expect([await outcome, await committed()]).toEqual(['UNKNOWN_TOPIC_OR_PARTITION', -1]);
  }));
