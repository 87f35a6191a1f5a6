import { graph, page, variable } from './parts.ts';
import { processPanels } from './process.ts';
import { quantile, rate } from './promql.ts';

const matchers = 'job="highwater-broker", instance=~"$instance"';
const chosen = `{${matchers}}`;
const each = (metric: string): string => `sum by (instance) (${metric}${chosen})`;
const eachRate = (metric: string): string => rate(`${metric}${chosen}`, 'instance');
const requests = 'highwater_broker_request_duration_seconds';

const traffic = [
  [
    graph({
      title: 'Bytes in',
      description: 'Record batches from producers, on the partitions that each broker leads.',
      unit: 'binBps',
      queries: { '{{instance}}': eachRate('highwater_broker_produced_bytes_total') },
    }),
    graph({
      title: 'Bytes out',
      description: 'Record batches sent to consumers and to followers.',
      unit: 'binBps',
      queries: {
        '{{instance}} to consumers': eachRate('highwater_broker_consumed_bytes_total'),
        '{{instance}} to followers': eachRate('highwater_broker_replicated_bytes_total'),
      },
    }),
    graph({
      title: 'Zero-copy',
      description: 'Bytes sent by sendfile, and bytes copied. Ranges under 16 KiB are cheaper to copy.',
      unit: 'binBps',
      queries: { '{{path}}': rate(`highwater_broker_sent_record_bytes_total${chosen}`, 'path') },
    }),
  ],
  [
    graph({
      title: 'Requests',
      description: "Requests per second, by Kafka's name for the API. Fetch includes followers.",
      unit: 'reqps',
      queries: { '{{api}}': rate(`${requests}_count${chosen}`, 'api') },
    }),
    graph({
      title: 'Produce and commit latency, p99',
      description:
        'From request to reply, with the wait for followers. Fetches wait on purpose, and are left out.',
      unit: 's',
      queries: {
        '{{instance}} {{api}}': quantile(
          0.99,
          requests,
          `{${matchers}, api=~"Produce|OffsetCommit"}`,
          'instance, api',
        ),
      },
    }),
    graph({
      title: 'Refusals',
      description:
        'Partitions per second refused in a Produce or Fetch. A burst is normal when leaders move.',
      unit: 'cps',
      queries: {
        '{{api}} {{error}}':
          rate(`highwater_broker_partition_errors_total${chosen}`, 'api, error') +
          ' or on () label_replace(vector(0), "error", "none", "", "")',
      },
    }),
  ],
  [
    graph({
      title: 'Connections',
      description: "Open connections on all listeners, followers' included.",
      unit: 'short',
      isStepped: true,
      queries: { '{{instance}}': each('highwater_broker_connections') },
    }),
    graph({
      title: 'Refused logins and denials',
      description:
        'Logins with a wrong name or password, and operations that a user had no permission for, per second.',
      unit: 'cps',
      queries: {
        '{{instance}} refused logins': eachRate('highwater_broker_refused_logins_total'),
        '{{instance}} denied operations': eachRate('highwater_broker_denied_operations_total'),
      },
    }),
    graph({
      title: 'Partitions led',
      description: 'Leaders serve all reads and writes, so these should be about even.',
      unit: 'short',
      isStepped: true,
      queries: { '{{instance}}': each('highwater_broker_leader_partitions') },
    }),
    graph({
      title: 'Replicas out of service',
      description: 'Replicas that are damaged, or closed after a disk error.',
      unit: 'none',
      levels: ['green', [1, 'red']],
      isStepped: true,
      queries: { '{{instance}}': each('highwater_broker_offline_replicas') },
    }),
  ],
];

const disk = [
  [
    graph({
      title: 'Free disk',
      description: "The share of room left on the volume of each broker's data folder.",
      unit: 'percentunit',
      levels: ['red', [0.15, 'orange']],
      queries: {
        '{{instance}}': `${each('highwater_broker_disk_free_bytes')} / ${each('highwater_broker_disk_size_bytes')}`,
      },
    }),
    graph({
      title: 'Log size',
      description: 'The segments of all the replicas that each broker holds.',
      unit: 'bytes',
      queries: { '{{instance}}': each('highwater_replica_log_size_bytes') },
    }),
    graph({
      title: 'fsync time, p99',
      description: 'Syncs run in the background, now and then, unless a topic sets flush.messages.',
      unit: 's',
      levels: ['green', [1, 'orange']],
      queries: {
        '{{instance}}': quantile(0.99, 'highwater_broker_fsync_duration_seconds', chosen, 'instance'),
      },
    }),
    graph({
      title: 'Not yet synced',
      description: 'Bytes that are only in the page cache. At log.max.unflushed.bytes, writers wait.',
      unit: 'bytes',
      queries: { '{{instance}}': each('highwater_broker_unflushed_bytes') },
    }),
  ],
];

export const brokers = page({
  name: 'brokers',
  title: 'Brokers',
  description: "Each broker's traffic, disk and headroom.",
  variables: [variable('instance', 'Broker', 'up{job="highwater-broker"}')],
  sections: { Traffic: traffic, Disk: disk, Process: processPanels(chosen) },
});
