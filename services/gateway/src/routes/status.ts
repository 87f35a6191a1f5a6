import { KafkaError } from '@highwater/client';
import * as Type from 'typebox';
import { callerOf } from '../auth/caller.ts';
import { ANY_USER, PUBLIC } from '../auth/route-access.ts';
import { unavailable } from '../brokers/kafka-problem.ts';
import { isV2Request } from '../v2/errors.ts';
import { baseUrl } from '../v2/http.ts';
import { PLAIN_TYPE } from '../v2/media.ts';
import { type App, NoQuery, PROBLEMS, PUBLIC_PROBLEMS, type RouteContext } from './shared.ts';

const Cluster = Type.Object(
  {
    id: Type.Union([Type.String(), Type.Null()]),
    brokers: Type.Array(
      Type.Object({
        id: Type.Integer(),
        host: Type.String(),
        port: Type.Integer(),
        rack: Type.Union([Type.String(), Type.Null()]),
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

export function addStatusRoutes(app: App, { checkReady }: RouteContext): void {
  app.get('/v1/cluster', { schema: clusterSchema, config: ANY_USER }, async (request) => {
    const cluster = await callerOf(request).brokers.admin.describeCluster();
    return { id: cluster.id, brokers: cluster.brokers.toSorted((a, b) => a.id - b.id) };
  });

  app.get('/healthz', { schema: healthSchema, config: PUBLIC }, () => ({ status: 'alive' }));

  app.get('/readyz', { schema: readySchema, config: PUBLIC }, async () => {
    await checkReady().catch((error: unknown) => {
      throw error instanceof KafkaError ? unavailable(error) : error;
    });
    return { status: 'ready' };
  });

  app.get('/', { schema: { hide: true }, config: PUBLIC }, (request, reply) => {
    if (isV2Request(request.raw)) {
      reply.type(PLAIN_TYPE).send(Buffer.from('{}'));
      return;
    }
    reply.header('vary', [reply.getHeader('vary') ?? [], 'Accept'].flat().join(', '));
    if (request.headers.accept?.includes('text/html') === true) {
      // Relative, so that a proxy's path prefix is kept.
      reply.redirect('console');
      return;
    }
    const base = baseUrl(request);
    const index = {
      name: 'Highwater',
      console: `${base}/console`,
      docs: `${base}/docs`,
      openapi: `${base}/openapi.json`,
      topics: `${base}/v1/topics`,
      cluster: `${base}/v1/cluster`,
      produce: `curl ${base}/v1/topics/greetings/records -H content-type:text/plain -d hello`,
      read: `curl ${base}/v1/topics/greetings/records`,
    };
    reply.type('application/json; charset=utf-8').send(`${JSON.stringify(index, null, 2)}\n`);
  });
}
