import { formatAddress, type Health, lacksReplica } from '@highwater/client';
import { type Family, gauge } from '@highwater/runtime';
import type { ClusterView, PartitionView } from './view.ts';

const isLedByPreferred = ({ leader, replicas }: PartitionView): boolean => leader === replicas[0];

/** How the scrape itself went. `view` is undefined if no broker answered. */
export function surveyFamilies(view: ClusterView | undefined, durationMs: number): Family[] {
  return [
    gauge('highwater_cluster_reachable', 'Whether a broker answered this scrape.', view !== undefined),
    gauge(
      'highwater_cluster_scrape_complete',
      'Whether every leader and coordinator answered and no group is rebalancing, so that no series is left out.',
      view?.isComplete ?? false,
    ),
    gauge('highwater_cluster_scrape_duration_seconds', 'Time spent asking the brokers.', durationMs / 1000),
  ];
}

/** Brokers, topics and partitions. The `kafka_` names and their labels are kafka_exporter's. */
export function clusterFamilies(view: ClusterView): Family[] {
  const { brokers, topics, partitions } = view;
  const labelled = partitions.map(
    (each) => [{ topic: each.topic, partition: each.partition }, each] as const,
  );
  const perPartition = (
    name: string,
    help: string,
    read: (partition: PartitionView) => number | boolean | undefined,
  ): Family =>
    gauge(
      name,
      help,
      labelled.map(([labels, partition]) => [labels, read(partition)]),
    );
  return [
    gauge('kafka_brokers', 'Live brokers.', brokers.length),
    gauge(
      'kafka_broker_info',
      '1 for each live broker.',
      brokers.map((broker) => [{ id: broker.id, address: formatAddress(broker) }, 1]),
    ),
    gauge(
      'kafka_topic_partitions',
      'Partitions of the topic.',
      topics.map((topic) => [{ topic: topic.name }, topic.partitions.length]),
    ),
    perPartition('kafka_topic_partition_current_offset', 'The high watermark.', (it) => it.endOffset),
    perPartition('kafka_topic_partition_oldest_offset', 'The log start offset.', (it) => it.startOffset),
    perPartition('kafka_topic_partition_leader', "The leader's broker id.", (it) => it.leader ?? undefined),
    perPartition('kafka_topic_partition_replicas', 'Replicas.', (it) => it.replicas.length),
    perPartition('kafka_topic_partition_in_sync_replica', 'Replicas in the ISR.', (it) => it.isr.length),
    perPartition(
      'kafka_topic_partition_leader_is_preferred',
      'Whether the first replica leads.',
      isLedByPreferred,
    ),
    perPartition(
      'kafka_topic_partition_under_replicated_partition',
      'Whether a replica is outside the ISR.',
      lacksReplica,
    ),
    perPartition('highwater_partition_leader_epoch', 'The leader epoch.', (it) => it.leaderEpoch),
    ...totalFamilies(view),
    ...healthFamilies(view.health),
  ];
}

/** A figure that is not known has no series. */
function healthFamilies(health: Health): Family[] {
  return [
    gauge(
      'highwater_cluster_healthy',
      'Whether nothing is wrong with the controller, a broker or a partition.',
      health.status === 'unknown' ? undefined : health.isHealthy,
    ),
    gauge(
      'highwater_cluster_has_active_controller',
      'Whether a broker hears from an active controller.',
      health.hasActiveController ?? undefined,
    ),
    gauge(
      'highwater_cluster_feature_level',
      "The cluster's feature level.",
      health.featureLevel ?? undefined,
    ),
    gauge(
      'highwater_cluster_broker_up',
      'Whether a registered broker is unfenced and answers.',
      health.brokers.map(({ id, isLive }) => [{ broker: id }, isLive]),
    ),
    gauge(
      'highwater_cluster_under_min_isr_partitions',
      'Partitions with a leader, and an ISR below min.insync.replicas.',
      health.underMinIsrCount ?? undefined,
    ),
    gauge(
      'highwater_cluster_unwritable_partitions',
      'Partitions where writes at acks=all fail, for whatever reason.',
      health.unwritableCount ?? undefined,
    ),
  ];
}

/** These exist on an empty cluster too, where a sum over the partitions' series would have no data. */
function totalFamilies({ health, partitions, groups, hasAllGroups }: ClusterView): Family[] {
  const count = (test: (partition: PartitionView) => boolean): number => partitions.filter(test).length;
  return [
    gauge('highwater_cluster_topics', 'Topics, without internal ones.', health.topicCount),
    gauge('highwater_cluster_consumer_groups', 'Groups.', hasAllGroups ? groups.length : undefined),
    gauge('highwater_cluster_partitions', 'Partitions.', partitions.length),
    gauge('highwater_cluster_offline_partitions', 'Partitions with no leader.', health.offlineCount),
    gauge(
      'highwater_cluster_under_replicated_partitions',
      'Partitions with a replica outside the ISR.',
      count(lacksReplica),
    ),
    gauge(
      'highwater_cluster_non_preferred_leader_partitions',
      'Partitions that another than their first replica leads.',
      count((partition) => partition.leader !== null && !isLedByPreferred(partition)),
    ),
  ];
}
