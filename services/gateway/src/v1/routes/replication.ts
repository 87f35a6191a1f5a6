/** The routes that show how well records are replicated. A broker that is down or frozen fails neither. */
import {
  BROKER_STATES,
  HEALTH_STATUSES,
  healthOf,
  judgeTopics,
  observeCluster,
  PARTITION_PROBLEMS,
  peekReplicas,
} from '@highwater/client';
import * as Type from 'typebox';
import { callerOf } from '../../auth/caller.ts';
import { ANY_USER, DESCRIBE_TOPIC } from '../../auth/route-access.ts';
import { type App, CLOSED, oneOf, optionalInteger, orNull, partitionNumber } from '../../http/schemas.ts';
import {
  DEFAULT_LISTED_PARTITIONS,
  MAX_LISTED_PARTITIONS,
  MAX_UNHEALTHY_PARTITIONS,
  REPLICA_PATIENCE_MS,
} from '../../limits.ts';
import { NoQuery, PROBLEMS, TopicParams } from './shared.ts';

const Leader = orNull(Type.Integer(), 'Null while there is none.');
const ReplicaOffset = orNull(
  Type.Integer(),
  `Null if its broker is down, or has not told it within ${REPLICA_PATIENCE_MS} ms.`,
);

const IF_UNKNOWN = 'Null if the brokers do not say.';
const PartitionProblem = oneOf(
  [...PARTITION_PROBLEMS],
  'With all but under_replicated, writes at acks=all fail.',
);

export const ReadableOffset = orNull(
  Type.Integer(),
  'The records below it can be read now. It is the high watermark, unless a new leader has too few replicas in sync to know that.',
);

export const TROUBLE_COUNTS = {
  underReplicatedCount: Type.Integer({
    description: 'Partitions that have a leader, and a replica outside the ISR.',
  }),
  offlineCount: Type.Integer({ description: 'Partitions that have no leader.' }),
  underMinIsrCount: orNull(
    Type.Integer(),
    `The under-replicated ones whose ISR is below min.insync.replicas. ${IF_UNKNOWN}`,
  ),
  unwritableCount: orNull(
    Type.Integer(),
    `Partitions where writes at acks=all fail, for whatever reason. ${IF_UNKNOWN}`,
  ),
};

const Health = Type.Object(
  {
    id: orNull(Type.String(), "The cluster's id."),
    status: oneOf(
      [...HEALTH_STATUSES],
      'failing: some writes or changes are refused. degraded: something else is wrong.',
    ),
    isHealthy: Type.Boolean(),
    summary: Type.String({ description: 'The worst finding, for people.' }),
    problems: Type.Array(Type.String(), { description: 'Causes and what is not known, for people.' }),
    hasActiveController: orNull(Type.Boolean(), `Whether a broker hears from one. ${IF_UNKNOWN}`),
    featureLevel: orNull(Type.Integer(), IF_UNKNOWN),
    brokers: Type.Array(
      Type.Object({
        id: Type.Integer(),
        state: oneOf(
          [...BROKER_STATES],
          'down: fenced by the controller. unreachable: not fenced, but it did not answer.',
        ),
        isLive: Type.Boolean({ description: 'Whether it is up.' }),
        host: orNull(Type.String(), IF_UNKNOWN),
        port: orNull(Type.Integer(), IF_UNKNOWN),
        rack: orNull(Type.String(), 'Null if it has none, or the brokers do not say.'),
        isDiskFull: orNull(Type.Boolean(), 'Null if it does not say.'),
        leaderCount: Type.Integer({ description: 'Partitions that it leads.' }),
        replicaCount: Type.Integer({ description: 'Replicas that it holds.' }),
        inSyncCount: Type.Integer({ description: 'Of those, the ones in the ISR.' }),
      }),
      { description: 'Every broker that has joined the cluster and has not been retired.' },
    ),
    topicCount: Type.Integer({
      description: "Without the brokers' internal topics, which all else includes.",
    }),
    partitionCount: Type.Integer(),
    ...TROUBLE_COUNTS,
    unhealthyCount: Type.Integer({ description: 'Partitions that have any problem.' }),
    unhealthyPartitions: Type.Array(
      Type.Object({
        topic: Type.String(),
        partition: Type.Integer(),
        leader: Leader,
        replicas: Type.Array(Type.Integer()),
        isr: Type.Array(Type.Integer()),
        isUnderMinIsr: orNull(Type.Boolean(), IF_UNKNOWN),
        problem: PartitionProblem,
      }),
      { description: `The worst first, ${MAX_UNHEALTHY_PARTITIONS} at most.` },
    ),
  },
  { description: 'The health of the controller, the brokers, and the topics that the user may describe.' },
);

const Replicas = Type.Object(
  {
    id: Type.String({ description: "The topic's id." }),
    partitionCount: Type.Integer({ description: 'Partitions in the whole topic.' }),
    partitions: Type.Array(
      Type.Object({
        partition: Type.Integer(),
        leader: Leader,
        leaderEpoch: Type.Integer(),
        problem: orNull(PartitionProblem, 'Null if it has none.'),
        startOffset: ReplicaOffset,
        highWatermark: ReplicaOffset,
        readableOffset: ReadableOffset,
        replicas: Type.Array(
          Type.Object({ broker: Type.Integer(), isInSync: Type.Boolean(), logEndOffset: ReplicaOffset }),
          { description: 'The preferred leader comes first.' },
        ),
      }),
    ),
  },
  { description: 'One page of partitions.' },
);

const healthSchema = {
  tags: ['Status'],
  operationId: 'describeClusterHealth',
  summary: 'Show whether the cluster takes writes, and what is wrong with it',
  querystring: NoQuery,
  response: { 200: Health, ...PROBLEMS },
};

const replicasSchema = {
  tags: ['Topics'],
  operationId: 'listReplicas',
  summary: "Show where each replica's log ends",
  params: TopicParams,
  querystring: Type.Object(
    {
      after: Type.Optional(partitionNumber('The last partition of the page before.')),
      limit: optionalInteger(
        1,
        MAX_LISTED_PARTITIONS,
        `The most partitions to return. Default ${DEFAULT_LISTED_PARTITIONS}.`,
      ),
    },
    CLOSED,
  ),
  response: { 200: Replicas, ...PROBLEMS },
};

export function addReplicationRoutes(app: App): void {
  app.get('/v1/cluster/health', { schema: healthSchema, config: ANY_USER }, async (request) => {
    const health = healthOf(await observeCluster(callerOf(request).brokers.cluster));
    return { ...health, unhealthyPartitions: health.unhealthyPartitions.slice(0, MAX_UNHEALTHY_PARTITIONS) };
  });

  app.get(
    '/v1/topics/:topic/replicas',
    { schema: replicasSchema, config: DESCRIBE_TOPIC },
    async (request) => {
      const { cluster } = callerOf(request).brokers;
      const { after = -1, limit = DEFAULT_LISTED_PARTITIONS } = request.query;
      const { name, id, partitions } = await cluster.topic(request.params.topic, { maxAgeMs: 0 });
      const page = partitions.slice(after + 1, after + 1 + limit);
      const [peeked, observation] = await Promise.all([
        peekReplicas(cluster, { topic: name, partitions: page, patienceMs: REPLICA_PATIENCE_MS }),
        observeCluster(cluster, { topics: [name], patienceMs: REPLICA_PATIENCE_MS }),
      ]);
      const [judged] = judgeTopics(observation);
      return {
        id,
        partitionCount: partitions.length,
        partitions: peeked.map((each) => ({
          ...each,
          problem: judged?.partitions[each.partition]?.problem ?? null,
        })),
      };
    },
  );
}
