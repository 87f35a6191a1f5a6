/** The routes that show how well records are replicated. A broker that is down or frozen fails neither. */
import { healthOf, peekReplicas } from '@highwater/client';
import * as Type from 'typebox';
import { callerOf } from '../auth/caller.ts';
import { ANY_USER, DESCRIBE_TOPIC } from '../auth/route-access.ts';
import {
  DEFAULT_LISTED_PARTITIONS,
  MAX_LISTED_PARTITIONS,
  MAX_UNHEALTHY_PARTITIONS,
  REPLICA_PATIENCE_MS,
} from '../limits.ts';
import {
  type App,
  CLOSED,
  NoQuery,
  partitionNumber,
  PROBLEMS,
  TopicParams,
  TROUBLE_COUNTS,
} from './shared.ts';

const Leader = Type.Union([Type.Integer(), Type.Null()], { description: 'Null while there is none.' });
const IfAnswered = Type.Union([Type.Integer(), Type.Null()], {
  description: `Null if its broker is down, or has not told it within ${REPLICA_PATIENCE_MS} ms.`,
});

const Health = Type.Object(
  {
    brokers: Type.Array(
      Type.Object({
        id: Type.Integer(),
        isLive: Type.Boolean(),
        leaderCount: Type.Integer({ description: 'Partitions that it leads.' }),
        replicaCount: Type.Integer({ description: 'Replicas that it holds.' }),
        inSyncCount: Type.Integer({ description: 'Of those, the ones in the ISR.' }),
      }),
      { description: 'The live brokers, and those that are down but hold replicas.' },
    ),
    topicCount: Type.Integer({
      description: "Without the brokers' internal topics, which all else includes.",
    }),
    partitionCount: Type.Integer(),
    ...TROUBLE_COUNTS,
    unhealthyPartitions: Type.Array(
      Type.Object({
        topic: Type.String(),
        partition: Type.Integer(),
        leader: Leader,
        replicas: Type.Array(Type.Integer()),
        isr: Type.Array(Type.Integer()),
      }),
      { description: `The offline ones, then the under-replicated, ${MAX_UNHEALTHY_PARTITIONS} at most.` },
    ),
  },
  { description: 'The health of the topics that the user may describe, and of their brokers.' },
);

const Replicas = Type.Object(
  {
    id: Type.String({ description: "The topic's." }),
    partitionCount: Type.Integer({ description: 'Of the whole topic.' }),
    partitions: Type.Array(
      Type.Object({
        partition: Type.Integer(),
        leader: Leader,
        leaderEpoch: Type.Integer(),
        startOffset: IfAnswered,
        highWatermark: IfAnswered,
        replicas: Type.Array(
          Type.Object({ broker: Type.Integer(), isInSync: Type.Boolean(), logEndOffset: IfAnswered }),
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
  summary: 'Show brokers that are down, and partitions that are offline or under-replicated',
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
      limit: Type.Optional(
        Type.Integer({
          minimum: 1,
          maximum: MAX_LISTED_PARTITIONS,
          description: `The most partitions to return. Default ${DEFAULT_LISTED_PARTITIONS}.`,
        }),
      ),
    },
    CLOSED,
  ),
  response: { 200: Replicas, ...PROBLEMS },
};

export function addReplicationRoutes(app: App): void {
  app.get('/v1/cluster/health', { schema: healthSchema, config: ANY_USER }, async (request) => {
    const { admin, cluster } = callerOf(request).brokers;
    const topics = await admin.describeTopics();
    const health = healthOf(cluster.cachedBrokers, topics);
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
      return {
        id,
        partitionCount: partitions.length,
        partitions: await peekReplicas(cluster, {
          topic: name,
          partitions: page,
          patienceMs: REPLICA_PATIENCE_MS,
        }),
      };
    },
  );
}
