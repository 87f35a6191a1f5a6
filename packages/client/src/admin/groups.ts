import {
  DecodeError,
  DeleteGroups,
  DescribeGroups,
  ErrorCode,
  ListGroups,
  type ResponseOf,
} from '@highwater/protocol';
import { brokerError, nameGroup } from '../errors.ts';
import { decodeAssignment, decodeSubscription, PROTOCOL_TYPE } from '../group/consumer-protocol.ts';
import { comparePartitions } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import type { AdminCall } from './admin-call.ts';
import type { GroupDescription, GroupListing, GroupMemberDescription } from './types.ts';

/** It fails if a live broker does not answer, as a list with groups missing would pass for the whole. */
export function listGroups(call: AdminCall): Promise<GroupListing[]> {
  const { cluster, scope, timeoutMs } = call;
  return scope.retry('Listing groups', timeoutMs, async () => {
    await cluster.fetchMetadata([]);
    // A group that is changing coordinator can be on two brokers.
    const listed = new Map<string, GroupListing>();
    await Promise.all(
      cluster.cachedBrokers.map(async (broker) => {
        const { errorCode, groups } = await call.ask(broker, ListGroups, {});
        if (errorCode !== ErrorCode.NONE) throw brokerError(errorCode, `Broker ${broker.id}`);
        for (const { groupId, groupState: state, protocolType } of groups) {
          listed.set(groupId, { groupId, state, protocolType });
        }
      }),
    );
    return [...listed.values()].sort((a, b) => (a.groupId < b.groupId ? -1 : 1));
  });
}

export function describeGroup(call: AdminCall, groupId: string): Promise<GroupDescription> {
  return call.withCoordinator('Describing the group', groupId, async (coordinator) => {
    const { groups } = await coordinator.request(
      DescribeGroups,
      { groups: [groupId] },
      { timeoutMs: call.timeoutMs, errorCodes: (response) => response.groups.map((each) => each.errorCode) },
    );
    const [group] = groups;
    if (group?.errorCode !== ErrorCode.NONE) {
      throw brokerError(
        group?.errorCode ?? ErrorCode.UNKNOWN_SERVER_ERROR,
        nameGroup(groupId),
        group?.errorMessage,
      );
    }
    const { groupState: state, protocolType, protocolData } = group;
    if (state === 'Dead') throw brokerError(ErrorCode.GROUP_ID_NOT_FOUND, nameGroup(groupId));
    const members = membersOf(group);
    return { groupId, state, protocolType, assignor: protocolData === '' ? null : protocolData, members };
  });
}

/** Sorted by id. */
export function membersOf({
  protocolType,
  members,
}: ResponseOf<typeof DescribeGroups>['groups'][number]): GroupMemberDescription[] {
  const isConsumer = protocolType === PROTOCOL_TYPE;
  return members
    .map(({ memberId, groupInstanceId, clientId, clientHost, memberMetadata, memberAssignment }) => {
      const subscription = isConsumer ? decodeSubscription(memberMetadata).topics : [];
      const assignment = isConsumer ? readAssignment(memberAssignment) : [];
      return { memberId, groupInstanceId, clientId, clientHost, subscription, assignment };
    })
    .sort((a, b) => (a.memberId < b.memberId ? -1 : 1));
}

export function deleteGroup(call: AdminCall, groupId: string): Promise<void> {
  return call.withCoordinator('Deleting the group', groupId, async (coordinator) => {
    const { results } = await coordinator.request(
      DeleteGroups,
      { groupsNames: [groupId] },
      { timeoutMs: call.timeoutMs, errorCodes: (response) => response.results.map((each) => each.errorCode) },
    );
    const errorCode = results[0]?.errorCode ?? ErrorCode.UNKNOWN_SERVER_ERROR;
    if (errorCode !== ErrorCode.NONE) throw brokerError(errorCode, nameGroup(groupId));
  });
}

/** A group whose leader writes bytes that cannot be read is just the kind that someone will want to look at. */
function readAssignment(bytes: Buffer): TopicPartition[] {
  try {
    return decodeAssignment(bytes).sort(comparePartitions);
  } catch (error) {
    if (error instanceof DecodeError) return [];
    throw error;
  }
}
