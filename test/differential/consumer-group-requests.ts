import * as protocol from '@highwater/protocol';
import type { Scene } from './scene.ts';

const { ConsumerGroupDescribe, ConsumerGroupHeartbeat, DeleteGroups, DescribeGroups, ListGroups } = protocol;
const { OffsetCommit, OffsetDelete, OffsetFetch } = protocol;

const READ = { isRead: true };
const [JOIN, LEAVE, LEAVE_FOR_A_WHILE] = [0, -1, -2];

/** The life of a group of the consumer protocol (KIP-848), as its first member sees it. */
class Story {
  readonly #scene: Scene;
  readonly #groupId: string;
  readonly #instanceId: string | null;
  /** It stays the same, since Kafka raises the epoch for a new one even if no partition moves. */
  readonly #assignor: string | null;
  #memberEpoch = JOIN;
  #owned = [];

  constructor(scene: Scene, groupId: string) {
    this.#scene = scene;
    this.#groupId = groupId;
    this.#instanceId = scene.dice.mostly(null, 'instance');
    this.#assignor = scene.dice.pick(null, 'range');
  }

  /**
   * Takes the group to a random state: absent, stable, handing a topic to a second member, or left.
   * Members never share a topic, since which of them gets which partition is each server's own choice.
   */
  async begin() {
    const { pair, dice, topics } = this.#scene;
    const steps = {
      join: () => this.#beat(this.#joining()),
      beat: () => this.#beat({ topicPartitions: this.#owned }),
      commit: () => this.OffsetCommit(OffsetCommit.maxVersion, true),
      resubscribe: () => this.#beat({ subscribedTopicNames: [topics[1].name] }),
      addMember: () => this.#beat({ ...this.#joining(), memberId: 'second', instanceId: null }),
      leave: () => this.#beat({ memberEpoch: this.#instanceId === null ? LEAVE : LEAVE_FOR_A_WHILE }),
    };
    const chosen = dice.pick(
      [],
      ['join'],
      ['join', 'beat', 'commit'],
      ['join', 'beat', 'commit', 'resubscribe', 'addMember'],
      ['join', 'beat', 'resubscribe', 'addMember', 'beat'],
      ['join', 'beat', 'commit', 'leave'],
    );
    pair.context = `after [${chosen.join()}] with instance id ${this.#instanceId}`;
    for (const step of chosen) await steps[step]();
  }

  #joining() {
    return {
      memberEpoch: JOIN,
      rebalanceTimeoutMs: 600_000,
      subscribedTopicNames: [this.#scene.topics[0].name],
      serverAssignor: this.#assignor,
      topicPartitions: [],
    };
  }

  async #beat(fields, version: number = ConsumerGroupHeartbeat.maxVersion) {
    const member = { memberId: 'first', memberEpoch: this.#memberEpoch, instanceId: this.#instanceId };
    const request = { groupId: this.#groupId, ...member, ...fields };
    // Highwater asks a member that is waiting for something to come back sooner.
    const excuse = (response) => ({ ...response, heartbeatIntervalMs: response.heartbeatIntervalMs > 0 });
    const response = await this.#scene.pair.ask(ConsumerGroupHeartbeat, version, request, { excuse });
    if (response.errorCode !== 'NONE' || request.memberId !== 'first' || response.memberEpoch < 0) return;
    this.#memberEpoch = response.memberEpoch;
    this.#owned = response.assignment?.topicPartitions ?? this.#owned;
  }

  #identity(isValid: boolean) {
    const valid = { groupId: this.#groupId, memberId: 'first', memberEpoch: this.#memberEpoch };
    const faults = [
      { memberId: 'stranger' },
      { memberEpoch: this.#memberEpoch + 1 },
      { memberEpoch: this.#memberEpoch - 1 },
      { memberId: '', memberEpoch: -1 },
    ];
    return isValid ? valid : { ...valid, ...this.#scene.dice.pick({}, this.#scene.dice.pick(...faults)) };
  }

  async ConsumerGroupHeartbeat(version: number) {
    const { dice, topics } = this.#scene;
    const joining = this.#joining();
    const invalid = [
      { groupId: '' },
      { instanceId: '' },
      { rackId: '' },
      { memberEpoch: -3 },
      { memberId: '' },
      { serverAssignor: 'nonsense' },
      { ...joining, instanceId: null, subscribedTopicNames: null, subscribedTopicRegex: '(unclosed' },
      { ...joining, rebalanceTimeoutMs: -1 },
      { ...joining, subscribedTopicNames: null },
      { ...joining, topicPartitions: null },
    ];
    const wellFormed = [
      // Kafka refuses a static member that joins again under its own id, and Highwater takes it back.
      { ...joining, subscribedTopicNames: [topics[1].name], instanceId: null },
      { ...joining, subscribedTopicNames: ['missing'], memberId: 'third' },
      { ...this.#identity(false), topicPartitions: dice.pick(this.#owned, [], null) },
      { subscribedTopicNames: dice.pick([], ['missing'], [topics[1].name]) },
      { memberEpoch: dice.pick(LEAVE, LEAVE_FOR_A_WHILE) },
      { memberId: 'stranger', memberEpoch: LEAVE },
    ];
    // These leave the group as it is, so each story can try them all.
    for (const fields of invalid) await this.#beat(fields, version);
    await this.#beat(dice.pick(...wellFormed), version);
    await this.#beat({ topicPartitions: this.#owned }, version);
  }

  async ConsumerGroupDescribe(version: number) {
    const request = { groupIds: [this.#groupId, 'missing'], includeAuthorizedOperations: false };
    // Highwater computes no assignment for a group without members.
    const excuse = ({ groups }) =>
      groups.map((group) =>
        group.groupState === 'Empty' ? { ...group, assignmentEpoch: undefined } : group,
      );
    await this.#scene.pair.ask(ConsumerGroupDescribe, version, request, { ...READ, excuse });
  }

  async OffsetCommit(version: number, isValid = false) {
    const { pair, dice, topics } = this.#scene;
    const { memberEpoch, ...identity } = this.#identity(isValid);
    const partitions = [
      { partitionIndex: dice.int(0, 1), committedOffset: dice.int(0, 99), committedMetadata: '' },
    ];
    await pair.ask(OffsetCommit, version, {
      ...identity,
      generationIdOrMemberEpoch: memberEpoch,
      topics: [{ ...topics[0], partitions }],
    });
  }

  async OffsetFetch(version: number, isValid = false) {
    const { pair, dice, topics } = this.#scene;
    const named = [{ ...topics[0], partitionIndexes: [0, 1] }];
    const wanted = {
      ...(isValid ? { groupId: this.#groupId, memberId: '' } : this.#identity(false)),
      topics: version >= 2 ? dice.pick(named, null) : named,
    };
    // Here a caller that is no member has a null id. Kafka refuses an empty one, and Highwater takes it for null.
    await pair.ask(OffsetFetch, version, {
      ...wanted,
      groups: [{ ...wanted, memberId: wanted.memberId || null }],
    });
  }

  async OffsetDelete(version: number) {
    const topics = this.#scene.topics.map(({ name }) => ({ name, partitions: [{ partitionIndex: 0 }] }));
    await this.#scene.pair.ask(OffsetDelete, version, { groupId: this.#groupId, topics });
  }

  async DescribeGroups(version: number) {
    await this.#scene.pair.ask(DescribeGroups, version, { groups: [this.#groupId] }, READ);
  }

  async DeleteGroups(version: number) {
    await this.#scene.pair.ask(DeleteGroups, version, { groupsNames: [this.#groupId] });
  }

  async ListGroups(version: number) {
    const { pair, dice } = this.#scene;
    const request = {
      statesFilter: dice.pick([], ['Stable'], ['reconciling', 'Empty']),
      typesFilter: dice.pick([], ['Classic'], ['consumer']),
    };
    const excuse = ({ groups }) => groups.filter(({ groupId }) => groupId === this.#groupId);
    await pair.ask(ListGroups, version, request, { ...READ, excuse });
  }
}

const APIS = Object.getOwnPropertyNames(Story.prototype).filter(
  (name) => name in protocol && name !== 'constructor',
);

/** Each request meets a group in a random state, and then the state that it left is compared too. */
export const consumerGroupRequests = Object.fromEntries(
  APIS.map((name) => [
    name,
    async (scene: Scene, version: number) => {
      // The heartbeat has few versions and many cases.
      for (let count = name === 'ConsumerGroupHeartbeat' ? 4 : 1; count > 0; count--) {
        const story = new Story(scene, await scene.newGroup());
        await story.begin();
        await story[name](version);
        await story.ConsumerGroupDescribe(ConsumerGroupDescribe.maxVersion);
        await story.OffsetFetch(OffsetFetch.maxVersion, true);
        scene.pair.context = '';
      }
    },
  ]),
);
