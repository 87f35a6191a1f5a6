/** The subscriptions and assignments of classic members, which a consumer group has to understand. They name topics, where it has ids. */
import type { ClusterView } from '@highwater/metadata';
import { ConsumerAssignment, ConsumerSubscription, DecodeError } from '@highwater/protocol';
import type { Partitions } from '../assignors/assignor.ts';
import { PartitionMap } from '../assignors/partition-map.ts';
import { ownCopy } from '../classic/member.ts';

const VERSION_BYTES = 2;

function versionOf(bytes: Buffer): number {
  return bytes.length < VERSION_BYTES ? 0 : bytes.readInt16BE();
}

function attempt<Result>(decode: () => Result): Result | undefined {
  try {
    return decode();
  } catch (error) {
    if (error instanceof DecodeError) return undefined;
    throw error;
  }
}

/** Partitions that do not exist are left out. */
function byTopicId(
  list: readonly { name: string; partitions: number[] }[],
  cluster: ClusterView,
): Partitions {
  const found = new PartitionMap<true>();
  for (const { name, partitions } of list) {
    const topic = cluster.topicsByName.get(name);
    for (const index of partitions)
      if (topic?.partitions[index] !== undefined) found.set(topic.topicId, index, true);
  }
  return found.toList();
}

export function readSubscription(
  bytes: Buffer,
  cluster: ClusterView,
): { topics: string[]; owned: Partitions; rackId: string | null } | undefined {
  const decodeAs = (version: number) =>
    attempt(() => ConsumerSubscription.decode(bytes.subarray(VERSION_BYTES), version));
  // Some clients put their assignor's own version in front of the layout of version 0.
  const decoded = decodeAs(versionOf(bytes)) ?? decodeAs(0);
  return (
    decoded && {
      topics: decoded.topics,
      owned: byTopicId(decoded.ownedPartitions, cluster),
      rackId: decoded.rackId || null,
    }
  );
}

/** Undefined also if it carries data of the client's own assignor, which the coordinator's could not supply. */
export function readAssignment(bytes: Buffer, cluster: ClusterView): Partitions | undefined {
  if (bytes.length === 0) return [];
  const decoded = attempt(() => ConsumerAssignment.decode(bytes.subarray(VERSION_BYTES), versionOf(bytes)));
  return decoded === undefined || decoded.userData?.length
    ? undefined
    : byTopicId(decoded.assignedPartitions, cluster);
}

/** In the version of the member's subscription. */
export function writeAssignment(list: Partitions, subscription: Buffer, cluster: ClusterView): Buffer {
  const version = Math.max(0, Math.min(versionOf(subscription), ConsumerAssignment.maxVersion));
  const assignedPartitions = list.flatMap(({ topicId, partitions }) => {
    const name = cluster.topicsById.get(topicId)?.name;
    return name === undefined ? [] : { name, partitions };
  });
  return ownCopy(
    Buffer.concat([
      Buffer.of(0, version),
      ConsumerAssignment.encode({ assignedPartitions, userData: null }, version),
    ]),
  );
}
