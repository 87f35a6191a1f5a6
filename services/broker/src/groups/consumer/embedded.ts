/** The subscriptions and assignments of classic members, which a consumer group has to understand. They name topics, where it has ids. */
import type { ClusterView } from '@highwater/metadata';
import {
  ConsumerAssignment,
  ConsumerSubscription,
  decodeEmbedded,
  embeddedVersion,
} from '@highwater/protocol';
import type { Partitions } from '../assignors/assignor.ts';
import { PartitionMap } from '../assignors/partition-map.ts';
import { ownCopy } from '../classic/member.ts';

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
  // Some clients put their assignor's own version in front of the layout of version 0.
  const decoded =
    decodeEmbedded(ConsumerSubscription, bytes) ?? decodeEmbedded(ConsumerSubscription, bytes, 0);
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
  const decoded = decodeEmbedded(ConsumerAssignment, bytes);
  return decoded === undefined || decoded.userData?.length
    ? undefined
    : byTopicId(decoded.assignedPartitions, cluster);
}

/** In the version of the member's subscription. */
export function writeAssignment(list: Partitions, subscription: Buffer, cluster: ClusterView): Buffer {
  const version = Math.max(0, Math.min(embeddedVersion(subscription), ConsumerAssignment.maxVersion));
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
