import type { Environment } from '@highwater/client';
import { type Capacity, type Logger, NOMINAL_CAPACITY } from '@highwater/runtime';
import type { FastifyInstance } from 'fastify';
import { boundsFor } from './bounds.ts';
import { Brokers } from './brokers/brokers.ts';
import { Connections } from './http/connections.ts';
import { countListings, guardEntrance } from './http/guards.ts';
import { createServer } from './http/server.ts';
import { type SiteOptions, SitePolicy } from './http/site-policy.ts';
import { Traffic } from './http/traffic.ts';
import { type IdempotencyOptions, KeyedProducer } from './idempotency/keyed-producer.ts';
import { DRAIN_TIMEOUT_MS } from './limits.ts';
import { GatewayMetrics } from './metrics.ts';
import { addDocsRoutes } from './routes/docs.ts';
import { addGroupWorkRoutes } from './routes/group-work.ts';
import { addGroupRoutes } from './routes/groups.ts';
import { addProduceRoute } from './routes/produce.ts';
import { addReadRoutes } from './routes/read.ts';
import { addStatusRoutes } from './routes/status.ts';
import { addTopicRoutes } from './routes/topics.ts';
import { openSharedStore, type StoreOptions } from './store/open-store.ts';
import { addV2ConsumerRoutes } from './v2/consumer-routes.ts';
import { addV2TopicRoutes } from './v2/topic-routes.ts';

export interface AppOptions extends SiteOptions, StoreOptions, IdempotencyOptions {
  /** Brokers to ask first, as `host:port,host:port`. They need not be up yet. */
  readonly bootstrap: string;
  /** Given if the brokers are reached by TLS. */
  readonly clusterNetwork?: Environment['network'] | undefined;
  readonly capacity?: Capacity;
  readonly logger: Logger;
}

export interface GatewayApp {
  readonly server: FastifyInstance;
  /** Lets the requests in progress finish, then closes every connection. Safe to call again. */
  readonly close: () => Promise<void>;
}

/** Assembles the gateway without listening or connecting. */
export function buildApp(options: AppOptions): GatewayApp {
  const { bootstrap, logger } = options;
  const policy = new SitePolicy(options);
  const store = openSharedStore(options, logger);
  const bounds = boundsFor(options.capacity ?? NOMINAL_CAPACITY);
  const brokers = new Brokers(bootstrap, bounds, options.clusterNetwork);
  const keyed = new KeyedProducer(brokers, store, options, logger);
  const traffic = new Traffic(bounds);

  const server = createServer(logger);
  const metrics = new GatewayMetrics(server, brokers.cluster);
  server.addHook('onRequest', guardEntrance(policy, traffic));
  server.addHook('onSend', countListings(traffic));
  Connections.bound(server.server, traffic);
  metrics.addRoute(server, { store, traffic });
  addDocsRoutes(server, logger);
  for (const addRoutes of [
    addProduceRoute,
    addReadRoutes,
    addGroupWorkRoutes,
    addGroupRoutes,
    addTopicRoutes,
    addStatusRoutes,
    addV2TopicRoutes,
    addV2ConsumerRoutes,
  ]) {
    addRoutes(server, { brokers, keyed, store, traffic }, logger);
  }

  const shutDown = async (): Promise<void> => {
    await traffic.drain(DRAIN_TIMEOUT_MS);
    await server.close();
    await brokers.close();
    store.close();
  };
  let closing: Promise<void> | undefined;
  return { server, close: () => (closing ??= shutDown()) };
}
