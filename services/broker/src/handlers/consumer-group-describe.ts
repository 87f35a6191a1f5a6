/** ConsumerGroupDescribe, versions 0 and 1. For a classic group it gives the error that sends clients to DescribeGroups. */
import { SECOND_LEVEL } from '@highwater/metadata';
import { ConsumerGroupDescribe, ResourceType, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Partitions } from '../groups/assignors/assignor.ts';
import { PartitionMap } from '../groups/assignors/partition-map.ts';
import { assignorNameOf } from '../groups/consumer/target.ts';
import { noConsumerGroup } from '../groups/membership.ts';
import { consumerGroupOf, type GroupDecide } from '../groups/state.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import { fromLevel, type Services } from '../requests/services.ts';

type Described = ResponseInit<typeof ConsumerGroupDescribe>['groups'][number];
type Assignment = Described['members'][number]['assignment'];

const MEMBER_TYPE = { classic: 0, consumer: 1 };
const BLANK = { groupState: '', groupEpoch: 0, assignmentEpoch: 0, assignorName: '', members: [] };

export function consumerGroupDescribeHandler(services: Services): Handler {
  const { clock, groups, authorizer } = services;
  return handler(
    ConsumerGroupDescribe,
    async ({ groupIds, includeAuthorizedOperations }, { peer }) => {
      const access = authorizer.accessOf(peer);
      const describeOne = async (groupId: string): Promise<Described> => {
        const outcome =
          access.refusal('DESCRIBE', 'GROUP', groupId) ??
          (await groups.decide(describe, { groupId }, ['group']));
        if ('errorCode' in outcome) return { groupId, ...BLANK, ...outcome };
        const group = outcome.reply;
        if (group === undefined) return { groupId, ...BLANK, ...noConsumerGroup(groupId) };
        const hidden = group.members
          .flatMap(({ assignment, targetAssignment }) => [
            ...assignment.topicPartitions,
            ...targetAssignment.topicPartitions,
          ])
          .find(({ topicName }) => !access.may('DESCRIBE', 'TOPIC', topicName));
        if (hidden !== undefined)
          return { groupId, ...BLANK, ...access.refusal('DESCRIBE', 'TOPIC', hidden.topicName) };
        if (!includeAuthorizedOperations) return group;
        return { ...group, authorizedOperations: access.operations(ResourceType.GROUP, groupId) };
      };
      return { groups: await mapInRounds(clock, [...new Set(groupIds)], describeOne) };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}

/** As in Kafka, a member is shown with a partition until it has released it, since it may still be reading it. */
function ownedBy({ assigned, revoking }: { assigned: Partitions; revoking: Partitions }): Partitions {
  return PartitionMap.of([...assigned, ...revoking]).toList();
}

const describe: GroupDecide<unknown, Described | undefined> = (state, { groupId }, context) => {
  const group = consumerGroupOf(state, groupId, context);
  if (group === undefined) return { reply: undefined };
  const named = (list: Partitions): Assignment => ({
    topicPartitions: list.flatMap(({ topicId, partitions }) => {
      const topicName = context.cluster.topicsById.get(topicId)?.name;
      return topicName === undefined ? [] : { topicId, topicName, partitions };
    }),
  });
  const members = [...group.members].map(([memberId, member]) => ({
    ...member,
    memberId,
    memberEpoch: group.currentOf(memberId).memberEpoch,
    subscribedTopicNames: member.topicNames,
    // Kafka shows a member without a pattern as having an empty one.
    subscribedTopicRegex: member.pattern ?? '',
    assignment: named(ownedBy(group.currentOf(memberId))),
    targetAssignment: named(group.targetOf(memberId)),
    memberType: member.classic === null ? MEMBER_TYPE.consumer : MEMBER_TYPE.classic,
  }));
  const { state: groupState, epoch: groupEpoch, targetEpoch: assignmentEpoch } = group;
  return {
    reply: {
      groupId,
      groupState,
      groupEpoch,
      assignmentEpoch,
      assignorName: assignorNameOf(group, context),
      members,
    },
  };
};
