import {
  type ChangeInit,
  type ClusterView,
  NO_LEADER,
  type PartitionState,
  type RetireBroker,
} from '@highwater/metadata';
import { ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Decision, refuse, type Situation } from './decision.ts';
import { nextPartition, outlookOf } from './next-partition.ts';
import { Placer } from './placement.ts';
import { assignmentTowards, targetOf } from './reassignment.ts';

/** Starts a reassignment for each partition that would otherwise keep a replica on the broker. */
export function retireBroker(
  { cluster }: Situation,
  { brokerId }: RequestOf<typeof RetireBroker>,
): Decision<ResponseInit<typeof RetireBroker>> {
  const broker = cluster.brokers.get(brokerId);
  if (broker === undefined)
    return { reply: refuse(ErrorCode.BROKER_ID_NOT_REGISTERED, `There is no broker ${brokerId}`) };
  const hosted = partitionsOn(cluster, brokerId);
  const placer = new Placer(cluster);
  const outlook = outlookOf(cluster);
  const partitions: PartitionState[] = [];
  for (const partition of hosted.filter((candidate) => targetOf(candidate).includes(brokerId))) {
    const name = `${cluster.topicsById.get(partition.topicId)?.name ?? partition.topicId}-${partition.index}`;
    if (partition.leader === NO_LEADER) {
      const message = `Broker ${brokerId}'s replica of ${name} cannot be moved, since the partition has no leader to copy from. Start a broker that has it, elect a replica that is behind, or delete the topic`;
      return { reply: refuse(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message) };
    }
    const target = placer.replace(partition.topicId, targetOf(partition), brokerId);
    if (target === undefined) {
      const message = `No other broker can take broker ${brokerId}'s replica of ${name}. Add a broker, or lower the topic's replica count`;
      return { reply: refuse(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message) };
    }
    const next = nextPartition(partition, outlook, { assignment: assignmentTowards(partition, target) });
    if (next !== undefined) partitions.push(next);
  }
  const isUnderWay = broker.retiring && partitions.length === 0;
  const change = isUnderWay ? undefined : { brokers: [{ ...broker, retiring: true }], partitions };
  return { change, reply: { replicasLeft: hosted.length } };
}

/** Removes the retiring brokers that hold no replica any more. */
export function reviewRetirements({ cluster }: Situation): ChangeInit | undefined {
  const removedBrokerIds = [...cluster.brokers.values()]
    .filter(({ retiring, brokerId }) => retiring && partitionsOn(cluster, brokerId).length === 0)
    .map(({ brokerId }) => brokerId);
  return removedBrokerIds.length > 0 ? { removedBrokerIds } : undefined;
}

function partitionsOn(cluster: ClusterView, brokerId: number): PartitionState[] {
  return [...cluster.partitions()].filter(({ replicas }) => replicas.includes(brokerId));
}
