import { once } from 'node:events';
import type { IncomingMessage, RequestListener, Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { BASIC_CHALLENGE, decodeBasic } from '../basic-login.ts';
import type { Logger } from '../logger.ts';
import { explainListenFailure } from '../operator-error.ts';
import type { TlsFiles, TlsParts } from '../tls-files.ts';
import type { LoginRefusal, NamedResource, Viewer, Visibility } from './audience.ts';
import type { Family } from './family.ts';
import { collector, METRICS_CONTENT_TYPE } from './scrape.ts';

/** A further one is closed. It is far above what scrapes and probes need, and too few to use up the descriptors. */
export const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;
/** A connection that is silent for this long is closed. It is longer than any scrape. */
export const IDLE_TIMEOUT_MS = 30_000;
const ROUTES = '/metrics, /healthz and /readyz';

/** What a service tells those who watch it. */
export interface Monitored {
  /** Why it cannot do its job now, or undefined if it can. */
  whyNotReady(): string | undefined | Promise<string | undefined>;
  metrics(): readonly Family[] | Promise<readonly Family[]>;
  /** Asked when series name topics or groups. A service that lacks it shows those series to nobody. */
  visibility?(viewer: Viewer, resources: readonly NamedResource[]): Promise<Visibility>;
}

export interface AdminServer {
  readonly address: { readonly host: string; readonly port: number };
  close(): Promise<void>;
}

interface Answer {
  readonly status: number;
  readonly body: string;
  readonly headers?: Readonly<Record<string, string>>;
}

const REFUSALS: Readonly<Record<LoginRefusal, Answer>> = {
  wrong: {
    status: 401,
    body: 'The user name or password is wrong.\n',
    headers: { 'www-authenticate': BASIC_CHALLENGE },
  },
  throttled: {
    status: 429,
    body: 'Too many logins have failed or are in progress. Check the user name and password, and try again later.\n',
  },
};

/** Serves a service's health, readiness and metrics over HTTP, or HTTPS if `tls` has a certificate. Port 0 picks a free one. */
export async function startAdminServer(
  listen: AdminServer['address'],
  service: Monitored,
  logger: Logger,
  tls?: TlsFiles,
): Promise<AdminServer> {
  const scrape = scrapeHandler(service);
  const server = await createServer(tls, (request, response) => {
    const send = ({ status, body, headers }: Answer): void => {
      const type = 'text/plain; charset=utf-8';
      const defaults = { 'content-type': type, 'x-content-type-options': 'nosniff' };
      response.writeHead(status, { ...defaults, ...headers }).end(body);
    };
    answer(request, service, scrape).then(send, (err: unknown) => {
      logger.error({ err }, 'a health or metrics request failed');
      send({ status: 500, body: "The request failed. The service's log says why.\n" });
    });
  });
  // Node's own list of connections lacks those that are still in their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_TIMEOUT_MS;
  await explainListenFailure('health and metrics', listen, () => once(server.listen(listen), 'listening'));
  server.on('error', (err) => logger.warn({ err }, 'could not accept a connection for health and metrics'));
  return {
    address: { host: listen.host, port: (server.address() as AddressInfo).port },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}

/** The modules are loaded here, since a broker without this server has no other use for them. */
async function createServer(tls: TlsFiles | undefined, onRequest: RequestListener): Promise<Server> {
  const timeouts = { headersTimeout: REQUEST_TIMEOUT_MS, requestTimeout: REQUEST_TIMEOUT_MS };
  if (!tls?.hasCertificate) return (await import('node:http')).createServer(timeouts, onRequest);
  const https = await import('node:https');
  const identity = ({ cert, key }: TlsParts): object => ({ cert, key, minVersion: 'TLSv1.2' });
  const options = { ...timeouts, ...identity(tls.current), handshakeTimeout: REQUEST_TIMEOUT_MS };
  const server = https.createServer(options, onRequest);
  const unsubscribe = tls.subscribe((pems) => server.setSecureContext(identity(pems)));
  return server.on('close', unsubscribe);
}

function scrapeHandler(service: Monitored): (request: IncomingMessage) => Promise<Answer> {
  const collect = collector(() => service.metrics());
  /** A connection has one login in progress at most, or pipelined requests would queue them without bound. */
  const loggingIn = new WeakSet<Socket>();
  const visibilityOf = async (
    { socket, headers }: IncomingMessage,
    resources: readonly NamedResource[],
  ): Promise<Visibility> => {
    if (resources.length === 0 || service.visibility === undefined) return [];
    const viewer: Viewer = {
      address: { host: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 },
      get isOpen() {
        return !socket.destroyed;
      },
      credentials: decodeBasic(headers.authorization ?? ''),
    };
    if (loggingIn.has(socket)) return 'throttled';
    loggingIn.add(socket);
    return service.visibility(viewer, resources).finally(() => loggingIn.delete(socket));
  };
  return async (request) => {
    const collected = await collect();
    const visible = await visibilityOf(request, collected.resources);
    if (typeof visible === 'string') return REFUSALS[visible];
    const body = await collected.textFor(visible);
    return { status: 200, body, headers: { 'content-type': METRICS_CONTENT_TYPE } };
  };
}

async function answer(
  request: IncomingMessage,
  service: Monitored,
  scrape: (request: IncomingMessage) => Promise<Answer>,
): Promise<Answer> {
  const { method, url = '' } = request;
  if (method !== 'GET' && method !== 'HEAD')
    return { status: 405, body: `Use GET on ${ROUTES}.\n`, headers: { allow: 'GET, HEAD' } };
  switch (url.split('?')[0]) {
    case '/metrics':
      return scrape(request);
    case '/healthz':
      return { status: 200, body: 'alive\n' };
    case '/readyz': {
      const reason = await service.whyNotReady();
      return reason === undefined ? { status: 200, body: 'ready\n' } : { status: 503, body: `${reason}\n` };
    }
    default:
      return { status: 404, body: `This port serves ${ROUTES}.\n` };
  }
}
