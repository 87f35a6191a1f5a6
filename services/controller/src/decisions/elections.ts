import {
  type ChangeInit,
  type ClusterView,
  dynamicSettingsOf,
  NO_LEADER,
  type PartitionState,
  TOPIC_SETTINGS,
} from '@highwater/metadata';
import type { Situation } from './decision.ts';
import { isActive, nextPartitions, outlookOf } from './next-partition.ts';
import { replicasReaching } from './reachability.ts';
import type { LogEnd } from './sessions.ts';

/** Gives leadership back to each partition's first replica, where that one is in sync and the others can reach it. */
export function electPreferredLeaders(situation: Situation): ChangeInit | undefined {
  const { cluster } = situation;
  const partitions = nextPartitions(cluster.partitions(), outlookOf(cluster), (partition) => {
    const {
      replicas: [first],
      isr,
      leader,
    } = partition;
    if (first === undefined || first === leader || !isr.includes(first)) return undefined;
    const reaching = replicasReaching(situation, partition, first);
    return isr.every((id) => reaching.includes(id)) ? { preferredLeader: first } : undefined;
  });
  return partitions.length > 0 ? { partitions } : undefined;
}

/**
 * Finds leaders for partitions that have no complete replica running. Once no complete one is left at all,
 * it waits for every replica that was complete before it crashed, since any one of them may be the only one
 * that kept everything. An unclean election, which is opt-in, settles for the replicas that are up.
 */
export function reviewLeaderless(situation: Situation): ChangeInit | undefined {
  const { cluster } = situation;
  const reported = reportedLeaderless(situation);
  if (reported.size === 0) return undefined;
  const partitions = nextPartitions(reported, outlookOf(cluster), (partition) => {
    const acceptsLoss = allowsUnclean(cluster, partition);
    const lastResort =
      lastKnownWinner(situation, partition) ??
      (acceptsLoss ? uncleanWinner(situation, partition) : undefined);
    return lastResort === undefined ? undefined : { lastResort, acceptsLoss };
  });
  return partitions.length > 0 ? { partitions } : undefined;
}

/** The partitions without a leader of which some broker has said how far its log reaches. */
export function reportedLeaderless({ cluster, sessions }: Situation): Set<PartitionState> {
  const reported = new Set<PartitionState>();
  for (const broker of cluster.brokers.values()) {
    for (const { topicId, index } of sessions.of(broker).logEnds.values()) {
      const partition = cluster.partition(topicId, index);
      if (partition?.leader === NO_LEADER) reported.add(partition);
    }
  }
  return reported;
}

/** Whether every replica that might be complete has reported, so that waiting for brokers will not help. */
export function haveCandidatesReported(situation: Situation, partition: PartitionState): boolean {
  const ends = logEndsOf(situation, partition, partition.lastKnownElr);
  return partition.elr.length === 0 && [...ends.values()].every((end) => end !== undefined && end !== null);
}

/**
 * The longest log of those that were complete, unless it is known to lack committed records. If another replica
 * of the same history knows of commits past its end, that one holds all that it does and more. While each of them
 * may have lost records and a complete log is in a folder that may come back, there is no winner.
 */
export function lastKnownWinner(situation: Situation, partition: PartitionState): number | undefined {
  if (!haveCandidatesReported(situation, partition)) return undefined;
  const { lastKnownElr, uncertainLogs, absentLogs, hasRecords } = partition;
  if (absentLogs.length > 0 && lastKnownElr.every((id) => uncertainLogs.includes(id))) return undefined;
  const best = longestLog(logEndsOf(situation, partition, lastKnownElr));
  if (best === undefined || (hasRecords && best.offset === 0)) return undefined;
  const minEpoch = Math.max(best.lastBatchEpoch, partition.acceptedLossEpoch);
  const [ahead] = readable(logEndsOf(situation, partition, partition.replicas))
    .filter(({ highWatermark, lastBatchEpoch }) => highWatermark > best.offset && lastBatchEpoch >= minEpoch)
    .sort((a, b) => b.highWatermark - a.highWatermark);
  return (ahead ?? best).id;
}

/** The running replica with the longest log, once all running ones have reported. */
export function uncleanWinner(situation: Situation, partition: PartitionState): number | undefined {
  const running = partition.replicas.filter((id) => isActive(situation.cluster, id));
  const ends = logEndsOf(situation, partition, running);
  return [...ends.values()].includes(undefined) ? undefined : longestLog(ends)?.id;
}

function allowsUnclean(cluster: ClusterView, { topicId, replicas }: PartitionState): boolean {
  const { uncleanLeaderElection } = TOPIC_SETTINGS;
  const text = cluster.topicsById.get(topicId)?.settings.get(uncleanLeaderElection.name);
  if (text !== undefined) return uncleanLeaderElection.parse(text);
  return replicas.every((id) => {
    const byDefault = dynamicSettingsOf(cluster, id).get(uncleanLeaderElection.brokerSetting.name);
    return byDefault === undefined
      ? cluster.brokers.get(id)?.uncleanLeaderElection
      : uncleanLeaderElection.parse(byDefault);
  });
}

type LogEnds = ReadonlyMap<number, LogEnd | null | undefined>;

export function logEndsOf(
  { cluster, sessions }: Situation,
  partition: PartitionState,
  ids: readonly number[],
): LogEnds {
  return new Map(
    ids.map((id) => {
      const broker = cluster.brokers.get(id);
      return [id, broker?.fenced === false ? sessions.logEndOf(broker, partition) : undefined];
    }),
  );
}

export function readable(ends: LogEnds): (LogEnd & { readonly id: number })[] {
  return [...ends].flatMap(([id, end]) => (end ? [{ id, ...end }] : []));
}

/** The latest epoch wins, then the highest offset, then the assignment's order. */
function longestLog(ends: LogEnds): (LogEnd & { readonly id: number }) | undefined {
  return readable(ends).sort((a, b) => b.lastBatchEpoch - a.lastBatchEpoch || b.offset - a.offset)[0];
}
