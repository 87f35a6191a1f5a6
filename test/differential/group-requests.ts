import * as protocol from '@highwater/protocol';
import type { Scene } from './scene.ts';

const { DeleteGroups, DescribeGroups, FindCoordinator, Heartbeat, JoinGroup, LeaveGroup, ListGroups } =
  protocol;
const { OffsetCommit, OffsetDelete, OffsetFetch, SyncGroup } = protocol;

/** A version 0 subscription to one topic. */
function subscription(topic: string) {
  return Buffer.concat([
    Buffer.of(0, 0, 0, 0, 0, 1, 0, topic.length),
    Buffer.from(topic),
    Buffer.of(255, 255, 255, 255),
  ]);
}

/** The life of a group that has at most one member, so that no request has to wait for another. */
class Story {
  readonly #scene: Scene;
  readonly #groupId: string;
  #instanceId: string | null = null;
  #memberId = '';
  #generationId = -1;
  #wasRefused = false;

  constructor(scene: Scene, groupId: string) {
    this.#scene = scene;
    this.#groupId = groupId;
  }

  /** Takes the group to a random state: absent, holding only offsets, awaiting its sync, stable or left. */
  async begin() {
    const { dice } = this.#scene;
    this.#instanceId = dice.mostly(null, 'instance');
    const steps = dice.pick(
      [],
      ['OffsetCommit'],
      ['JoinGroup'],
      ...Array(3).fill(['JoinGroup', 'SyncGroup', 'OffsetCommit']),
      ['JoinGroup', 'SyncGroup', 'OffsetCommit', 'LeaveGroup'],
    );
    for (const step of steps) await this[step](protocol[step].maxVersion, true);
  }

  #identity(isValid: boolean) {
    const valid = {
      groupId: this.#groupId,
      memberId: this.#memberId,
      groupInstanceId: this.#instanceId,
      generationId: this.#generationId,
    };
    const faults = [
      { memberId: 'stranger' },
      { generationId: this.#generationId + 1 },
      { groupInstanceId: 'other' },
      { memberId: '', groupInstanceId: null, generationId: -1 },
    ];
    return isValid ? valid : { ...valid, ...this.#scene.dice.pick({}, this.#scene.dice.pick(...faults)) };
  }

  async JoinGroup(version: number, isValid = false) {
    const { pair, dice, topics } = this.#scene;
    const protocols = [
      { name: 'range', metadata: subscription(topics[isValid ? 0 : dice.mostly(0, 1)].name) },
    ];
    const faults = [
      { groupId: '' },
      { memberId: 'stranger' },
      { sessionTimeoutMs: 1 },
      { sessionTimeoutMs: 2 ** 30 },
      { protocols: [] },
      { protocolType: '' },
    ];
    const isRestart = version >= 5 && this.#instanceId !== null && dice.pick(true, false);
    const request = {
      ...this.#identity(true),
      ...(isRestart ? { memberId: '' } : {}),
      ...{ sessionTimeoutMs: 600_000, rebalanceTimeoutMs: 600_000, protocolType: 'consumer', protocols },
      ...(isValid ? {} : dice.pick({}, dice.pick(...faults))),
    };
    let response = await pair.ask(JoinGroup, version, request);
    if (response.errorCode === 'MEMBER_ID_REQUIRED')
      response = await pair.ask(JoinGroup, version, { ...request, memberId: response.memberId });
    this.#wasRefused = response.errorCode !== 'NONE';
    if (this.#wasRefused) return;
    this.#memberId = response.memberId;
    this.#generationId = response.generationId;
  }

  async SyncGroup(version: number, isValid = false) {
    const protocolName = isValid ? 'range' : this.#scene.dice.mostly('range', null, 'other');
    const assignments = [{ memberId: this.#memberId, assignment: Buffer.from('assigned') }];
    await this.#scene.pair.ask(SyncGroup, version, {
      ...this.#identity(isValid),
      protocolType: 'consumer',
      protocolName,
      assignments,
    });
  }

  async Heartbeat(version: number) {
    await this.#scene.pair.ask(Heartbeat, version, this.#identity(false));
  }

  async LeaveGroup(version: number, isValid = false) {
    const identity = this.#identity(isValid);
    const response = await this.#scene.pair.ask(LeaveGroup, version, { ...identity, members: [identity] });
    if ([response, ...response.members].every(({ errorCode }) => errorCode === 'NONE')) this.#memberId = '';
  }

  async OffsetCommit(version: number, isValid = false) {
    const scene = this.#scene;
    const identity = this.#identity(isValid);
    const committedMetadata = isValid ? 'note' : scene.dice.mostly('', null, 'x'.repeat(5000));
    const partitions = [
      {
        partitionIndex: isValid ? 0 : scene.partition(),
        committedOffset: scene.dice.int(0, 99),
        committedLeaderEpoch: 0,
        committedMetadata,
      },
    ];
    const topics = (isValid ? scene.topics.map(({ name }) => name) : [scene.topicName()]).map((name) => ({
      ...(version >= 10 ? scene.withId(name) : { name }),
      partitions,
    }));
    await scene.pair.ask(OffsetCommit, version, {
      ...identity,
      generationIdOrMemberEpoch: identity.generationId,
      topics,
    });
  }

  async OffsetFetch(version: number) {
    const scene = this.#scene;
    const named = [{ ...scene.withId(scene.topicName()), partitionIndexes: scene.dice.some(0, 1, 9) }];
    const wanted = { groupId: this.#groupId, topics: version >= 2 ? scene.dice.pick(named, null) : named };
    await scene.pair.ask(OffsetFetch, version, { ...wanted, groups: [wanted] });
  }

  async OffsetDelete(version: number) {
    const topics = [
      { name: this.#scene.topicName(), partitions: [{ partitionIndex: this.#scene.partition() }] },
    ];
    await this.#scene.pair.ask(OffsetDelete, version, { groupId: this.#groupId, topics });
  }

  async DescribeGroups(version: number) {
    // A refused first join leaves an empty group in Kafka, and nothing in Highwater.
    const excuse = ({ groups }) =>
      groups.filter(({ protocolType }) => !this.#wasRefused || protocolType !== '');
    await this.#scene.pair.ask(
      DescribeGroups,
      version,
      { groups: [this.#groupId] },
      { isRead: true, excuse },
    );
  }

  async DeleteGroups(version: number) {
    await this.#scene.pair.ask(DeleteGroups, version, { groupsNames: [this.#groupId] });
  }

  async ListGroups(version: number) {
    const { pair, dice } = this.#scene;
    const request = {
      statesFilter: dice.pick([], ['Stable'], ['empty', 'nonsense']),
      typesFilter: dice.mostly([], ['Classic'], ['consumer']),
    };
    const excuse = ({ errorCode, groups }) => ({
      errorCode,
      groups: groups.filter(({ groupId }) => groupId === this.#groupId),
    });
    await pair.ask(ListGroups, version, request, { isRead: true, excuse });
  }

  async FindCoordinator(version: number) {
    await this.#scene.pair.ask(FindCoordinator, version, {
      key: this.#groupId,
      coordinatorKeys: [this.#groupId, ''],
    });
  }
}

const APIS = Object.getOwnPropertyNames(Story.prototype).filter(
  (name) => name in protocol && name !== 'constructor',
);

/** Each request meets a group in a random state, and then the state that it left is compared too. */
export const groupRequests = Object.fromEntries(
  APIS.map((name) => [
    name,
    async (scene: Scene, version: number) => {
      const story = new Story(scene, await scene.newGroup());
      await story.begin();
      await story[name](version);
      await story.DescribeGroups(DescribeGroups.maxVersion);
      await story.OffsetFetch(OffsetFetch.maxVersion);
    },
  ]),
);
