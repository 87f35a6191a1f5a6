/** Partitions that can go on only by giving up committed records, which takes an operator's consent. */
import { type ChangeInit, type PartitionState, SECOND_LEVEL } from '@highwater/metadata';
import {
  type AcceptLoss,
  ErrorCode,
  type RequestOf,
  type ResponseInit,
  type ResponseOf,
} from '@highwater/protocol';
import { type Decision, refuse, type Situation } from './decision.ts';
import {
  haveCandidatesReported,
  lastKnownWinner,
  logEndsOf,
  readable,
  reportedLeaderless,
  uncleanWinner,
} from './elections.ts';
import { isActive, nextPartitions, outlookOf } from './next-partition.ts';

type Loss = Pick<
  ResponseOf<typeof AcceptLoss>['losses'][number],
  'leaderId' | 'firstLostOffset' | 'dropping' | 'absentBrokerIds'
>;

/** Notes the partitions that have had their first commit. It raises no epoch, since it decides nothing by itself. */
export function reviewFirstWrites({ cluster, sessions }: Situation): ChangeInit | undefined {
  if (cluster.featureLevel < SECOND_LEVEL) return undefined;
  const written = new Set<PartitionState>();
  for (const broker of cluster.brokers.values()) {
    for (const { topicId, index, leaderEpoch } of sessions.of(broker).heartbeat?.firstWritten ?? []) {
      const partition = cluster.partition(topicId, index);
      if (partition?.hasRecords === false && leaderEpoch >= partition.acceptedLossEpoch)
        written.add(partition);
    }
  }
  if (written.size === 0) return undefined;
  return { partitions: [...written].map((partition) => ({ ...partition, hasRecords: true })) };
}

/** Those that no returning broker will put right, unless it brings back a data folder. */
export function partitionsAwaitingConsent(situation: Situation): PartitionState[] {
  const leaderless = [...reportedLeaderless(situation)].filter(
    (partition) =>
      haveCandidatesReported(situation, partition) && lastKnownWinner(situation, partition) === undefined,
  );
  return [...leaderless, ...lossesOfFollowers(situation).keys()];
}

export function acceptLoss(
  situation: Situation,
  { accepted }: RequestOf<typeof AcceptLoss>,
): Decision<ResponseInit<typeof AcceptLoss>> {
  const { cluster } = situation;
  const pending = new Map([...lossesOfElections(situation), ...lossesOfFollowers(situation)]);
  const consents = new Map(
    accepted.flatMap(({ topicId, index, partitionEpoch, leaderId }) => {
      const partition = cluster.partition(topicId, index);
      const isAsShown =
        partition?.partitionEpoch === partitionEpoch && pending.get(partition)?.leaderId === leaderId;
      return isAsShown ? [[partition, { lastResort: leaderId, acceptsLoss: true }] as const] : [];
    }),
  );
  if (cluster.featureLevel < SECOND_LEVEL && consents.size > 0)
    return { reply: refuse(ErrorCode.UNSUPPORTED_VERSION, 'A loss can be accepted from feature level 2 on') };
  const partitions = nextPartitions(consents.keys(), outlookOf(cluster), (partition) =>
    consents.get(partition),
  );
  const losses = [...pending].map(([partition, loss]) => {
    const { topicId, index, partitionEpoch } = partition;
    const topic = cluster.topicsById.get(topicId)?.name ?? topicId;
    return { topic, topicId, index, partitionEpoch, ...loss, isAccepted: consents.has(partition) };
  });
  return { change: partitions.length > 0 ? { partitions } : undefined, reply: { losses } };
}

/** For each partition without a leader, what it would cost to let the longest running log lead. */
function lossesOfElections(situation: Situation): Map<PartitionState, Loss> {
  const losses = new Map<PartitionState, Loss>();
  for (const partition of reportedLeaderless(situation)) {
    const ends = readable(logEndsOf(situation, partition, partition.replicas));
    const leaderId = uncleanWinner(situation, partition);
    const leader = ends.find(({ id }) => id === leaderId);
    if (leader === undefined || lastKnownWinner(situation, partition) !== undefined) continue;
    const dropping = ends
      .filter(({ highWatermark }) => highWatermark > leader.offset)
      .map(({ id, highWatermark }) => ({ brokerId: id, endOffset: highWatermark }));
    const absentBrokerIds = partition.replicas.filter(
      (id) =>
        !ends.some((end) => end.id === id) || partition.absentLogs.some(({ brokerId }) => brokerId === id),
    );
    losses.set(partition, { leaderId: leader.id, firstLostOffset: leader.offset, dropping, absentBrokerIds });
  }
  return losses;
}

/** For each partition whose leader lacks what a follower holds as committed, what the followers would drop. */
function lossesOfFollowers({ cluster, sessions }: Situation): Map<PartitionState, Loss> {
  const losses = new Map<PartitionState, Loss>();
  for (const broker of cluster.brokers.values()) {
    for (const report of broker.fenced ? [] : (sessions.of(broker).heartbeat?.strandedReplicas ?? [])) {
      const partition = cluster.partition(report.topicId, report.index);
      if (partition?.leaderEpoch !== report.leaderEpoch) continue;
      const { firstLostOffset = Infinity, dropping = [] } = losses.get(partition) ?? {};
      losses.set(partition, {
        leaderId: partition.leader,
        firstLostOffset: Math.min(firstLostOffset, report.offset),
        dropping: [...dropping, { brokerId: broker.brokerId, endOffset: report.highWatermark }],
        absentBrokerIds: partition.replicas.filter((id) => !isActive(cluster, id)),
      });
    }
  }
  return losses;
}
