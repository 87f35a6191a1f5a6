import { ConsumerAssignment, ConsumerSubscription, decodeEmbedded } from '@highwater/protocol';
import type { ClassicGroup } from './group.ts';
import { type Member, metadataOf } from './member.ts';

/**
 * Whether the leader gave a partition to nobody because this member still had it. In a cooperative rebalance, the
 * member then lets go of it and starts a second round. Until somebody does, the partition is not read.
 */
export function owesSecondRound(group: ClassicGroup, member: Member): boolean {
  if (group.protocolType !== 'consumer') return false;
  const owned = keysOf(
    decodeEmbedded(ConsumerSubscription, metadataOf(member, group.protocolName))?.ownedPartitions,
  );
  const withheld = new Set(owned);
  for (const { assignment } of [member, ...group.members.values()]) {
    if (withheld.size === 0) return false;
    for (const key of keysOf(decodeEmbedded(ConsumerAssignment, assignment)?.assignedPartitions))
      withheld.delete(key);
  }
  return withheld.size > 0;
}

function keysOf(topics: readonly { name: string; partitions: number[] }[] = []): string[] {
  return topics.flatMap(({ name, partitions }) => partitions.map((index) => `${name}/${index}`));
}
