import { graph, page, table, variable } from './parts.ts';
import { commitRate, rate } from './promql.ts';

const topic = '{topic=~"$topic"}';
const group = '{topic=~"$topic", consumergroup=~"$consumergroup"}';
const byGroup = 'consumergroup, topic';
const groupLegend = '{{consumergroup}} on {{topic}}';
const byPartition = 'consumergroup, topic, partition';

const lag = [
  [
    graph({
      title: 'Lag in records',
      description:
        "Offsets between each group's commits and the last stable offset. Deleted ones do not count.",
      unit: 'short',
      queries: { [groupLegend]: `sum by (${byGroup}) (kafka_consumergroup_lag${group})` },
    }),
    graph({
      title: 'Lag in seconds',
      description: "The age of each group's oldest unread record, by its timestamp. 0 is caught up.",
      unit: 's',
      levels: ['green', [300, 'orange']],
      queries: { [groupLegend]: `max by (${byGroup}) (highwater_consumergroup_lag_seconds${group})` },
    }),
  ],
  [
    graph({
      title: 'Produced and committed',
      description: "Records per second. A group whose line is below its topic's is falling behind.",
      unit: 'cps',
      queries: {
        'produced to {{topic}}': rate(`highwater_broker_produced_records_total${topic}`, 'topic'),
        [groupLegend]: commitRate(group, byGroup),
      },
    }),
    graph({
      title: 'Members',
      description: "Kafka clients in each group. HTTP workers hold leases, and are not a group's members.",
      unit: 'none',
      isStepped: true,
      queries: {
        '{{consumergroup}}':
          'max by (consumergroup) (kafka_consumergroup_members{consumergroup=~"$consumergroup"})',
      },
    }),
  ],
  [
    table({
      title: 'Lag by partition',
      description: 'Where each group stands. Skipped records were deleted before it read them.',
      labels: { consumergroup: 'Group', topic: 'Topic', partition: 'Partition' },
      columns: {
        Committed: `max by (${byPartition}) (kafka_consumergroup_current_offset${group})`,
        Lag: `max by (${byPartition}) (kafka_consumergroup_lag${group})`,
        Behind: `max by (${byPartition}) (highwater_consumergroup_lag_seconds${group})`,
        Skipped: `max by (${byPartition}) (highwater_consumergroup_skipped_records${group})`,
      },
      units: { Behind: 's' },
    }),
  ],
];

const stableLag = `highwater_replica_high_watermark${topic} - highwater_replica_last_stable_offset`;

const transactions = [
  [
    graph({
      title: 'Open transactions',
      description: 'In all topics. Those that are ending wait for their partitions to store the outcome.',
      unit: 'none',
      isStepped: true,
      queries: {
        ongoing: 'sum(highwater_broker_transactions{state="Ongoing"})',
        ending: 'sum(highwater_broker_transactions{state=~"Prepare.+"})',
      },
    }),
    graph({
      title: 'Oldest open transaction',
      description: 'Its age, in any topic. `highwater transactions` names it.',
      unit: 's',
      queries: { age: 'max(highwater_broker_oldest_transaction_age_seconds)' },
    }),
    graph({
      title: 'Stable offset lag',
      description:
        'Offsets that readers of committed records cannot see yet, since a transaction before them is open.',
      unit: 'short',
      queries: { '{{topic}}': `sum by (topic) (${stableLag} and highwater_replica_leader == 1)` },
    }),
  ],
];

const sizes = [
  [
    graph({
      title: 'Bytes in',
      description: 'Record batches from producers, as stored.',
      unit: 'binBps',
      queries: { '{{topic}}': rate(`highwater_broker_produced_bytes_total${topic}`, 'topic') },
    }),
    graph({
      title: 'Bytes out',
      description: 'Record batches sent to consumers. Followers are not counted.',
      unit: 'binBps',
      queries: { '{{topic}}': rate(`highwater_broker_consumed_bytes_total${topic}`, 'topic') },
    }),
    graph({
      title: 'Size on disk',
      description: 'The segments of all replicas together.',
      unit: 'bytes',
      queries: { '{{topic}}': `sum by (topic) (highwater_replica_log_size_bytes${topic})` },
    }),
  ],
  [
    table({
      title: 'Topics',
      description: 'Offsets kept lie between log start and high watermark. Compaction leaves fewer records.',
      labels: { topic: 'Topic' },
      columns: {
        Partitions: `max by (topic) (kafka_topic_partitions${topic})`,
        Replicas: `max by (topic) (kafka_topic_partition_replicas${topic})`,
        'Offsets kept': `sum by (topic) (kafka_topic_partition_current_offset${topic} - kafka_topic_partition_oldest_offset)`,
        'On disk': `sum by (topic) (highwater_replica_log_size_bytes${topic})`,
      },
      units: { 'On disk': 'bytes' },
    }),
  ],
];

export const topics = page({
  name: 'topics',
  title: 'Topics and consumer lag',
  description: 'What each topic takes in, and how far behind each group is.',
  variables: [
    variable('topic', 'Topic', 'kafka_topic_partitions'),
    variable('consumergroup', 'Group', 'kafka_consumergroup_members'),
  ],
  sections: { 'Consumer groups': lag, Transactions: transactions, Topics: sizes },
});
