import { graph, type Levels, page, stat } from './parts.ts';
import { commitRate, quantile, rate } from './promql.ts';

const warnFromOne: Levels = ['green', [1, 'orange']];
const alarmFromOne: Levels = ['green', [1, 'red']];

const health = [
  [
    stat({
      title: 'Healthy',
      description: '1 if nothing is wrong. At 0, the console and `highwater cluster status` say what is.',
      unit: 'none',
      levels: ['red', [1, 'green']],
      expr: 'min(highwater_cluster_healthy or highwater_cluster_reachable == 0)',
    }),
    stat({
      title: 'Refusing writes',
      description: 'Partitions where writes at acks=all fail, for want of a leader, replicas or disk space.',
      unit: 'none',
      levels: alarmFromOne,
      expr: 'max(highwater_cluster_unwritable_partitions)',
    }),
    stat({
      title: 'Brokers down',
      description: 'Registered brokers that are fenced, or that do not answer the metrics service.',
      unit: 'none',
      levels: alarmFromOne,
      expr: 'sum(1 - highwater_cluster_broker_up)',
    }),
  ],
  [
    stat({
      title: 'Brokers up',
      description: 'Brokers that are registered and serve clients. A topic has three replicas by default.',
      unit: 'none',
      levels: ['red', [2, 'orange'], [3, 'green']],
      expr: 'sum(highwater_broker_ready) or vector(0)',
    }),
    stat({
      title: 'Active controllers',
      description:
        'There should be one. With none, partitions keep serving but no failed leader is replaced.',
      unit: 'none',
      levels: ['red', [1, 'green'], [2, 'red']],
      expr: 'sum(highwater_controller_active) or vector(0)',
    }),
    stat({
      title: 'Offline partitions',
      description: 'Partitions with no leader. They can be neither written nor read.',
      unit: 'none',
      levels: alarmFromOne,
      expr: 'max(highwater_cluster_offline_partitions or highwater_controller_offline_partitions)',
    }),
    stat({
      title: 'Under-replicated',
      description: 'Partitions with a replica outside the in-sync set (ISR).',
      unit: 'none',
      levels: warnFromOne,
      expr: 'sum(highwater_broker_under_replicated_partitions)',
    }),
    stat({
      title: 'At min ISR',
      description: 'Partitions that would refuse writes at acks=all if they lost one more replica.',
      unit: 'none',
      levels: warnFromOne,
      expr: 'sum(highwater_broker_at_min_isr_partitions)',
    }),
    stat({
      title: 'Under min ISR',
      description: 'Partitions that refuse writes at acks=all, for want of replicas in sync.',
      unit: 'none',
      levels: alarmFromOne,
      expr: 'sum(highwater_broker_under_min_isr_partitions)',
    }),
  ],
  [
    stat({
      title: 'Alerts firing',
      description: "Prometheus's Alerts page names them, and docs/reference/metrics.md gives their remedies.",
      unit: 'none',
      levels: alarmFromOne,
      expr: 'count(ALERTS{alertname=~"Highwater.+", alertstate="firing"}) or vector(0)',
    }),
    stat({
      title: 'Off preferred leader',
      description: 'Partitions led by another than their first replica, which takes over again once in sync.',
      unit: 'none',
      levels: warnFromOne,
      expr: 'max(highwater_cluster_non_preferred_leader_partitions)',
    }),
    stat({
      title: 'Unclean elections',
      description:
        'Times in the range shown that a replica which may lack acknowledged records became leader.',
      unit: 'none',
      levels: alarmFromOne,
      expr: 'ceil(sum(increase(highwater_controller_unclean_elections_total[$__range])))',
    }),
    stat({
      title: 'Least free disk',
      description: "The share of room left on the fullest broker's data volume.",
      unit: 'percentunit',
      levels: ['red', [0.05, 'orange'], [0.15, 'green']],
      expr: 'min(highwater_broker_disk_free_bytes / highwater_broker_disk_size_bytes)',
    }),
    stat({
      title: 'Topics',
      description: 'Topics, without internal ones.',
      unit: 'none',
      expr: 'max(highwater_cluster_topics)',
    }),
    stat({
      title: 'Consumer groups',
      description: 'Groups of Kafka clients and of HTTP workers.',
      unit: 'none',
      expr: 'max(highwater_cluster_consumer_groups)',
    }),
  ],
];

const traffic = [
  [
    graph({
      title: 'Records',
      description: 'Records per second that producers write, and that consumer groups commit.',
      unit: 'cps',
      queries: {
        'produced to {{topic}}': rate('highwater_broker_produced_records_total', 'topic'),
        'committed by {{consumergroup}}': commitRate('', 'consumergroup'),
      },
    }),
    graph({
      title: 'Bytes',
      description: 'Record batches as stored: from producers, to consumers and to followers.',
      unit: 'binBps',
      queries: {
        produced: rate('highwater_broker_produced_bytes_total'),
        consumed: rate('highwater_broker_consumed_bytes_total'),
        replicated: rate('highwater_broker_replicated_bytes_total'),
      },
    }),
  ],
  [
    graph({
      title: 'Consumer lag',
      description: "The age of each group's oldest unread record.",
      unit: 's',
      levels: ['green', [300, 'orange']],
      queries: { '{{consumergroup}}': 'max by (consumergroup) (highwater_consumergroup_lag_seconds)' },
    }),
    graph({
      title: 'Canary round trip, p99',
      description: 'The time to store a record at acks=all through each broker and read it back.',
      unit: 's',
      queries: {
        'broker {{broker}}': quantile(0.99, 'highwater_canary_roundtrip_duration_seconds', '', 'broker'),
      },
    }),
    graph({
      title: 'Partitions at risk',
      description: 'Kill a broker, and these rise. They return to 0 when it has caught up.',
      unit: 'none',
      isStepped: true,
      queries: {
        'under-replicated': 'sum(highwater_broker_under_replicated_partitions)',
        'refusing writes': 'max(highwater_cluster_unwritable_partitions)',
        'under min ISR': 'sum(highwater_broker_under_min_isr_partitions)',
        offline: 'max(highwater_cluster_offline_partitions or highwater_controller_offline_partitions)',
      },
    }),
  ],
];

export const overview = page({
  name: 'overview',
  title: 'Overview',
  description: 'Whether the cluster is healthy, and what goes through it.',
  sections: { Health: health, Traffic: traffic },
});
