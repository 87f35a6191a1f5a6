import {
  DescribeGroups,
  errorName,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  OffsetCommit,
  OffsetFetch,
  SyncGroup,
} from '@highwater/protocol';
import { connectTo } from '../broker/support.ts';
import type { Wire } from '../broker/wire.ts';
import { eventually, uniqueName } from '../support/index.ts';

const named = <T extends { errorCode: number }>(response: T) => ({
  ...response,
  error: errorName(response.errorCode),
});

/** A version 0 subscription. */
function subscriptionTo(topic: string) {
  return Buffer.concat([
    Buffer.of(0, 0, 0, 0, 0, 1, 0, topic.length),
    Buffer.from(topic),
    Buffer.of(255, 255, 255, 255),
  ]);
}

/** A member on a connection of its own, which does only what the test tells it to. */
export class RawMember {
  memberId = '';
  generationId = -1;
  readonly wire: Wire;
  readonly groupId: string;
  readonly #options;

  constructor(wire: Wire, groupId: string, options = {}) {
    this.wire = wire;
    this.groupId = groupId;
    const defaults = {
      groupInstanceId: null,
      sessionTimeoutMs: 60_000,
      rebalanceTimeoutMs: 60_000,
      assignors: ['range'],
      topic: 'topic',
    };
    this.#options = { ...defaults, ...options };
  }

  get #identity() {
    const { groupId, memberId, generationId } = this;
    return { groupId, memberId, generationId, groupInstanceId: this.#options.groupInstanceId };
  }

  async join(version = 9) {
    const protocols = this.#options.assignors.map((name) => ({
      name,
      metadata: subscriptionTo(this.#options.topic),
    }));
    const response = named(
      await this.wire.request(JoinGroup, version, {
        ...this.#options,
        ...this.#identity,
        protocolType: 'consumer',
        protocols,
      }),
    );
    if (['NONE', 'MEMBER_ID_REQUIRED'].includes(response.error)) this.memberId = response.memberId;
    if (response.error === 'NONE') this.generationId = response.generationId;
    return response.error === 'MEMBER_ID_REQUIRED' ? this.join(version) : response;
  }

  /** As the leader, it gives each of `members` its own id as its assignment. */
  async sync(members: RawMember[] = []) {
    const assignments = members.map(({ memberId }) => ({ memberId, assignment: Buffer.from(memberId) }));
    const response = named(await this.wire.request(SyncGroup, 4, { ...this.#identity, assignments }));
    return { error: response.error, assignment: String(response.assignment) };
  }

  async heartbeat() {
    return named(await this.wire.request(Heartbeat, 4, this.#identity)).error;
  }

  async leave() {
    return named(
      (await this.wire.request(LeaveGroup, 5, { ...this.#identity, members: [this.#identity] })).members[0],
    ).error;
  }

  async commit(name: string, committedOffset: number, { version = 8, retentionTimeMs = -1 } = {}) {
    const topics = [{ name, partitions: [{ partitionIndex: 0, committedOffset, committedMetadata: '' }] }];
    const request = {
      ...this.#identity,
      generationIdOrMemberEpoch: this.generationId,
      retentionTimeMs,
      topics,
    };
    return named((await this.wire.request(OffsetCommit, version, request)).topics[0].partitions[0]).error;
  }

  /** The offset, or the name of the error. */
  async committed(name: string) {
    const response = named(
      await this.wire.request(OffsetFetch, 7, {
        groupId: this.groupId,
        topics: [{ name, partitionIndexes: [0] }],
      }),
    );
    return response.error === 'NONE' ? response.topics[0].partitions[0].committedOffset : response.error;
  }

  async describe() {
    return (await this.wire.request(DescribeGroups, 5, { groups: [this.groupId] })).groups[0];
  }
}

/** A new group on a single broker: `outsider` is not a member, and `member()` makes one that has yet to join. */
export async function newGroup(server: { bootstrap: string }, groupId = uniqueName()) {
  const member = async (options = {}) => new RawMember(await connectTo(server), groupId, options);
  const outsider = await member();
  await eventually(
    async () => (await outsider.wire.request(FindCoordinator, 3, { key: groupId })).errorCode === 0,
  );
  await eventually(async () => typeof (await outsider.committed('topic')) === 'number');
  const until = (state: string, memberCount: number) =>
    eventually(async () => {
      const { groupState, members } = await outsider.describe();
      return groupState === state && members.length === memberCount;
    });

  /** Makes a stable group of members with these options. The first is its leader. */
  const form = async (...optionsList: object[]) => {
    const [leader, ...followers] = await Promise.all(optionsList.map(member));
    await leader.join();
    const joins = followers.map((follower) => follower.join());
    if (followers.length > 0) await until('PreparingRebalance', optionsList.length).then(() => leader.join());
    await Promise.all(joins);
    await Promise.all([leader.sync([leader, ...followers]), ...followers.map((follower) => follower.sync())]);
    return [leader, ...followers];
  };
  return { groupId, outsider, member, until, form };
}
