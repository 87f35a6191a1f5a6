/** A group `g` on a topic `t` of four partitions, whose members send only what a test tells them to. */
import { OFFSETS_TOPIC } from '@highwater/metadata';
import {
  type Api,
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  errorName,
  Heartbeat,
  JoinGroup,
  ListGroups,
  OffsetCommit,
  type RequestInit,
  SyncGroup,
} from '@highwater/protocol';
import {
  decodeAssignment,
  encodeAssignment,
  encodeSubscription,
} from '../../../packages/client/src/group/consumer-protocol.ts';
import type { Settings } from '../cluster/services.ts';
import { simulate, type Simulation } from '../index.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

export const groupId = 'g';
export const ALL = [0, 1, 2, 3];
export const REBALANCE_TIMEOUT_MS = 20_000;
export const SESSION_MS = 45_000;

type Fields = Partial<RequestInit<typeof ConsumerGroupHeartbeat>>;
type Group = Awaited<ReturnType<typeof setUp>>;

/** The body of a test. */
export function withGroup(
  script: (group: Group) => Promise<void>,
  settings: Settings = {},
): () => Promise<void> {
  return async () => {
    await simulate(1, async (sim) => script(await setUp(sim, settings)));
  };
}

const ofT = (partitions: readonly number[]) => partitions.map((partition) => ({ topic: 't', partition }));

async function setUp(sim: Simulation, settings: Settings) {
  const cluster = await sim.cluster({
    settings: { ...GROUP_SETTINGS, 'auto.leader.rebalance.enable': 'false', ...settings },
  });
  let coordinator = await awaitCoordinator(sim, cluster);
  await cluster.createTopic('t', { replicas: ALL.map(() => [1, 2, 3]) });
  const { topicId } = cluster.partition('t');
  const ask = <A extends Api>(api: A, body: RequestInit<A>, version?: number) =>
    sim.client.request(coordinator, api, body, { version });

  async function commit(memberId: string, epoch: number, partitionIndex: number, version = 9) {
    const topics = [{ name: 't', topicId, partitions: [{ partitionIndex, committedOffset: 7 }] }];
    const reply = await ask(
      OffsetCommit,
      { groupId, memberId, generationIdOrMemberEpoch: epoch, topics },
      version,
    );
    return errorName(reply.topics[0]?.partitions[0]?.errorCode ?? -1);
  }

  /** A member of the consumer protocol. `assigned` is what it was last told, whatever it says that it owns. */
  function consumer(memberId: string, joining: Fields = {}) {
    const member = {
      epoch: 0,
      assigned: [] as number[],
      topicNames: [] as (string | undefined)[],
      intervalMs: 0,
      /** Returns the name of the error. */
      async beat(fields: Fields = {}) {
        const body = {
          groupId,
          memberId,
          memberEpoch: member.epoch,
          instanceId: joining.instanceId,
          ...fields,
        };
        const { errorCode, memberEpoch, heartbeatIntervalMs, assignment } = await ask(
          ConsumerGroupHeartbeat,
          body,
        );
        if (errorCode !== 0) return errorName(errorCode);
        [member.epoch, member.intervalMs] = [memberEpoch, heartbeatIntervalMs];
        if (assignment === null) return 'NONE';
        const topics = assignment.topicPartitions;
        member.assigned = topics.flatMap(({ partitions }) => partitions);
        member.topicNames = topics.map((each) => cluster.metadata.topicsById.get(each.topicId)?.name).sort();
        return 'NONE';
      },
      join: (fields: Fields = {}) =>
        member.beat({
          memberEpoch: 0,
          rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS,
          subscribedTopicNames: ['t'],
          topicPartitions: [],
          ...joining,
          ...fields,
        }),
      report: (partitions: readonly number[], fields: Fields = {}) =>
        member.beat({ topicPartitions: [{ topicId, partitions }], ...fields }),
      /** Learns what it is to give up, and confirms that it has. */
      async release() {
        await member.beat();
        await member.report(member.assigned);
      },
    };
    return member;
  }

  /** A cooperative member of the classic protocol. */
  function classic(groupInstanceId: string | null = null) {
    const member = {
      memberId: '',
      generationId: -1,
      assigned: [] as number[],
      async join(): Promise<string> {
        const metadata = encodeSubscription(
          { topics: ['t'], owned: ofT(member.assigned), generationId: undefined },
          'sticky',
        );
        const reply = await ask(JoinGroup, {
          ...{ groupId, memberId: member.memberId, groupInstanceId, sessionTimeoutMs: SESSION_MS },
          ...{
            rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS,
            protocolType: 'consumer',
            protocols: [{ name: 'sticky', metadata }],
          },
        });
        const error = errorName(reply.errorCode);
        if (error !== 'NONE' && error !== 'MEMBER_ID_REQUIRED') return error;
        [member.memberId, member.generationId] = [reply.memberId, reply.generationId];
        return error === 'NONE' ? error : member.join();
      },
      /** As the leader, it gives the partitions of each member id. */
      async sync(shares: Record<string, number[]> = {}) {
        const assignments = Object.entries(shares).map(([memberId, share]) => ({
          memberId,
          assignment: encodeAssignment(ofT(share)),
        }));
        const { memberId, generationId } = member;
        const reply = await ask(
          SyncGroup,
          { groupId, memberId, generationId, groupInstanceId, assignments },
          4,
        );
        if (reply.errorCode === 0)
          member.assigned = decodeAssignment(reply.assignment).map(({ partition }) => partition);
        return errorName(reply.errorCode);
      },
      async beat() {
        const { memberId, generationId } = member;
        return errorName(
          (await ask(Heartbeat, { groupId, memberId, generationId, groupInstanceId })).errorCode,
        );
      },
    };
    return member;
  }

  return {
    sim,
    cluster,
    topicId,
    ask,
    commit,
    consumer,
    classic,
    coordinator: () => coordinator,
    describe: async () =>
      (await ask(ConsumerGroupDescribe, { groupIds: [groupId], includeAuthorizedOperations: false }))
        .groups[0],
    /** As in `consumer Stable`. */
    listed: async (typesFilter: string[] = []) =>
      (await ask(ListGroups, { typesFilter })).groups
        .map(({ groupType, groupState }) => `${groupType} ${groupState}`)
        .join(),
    async failOver() {
      const old = coordinator;
      old.kill();
      await sim.until(() => ![undefined, old].includes(cluster.leader(OFFSETS_TOPIC)));
      coordinator = cluster.broker(cluster.partition(OFFSETS_TOPIC).leader);
    },
  };
}
