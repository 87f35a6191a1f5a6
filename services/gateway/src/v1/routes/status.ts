import { KafkaError } from '@highwater/client';
import * as Type from 'typebox';
import { callerOf } from '../../auth/caller.ts';
import { ANY_USER, PUBLIC } from '../../auth/route-access.ts';
import { checkReadiness, type Clients } from '../../brokers/clients.ts';
import { unavailable } from '../../brokers/kafka-problem.ts';
import { type App, orNull } from '../../http/schemas.ts';
import { NoQuery, PROBLEMS, PUBLIC_PROBLEMS } from './shared.ts';

const Cluster = Type.Object(
  {
    id: orNull(Type.String()),
    brokers: Type.Array(
      Type.Object({
        id: Type.Integer(),
        host: Type.String(),
        port: Type.Integer(),
        rack: orNull(Type.String()),
      }),
    ),
  },
  { description: 'The cluster, and its brokers that are not fenced.' },
);

const tags = ['Status'];
const Status = Type.Object({ status: Type.String() }, { description: 'Yes.' });

const clusterSchema = {
  tags,
  operationId: 'describeCluster',
  summary: 'List the brokers that clients are sent to',
  querystring: NoQuery,
  response: { 200: Cluster, ...PROBLEMS },
};
const healthSchema = {
  tags,
  operationId: 'health',
  summary: 'Is the process alive?',
  security: [],
  response: { 200: Status },
};
const readySchema = {
  tags,
  operationId: 'readiness',
  summary: 'Should this gateway be sent requests?',
  description: 'Yes while it can serve reads. Whether writes succeed is told by GET /v1/cluster/health.',
  security: [],
  response: { 200: Status, ...PUBLIC_PROBLEMS },
};

export function addStatusRoutes(app: App, clients: Clients): void {
  app.get('/v1/cluster', { schema: clusterSchema, config: ANY_USER }, async (request) => {
    const cluster = await callerOf(request).brokers.admin.describeCluster();
    return { id: cluster.id, brokers: cluster.brokers.toSorted((a, b) => a.id - b.id) };
  });

  app.get('/healthz', { schema: healthSchema, config: PUBLIC }, () => ({ status: 'alive' }));

  app.get('/readyz', { schema: readySchema, config: PUBLIC }, async () => {
    await checkReadiness(clients).catch((error: unknown) => {
      throw error instanceof KafkaError ? unavailable(error) : error;
    });
    return { status: 'ready' };
  });
}
