/** The coordinator's side of groups over HTTP. */
import { Cluster, usingEnvironment, WorkerOffsets } from '@highwater/client';
import { OFFSETS_TOPIC } from '@highwater/metadata';
import { ErrorCode, JoinGroup, OffsetCommit } from '@highwater/protocol';
import { formatAddress } from '@highwater/transport';
import { expect, test } from 'vitest';
import { simulate } from '../index.ts';
import { GROUP_ID as groupId } from './member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

const hold = { holder: 'web', holdMs: 5_000 };

async function setUp(sim) {
  const retention = { 'offsets.retention.minutes': '1', 'offsets.retention.check.interval.ms': '1000' };
  const cluster = await sim.cluster({ settings: { ...GROUP_SETTINGS, ...retention } });
  const coordinator = await awaitCoordinator(sim, cluster);
  await cluster.createTopic('t', {
    replicas: [
      [1, 2, 3],
      [2, 3, 1],
    ],
  });
  const bootstrap = cluster.brokers.map(({ address }) => formatAddress(address));
  const workers = new WorkerOffsets(new Cluster({ ...usingEnvironment(sim.client.environment), bootstrap }));
  const { topicId } = cluster.partition('t');
  return {
    coordinator,
    workers,
    at: (partition, offset, expectedRevision?) => ({
      topic: 't',
      topicId,
      partition,
      offset,
      expectedRevision,
    }),
    offsets: async () => (await workers.fetch({ groupId })).map(({ offset }) => offset),
    async failOver() {
      coordinator.powerCut();
      await sim.until(() => ![undefined, coordinator].includes(cluster.leader(OFFSETS_TOPIC)));
    },
  };
}

const refusalOf = (call) =>
  call.then(
    () => 'NONE',
    ({ code }) => code,
  );

test('revisions outlive the coordinator: a repeat succeeds, and one stale offset refuses the whole commit', () =>
  simulate(1, async (sim) => {
    const { workers, at, offsets, failOver } = await setUp(sim);
    const [{ revision: first }] = await workers.commit({ groupId }, [at(0, 0, null), at(1, 0, null)]);
    const revision = workers.newRevision();
    await workers.commit({ groupId, revision }, [at(0, 5, first)]);
    await failOver();
    expect(await refusalOf(workers.commit({ groupId, revision }, [at(0, 5, first)]))).toBe('NONE');
    for (const stale of [at(0, 3, first), at(0, 3, null)]) {
      expect(await refusalOf(workers.commit({ groupId }, [at(1, 9, first), stale]))).toBe(
        'INVALID_UPDATE_VERSION',
      );
    }
    expect(await offsets()).toEqual([5, 0]);
  }));

test("a Kafka client's negative offset counts as none", () =>
  simulate(1, async (sim) => {
    const { coordinator, workers, at, offsets } = await setUp(sim);
    const topics = [{ name: 't', partitions: [{ partitionIndex: 0, committedOffset: -1 }] }];
    const response = await sim.client.request(coordinator, OffsetCommit, {
      groupId,
      generationIdOrMemberEpoch: -1,
      memberId: '',
      topics,
    });
    expect(response.topics[0].partitions[0].errorCode).toBe(ErrorCode.NONE);
    expect(await offsets()).toEqual([]);
    await workers.commit({ groupId }, [at(0, 0, null)]);
    expect(await offsets()).toEqual([0]);
  }));

test('a hold keeps out members and other holders until it ends', () =>
  simulate(1, async (sim) => {
    const { coordinator, workers } = await setUp(sim);
    const protocols = [{ name: 'range', metadata: Buffer.alloc(0) }];
    const body = { groupId, memberId: '', sessionTimeoutMs: 1_000, protocolType: 'consumer', protocols };
    const latecomers = async () => [
      (await sim.client.request(coordinator, JoinGroup, body)).errorCode,
      await refusalOf(workers.fetch({ groupId, hold: { holder: 'other', holdMs: 0 } })),
    ];
    await workers.fetch({ groupId, hold });
    expect(await latecomers()).toEqual([
      ErrorCode.INCONSISTENT_GROUP_PROTOCOL,
      'INCONSISTENT_GROUP_PROTOCOL',
    ]);
    await sim.sleep(hold.holdMs);
    expect(await latecomers()).toEqual([ErrorCode.MEMBER_ID_REQUIRED, 'NONE']);
  }));

test('offsets expire by the time since the last poll, also under a new coordinator', () =>
  simulate(1, async (sim) => {
    const { workers, at, offsets, failOver } = await setUp(sim);
    await workers.commit({ groupId, hold }, [at(0, 1)]);
    for (let count = 0; count < 2; count++) {
      await sim.sleep(40_000);
      await workers.fetch({ groupId, hold });
    }
    await failOver();
    await sim.sleep(40_000);
    expect(await offsets()).toEqual([1]);
    await sim.sleep(25_000);
    expect(await offsets()).toEqual([]);
  }));
