import type { ServerResponse } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { type Caller, callerOf } from '../auth/caller.ts';
import type { RouteAccess } from '../auth/route-access.ts';
import { parseOptions } from '../http/json-body.ts';
import { charsetOf, RECORD_HEADERS } from '../http/media-type.ts';
import type { RawQuery } from '../http/query-string.ts';
import { readBody } from '../http/request-body.ts';
import type { App } from '../http/schemas.ts';
import type { Traffic } from '../http/traffic.ts';
import { MAX_OPTIONS_BODY_BYTES } from '../limits.ts';
import { quote } from '../problem.ts';
import { V2Error } from './errors.ts';
import { answerType, checkOptionsType } from './media.ts';

export type Method = 'GET' | 'POST' | 'DELETE';

/** Path parameters. A handler names only those that its path has. */
export type Params = Readonly<Record<'topic' | 'partition' | 'group' | 'instance', string>>;

/** Resolves with a value to send as JSON, with JSON in a buffer, or with nothing for a 204. */
export type Handler = (caller: Caller, params: Params, reply: FastifyReply) => Promise<unknown>;

/**
 * These routes stay out of the OpenAPI document: the interface is Confluent's to define, and it has a GET with a
 * body. Fastify's automatic HEAD is off, because a HEAD of a poll would use up records.
 */
export function addRoute(app: App, method: Method, url: string, config: RouteAccess, handle: Handler): void {
  app.route({
    method,
    url,
    config,
    schema: { hide: true },
    exposeHeadRoute: false,
    handler: async (request, reply) => {
      reply.type(answerType(request.headers.accept));
      reply.headers(RECORD_HEADERS);
      const answer = await handle(callerOf(request), request.params as Params, reply);
      if (answer === undefined) return reply.code(204).send();
      // Given a string, Fastify would add a charset to the type, which some clients compare whole.
      return reply.send(Buffer.isBuffer(answer) ? answer : Buffer.from(JSON.stringify(answer)));
    },
  });
}

/** The JSON body of any method, or undefined if there is none. */
export async function readOptions(reply: FastifyReply, traffic: Traffic): Promise<unknown> {
  const contentType = reply.request.headers['content-type'];
  const body = await readBody(reply, traffic, MAX_OPTIONS_BODY_BYTES);
  if (body.length > 0) checkOptionsType(contentType);
  return parseOptions(body, charsetOf(contentType));
}

/** Resolves once the answer has left, with whether it was a 200 and all of it was handed to a live connection. */
export function whenSent(response: ServerResponse): Promise<boolean> {
  const { socket } = response.req;
  return new Promise((resolve) => {
    const end = (): void => {
      socket.off('close', end);
      resolve(!socket.destroyed && socket.errored === null && response.statusCode === 200);
    };
    if (socket.destroyed) resolve(false);
    socket.once('close', end);
    // Ahead of Node's own listener, which may close the connection.
    response.prependOnceListener('finish', end);
  });
}

/** A query parameter that is a whole number. Clients send -1 to mean the default, so that gives undefined too. */
export function queryNumber(request: FastifyRequest, name: string): number | undefined {
  const text = (request.query as RawQuery)[name]?.[0];
  if (text === undefined || text === '') return undefined;
  if (text === null || !/^-?\d{1,20}$/.test(text)) {
    throw new V2Error(422, `The query parameter "${name}" is ${quote(text ?? '')}. Give a whole number.`);
  }
  return text.startsWith('-') ? undefined : Math.min(Number(text), Number.MAX_SAFE_INTEGER);
}

/** The URL of the gateway as the caller sees it, which behind a proxy only that proxy can tell. */
export function baseUrl({ headers, protocol, host, socket }: FastifyRequest): string {
  const forwarded = (name: string, shape: RegExp): string | undefined => {
    const legacy = String(headers[`x-forwarded-${name}`] ?? '').split(',')[0];
    const standard = new RegExp(`(?:^|;)\\s*${name}="?([^";]*)`, 'i').exec(
      headers.forwarded?.split(',')[0] ?? '',
    );
    const value = (standard?.[1] ?? legacy ?? '').trim();
    return shape.test(value) ? value : undefined;
  };
  const { localAddress = '', localPort = 0 } = socket;
  const local = `${localAddress.includes(':') ? `[${localAddress}]` : localAddress}:${localPort}`;
  const scheme = forwarded('proto', /^https?$/i)?.toLowerCase() ?? protocol;
  const authority = forwarded('host', /^[\w.:[\]-]+$/) ?? (host === '' ? local : host);
  const prefix = forwarded('prefix', /^\/[\w.~%/-]*$/) ?? '';
  return `${scheme}://${authority}${prefix.endsWith('/') ? prefix.slice(0, -1) : prefix}`;
}
