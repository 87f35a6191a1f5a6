import type { FastifyInstance } from 'fastify';
import { PUBLIC } from '../auth/route-access.ts';
import { isV2Request } from '../v2/errors.ts';
import { baseUrl } from '../v2/http.ts';
import { PLAIN_TYPE } from '../v2/media.ts';

/** `GET /` answers a REST Proxy client, a browser and a person with curl, each in their own way. */
export function addRootRoute(app: FastifyInstance): void {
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
