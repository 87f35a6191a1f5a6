import type { Logger, TlsFiles } from '@highwater/runtime';
import type { Clock } from '@highwater/runtime/core';
import Fastify, { type FastifyInstance, type FastifyServerOptions } from 'fastify';
import { httpsOptions, tendHttps } from '../http/https.ts';
import { parseQueryString } from '../http/query-string.ts';
import { compileValidator } from '../http/validation.ts';
import {
  DEFAULT_IDLE_CONNECTION_MS,
  MAX_HEAD_BYTES,
  MAX_HTTP_HEADERS,
  UPLOAD_TIMEOUT_MS,
} from '../limits.ts';
import { answerClientError, answerErrors, answerRouterError } from './error-answers.ts';

type Compilers = NonNullable<FastifyServerOptions['schemaController']>['compilersFactory'];

/**
 * Naming both keeps Fastify from loading Ajv and fast-json-stringify, which would triple its start-up time.
 * Fastify types these factories as those two libraries' own, hence the cast.
 */
const compilersFactory = {
  buildValidator: () => compileValidator,
  buildSerializer: () => () => JSON.stringify,
} as unknown as Compilers;

const HTTP_OPTIONS = {
  maxHeaderSize: MAX_HEAD_BYTES,
  // Node's own refusal has no body, so `admitRequests` makes this check.
  requireHostHeader: false,
  headersTimeout: UPLOAD_TIMEOUT_MS,
  connectionsCheckingInterval: 5_000,
};

/** Fastify with the gateway's bounds, validation and error answers, and no routes. It speaks HTTPS if `tls` has a certificate. */
export function createServer(
  clock: Clock,
  logger: Logger,
  tls?: TlsFiles,
  keepAliveMs = DEFAULT_IDLE_CONNECTION_MS,
): FastifyInstance {
  const app = Fastify({
    schemaController: { compilersFactory },
    routerOptions: {
      querystringParser: parseQueryString,
      ignoreTrailingSlash: true,
      // So that an overlong topic name reaches the check that can explain it.
      maxParamLength: MAX_HEAD_BYTES,
    },
    ...(tls?.hasCertificate ? { https: { ...HTTP_OPTIONS, ...httpsOptions(tls) } } : { http: HTTP_OPTIONS }),
    keepAliveTimeout: keepAliveMs,
    requestTimeout: UPLOAD_TIMEOUT_MS,
    // Longer than any request may take, so it only ends connections whose client has stopped reading.
    connectionTimeout: UPLOAD_TIMEOUT_MS + 10_000,
    // Requests are drained before Fastify is closed, and refused meanwhile in the gateway's own words.
    forceCloseConnections: true,
    return503OnClosing: false,
    frameworkErrors: answerRouterError,
    clientErrorHandler: answerClientError,
  });
  // Node drops further headers in silence, so it keeps enough for `admitRequests` to notice.
  app.server.maxHeadersCount = MAX_HTTP_HEADERS + 1;
  if (tls?.hasCertificate) tendHttps(app, tls);
  // Routes read their own bodies, once they have checked all that comes before.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, _payload, done) => done(null));
  answerErrors(app, clock, logger);
  return app;
}
