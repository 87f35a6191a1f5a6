import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { createLogger } from '@highwater/runtime';
import type { FastifyInstance } from 'fastify';
import { buildApp } from '../../services/gateway/src/app.ts';

/** Every route, as `METHOD /path`. Fastify announces each new instance, in time to hear of its first route. */
export async function routeTable(): Promise<string[]> {
  const routes: string[] = [];
  const watch = (message: unknown) =>
    (message as { fastify: FastifyInstance }).fastify.addHook('onRoute', ({ method, url }) => {
      routes.push(...[method].flat().map((each) => `${each} ${url}`));
    });
  subscribe('fastify.initialization', watch);
  const app = buildApp({ bootstrap: '127.0.0.1:1', logger: createLogger({ level: 'error' }) });
  unsubscribe('fastify.initialization', watch);
  await app.server.ready();
  await app.close();
  return [...new Set(routes.map((route) => route.replace(/(?<=\S)\/$/, '')))];
}
