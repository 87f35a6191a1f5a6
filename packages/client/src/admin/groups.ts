import {
  DecodeError,
  DeleteGroups,
  DescribeGroups,
  ErrorCode,
  ListGroups,
  type ResponseOf,
} from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { asKafkaError, brokerError, checkResult, nameGroup } from '../errors.ts';
import { decodeAssignment, decodeSubscription, PROTOCOL_TYPE } from '../group/consumer-protocol.ts';
import { comparePartitions } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import { AdminCall } from './admin-call.ts';
import type { GroupDescription, GroupListing, GroupMemberDescription } from './types.ts';

const OFFSETS_TOPIC = '__consumer_offsets';

/** A broker's answer to a ListGroups request that asked for its coverage. */
export type BrokerGroups = ResponseOf<typeof ListGroups> & { readonly brokerId: number };

/**
 * It fails unless every coordinator answers, as a list with groups missing would pass for the whole. `latest` gets each
 * broker's latest answer. The result takes only those of one attempt, since earlier ones may name deleted groups.
 */
export function listGroups(call: AdminCall, latest?: Map<number, BrokerGroups>): Promise<GroupListing[]> {
  const { cluster, lifetime, timeoutMs } = call;
  return lifetime.retry('Listing groups', timeoutMs, async () => {
    await cluster.fetchMetadata([]);
    const asking = cluster.cachedBrokers.map(async (broker) => {
      const response = await cluster.request(broker, ListGroups, { includeCoverage: true });
      const answer = { ...checkResult(`Broker ${broker.id}`, response), brokerId: broker.id };
      latest?.set(broker.id, answer);
      return answer;
    });
    const answers = await Promise.all(asking);
    await checkCoverage(cluster, answers);
    return listingsIn(answers);
  });
}

/** Like `listGroups`, but after `patienceMs` it settles for the groups of the brokers that have answered, if any has. */
export async function listKnownGroups(
  cluster: Cluster,
  patienceMs: number,
): Promise<{ groups: GroupListing[]; isComplete: boolean }> {
  const answers = new Map<number, BrokerGroups>();
  try {
    const call = new AdminCall(cluster, patienceMs);
    return { groups: await listGroups(call, answers), isComplete: true };
  } catch (error) {
    if (!asKafkaError(error).retriable || answers.size === 0) throw error;
    return { groups: listingsIn([...answers.values()]), isComplete: false };
  }
}

/** Sorted, and without repeats: a group that is changing coordinator can be on two brokers. */
function listingsIn(answers: readonly BrokerGroups[]): GroupListing[] {
  const listed = answers.flatMap(({ groups }) => groups);
  return [...new Map(listed.map((group) => [group.groupId, group])).values()]
    .map(({ groupId, groupState: state, protocolType }) => ({ groupId, state, protocolType }))
    .sort((a, b) => (a.groupId < b.groupId ? -1 : 1));
}

/**
 * Rejects unless each partition of the offsets topic is behind one of the answers. Highwater says which are. For
 * Apache Kafka and the first release the topic's leaders tell, if the user may describe it.
 */
export async function checkCoverage(cluster: Cluster, answers: readonly BrokerGroups[]): Promise<void> {
  const mustLookUp = answers.some(({ coverage }) => coverage === null);
  const [topic] = mustLookUp ? (await cluster.fetchMetadata([OFFSETS_TOPIC])).response.topics : [];
  const partitions = topic?.partitions ?? [];
  const ledBy = (id: number): number[] =>
    partitions.filter(({ leaderId }) => leaderId === id).map(({ partitionIndex }) => partitionIndex);
  const covered = new Set(
    answers.flatMap(({ coverage, brokerId }) => coverage?.partitions ?? ledBy(brokerId)),
  );
  const count = Math.max(partitions.length, ...answers.map(({ coverage }) => coverage?.partitionCount ?? 0));
  if (covered.size >= count) return;
  const reason = `no coordinator answers for ${count - covered.size} of the ${count} partitions of ${OFFSETS_TOPIC}`;
  throw brokerError(ErrorCode.COORDINATOR_NOT_AVAILABLE, 'Some groups may be missing', reason);
}

export function describeGroup(call: AdminCall, groupId: string): Promise<GroupDescription> {
  return call.withCoordinator('Describing the group', groupId, async (coordinator) => {
    const { groups } = await coordinator.request(
      DescribeGroups,
      { groups: [groupId] },
      { timeoutMs: call.timeoutMs, errorCodes: (response) => response.groups.map((each) => each.errorCode) },
    );
    const group = checkResult(nameGroup(groupId), groups[0]);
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
    checkResult(nameGroup(groupId), results[0]);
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
