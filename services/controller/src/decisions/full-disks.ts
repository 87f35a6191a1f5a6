import { type ChangeInit, effectiveMinIsr } from '@highwater/metadata';
import type { Situation } from './decision.ts';
import { minInsyncReplicasOf, nextPartitions, outlookOf } from './next-partition.ts';

/**
 * Takes brokers with full disks out of each ISR that has enough other members to take writes. Any other ISR
 * keeps them: writes are refused either way, and with them reads, commits and retention go on.
 */
export function reviewFullDisks({ cluster }: Situation): ChangeInit | undefined {
  const fullIds = [...cluster.brokers.values()].flatMap(({ brokerId, isDiskFull }) =>
    isDiskFull ? brokerId : [],
  );
  if (fullIds.length === 0) return undefined;
  const outlook = outlookOf(cluster);
  const partitions = nextPartitions(cluster.partitions(), outlook, (partition) => {
    const isr = partition.isr.filter((id) => !fullIds.includes(id));
    if (isr.length === partition.isr.length) return undefined;
    // Where brokers disagree on the minimum, a leader with a higher one would take them back at once.
    const minInsyncReplicas = minInsyncReplicasOf(partition.topicId, partition, outlook, Math.max);
    return isr.length >= effectiveMinIsr(minInsyncReplicas, partition) ? { isr } : undefined;
  });
  return partitions.length > 0 ? { partitions } : undefined;
}
