/** A running group changes between the classic protocol and the consumer protocol. Its members keep their partitions. */
import { ErrorCode } from '@highwater/protocol';
import type { Environment } from '../../coordinator/state-machine.ts';
import type { Partitions } from '../assignors/assignor.ts';
import { eachPartition, filterPartitions, PartitionMap } from '../assignors/partition-map.ts';
import type { ClassicGroup } from '../classic/group.ts';
import { MAX_GROUP_BYTES } from '../classic/join.ts';
import { NO_BYTES } from '../classic/member.ts';
import type { StoredGroup } from '../classic/records.ts';
import { describeClassic } from './classic-members.ts';
import { readAssignment, writeAssignment } from './embedded.ts';
import { ConsumerGroup, FIRST_EPOCH } from './group.ts';
import { NO_MEMORY, type Refusal } from './members.ts';
import { MemberState } from './records.ts';

/** The consumer group that would take a classic group's place, with the records that store it. It changes nothing. */
export function toConsumerGroup(classic: ClassicGroup, env: Environment): ConsumerGroup | Refusal {
  const { cluster, config, nowMs } = env;
  const group = new ConsumerGroup(classic.groupId, undefined, env);
  if (classic.members.size === 0) return group;
  const refuse = (reason: string): Refusal => ({
    errorCode: ErrorCode.GROUP_ID_NOT_FOUND,
    errorMessage: `The classic group cannot become a consumer group, since ${reason}`,
  });
  if (!['bidirectional', 'upgrade'].includes(config.consumerMigrationPolicy))
    return refuse(`group.consumer.migration.policy is ${config.consumerMigrationPolicy}`);
  if (classic.protocolType !== group.protocolType) return refuse('its members are not consumers');

  const holders = [];
  for (const classicMember of classic.members.values()) {
    const described = describeClassic(classicMember, cluster);
    const assigned = readAssignment(classicMember.assignment, cluster);
    if (described === undefined || assigned === undefined)
      return refuse('its members use an assignor with data of its own');
    // One that waits for its first reply may not know its id. It has nothing, and will join again.
    const isNewcomer =
      classicMember.answerJoin !== undefined && assigned.length + described.owned.length === 0;
    if (!isNewcomer) holders.push({ memberId: classicMember.memberId, ...described, assigned });
  }

  const memberEpoch = classic.generationId;
  const taken = new PartitionMap<true>();
  const take = (list: Partitions): (Partitions[number] & { assignmentEpochs: number[] })[] => {
    const free = filterPartitions(list, (topicId, partition) => !taken.has(topicId, partition));
    for (const [topicId, partition] of eachPartition(free)) taken.set(topicId, partition, true);
    return free.map((topic) => ({ ...topic, assignmentEpochs: topic.partitions.map(() => memberEpoch) }));
  };
  for (const { memberId, member, owned, assigned } of holders.map((each) => ({
    ...each,
    assigned: take(each.assigned),
  }))) {
    // A cooperative member may still be reading what it owned when it last joined, though that is in nobody's assignment.
    const revoking = take(owned);
    const state = revoking.length > 0 ? MemberState.UNREVOKED : MemberState.STABLE;
    group.put('member', memberId, member);
    group.put('target', memberId, { partitions: PartitionMap.of(assigned).toList() });
    group.put('current', memberId, {
      memberEpoch,
      previousMemberEpoch: memberEpoch,
      state,
      assigned,
      revoking,
    });
    group.keepAlive(memberId, env);
  }
  const epoch = Math.max(FIRST_EPOCH, memberEpoch);
  group.put('targetEpoch', '', { epoch, assignedAtMs: 0 });
  group.put('epoch', '', { epoch: epoch + 1, raisedAtMs: Math.floor(nowMs) });
  if (group.members.size > config.consumerMaxSize || group.storedMemberBytes > MAX_GROUP_BYTES)
    return refuse('it is too large');
  return env.memory.admit(group.sizeBytes, true) ? group : NO_MEMORY;
}

/**
 * The classic group that is to take a consumer group's place now, if any. That waits until the members are in one
 * epoch, which becomes the generation, since a member of another generation would lose its partitions uncommitted.
 */
export function toClassicGroup(
  group: ConsumerGroup,
  { config, cluster, nowMs }: Environment,
): StoredGroup | undefined {
  const isAllowed = ['bidirectional', 'downgrade'].includes(config.consumerMigrationPolicy);
  if (!group.hasOnlyClassicMembers || !isAllowed || group.members.size > config.groupMaxSize)
    return undefined;
  const [generationId, ...others] = new Set(
    [...group.members.keys()].map((memberId) => group.currentOf(memberId).memberEpoch),
  );
  if (generationId === undefined || others.length > 0) return undefined;

  const offers = [...group.members.values()].map(({ classic }) => classic?.protocols ?? []);
  const isCommon = ({ name }: { name: string }): boolean =>
    offers.every((offer) => offer.some((each) => each.name === name));
  const protocolName = offers[0]?.find(isCommon)?.name ?? null;
  const members = [...group.members].map(
    ([memberId, { instanceId, clientId, clientHost, rebalanceTimeoutMs, classic }]) => {
      const { assigned, revoking } = group.currentOf(memberId);
      const subscription = classic?.protocols.find(({ name }) => name === protocolName)?.metadata ?? NO_BYTES;
      const assignment = writeAssignment(
        PartitionMap.of([...assigned, ...revoking]).toList(),
        subscription,
        cluster,
      );
      const timeouts = { rebalanceTimeoutMs, sessionTimeoutMs: classic?.sessionTimeoutMs ?? 0 };
      return {
        memberId,
        groupInstanceId: instanceId,
        clientId,
        clientHost,
        ...timeouts,
        subscription,
        assignment,
      };
    },
  );
  // Having no leader tells a later coordinator, too, that the group has yet to rebalance.
  return {
    ...emptyClassicGroup(group),
    generationId,
    protocolName,
    stateTimestampMs: Math.floor(nowMs),
    members,
  };
}

export function emptyClassicGroup({ protocolType, stateTimestampMs }: ConsumerGroup): StoredGroup {
  return { protocolType, generationId: 0, protocolName: null, leaderId: null, stateTimestampMs, members: [] };
}
