import type { ServerResponse } from 'node:http';
import { KafkaError } from '@highwater/client';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { kafkaProblem } from '../../brokers/kafka-problem.ts';
import { prefersEvents } from '../../http/media-type.ts';
import { Problem } from '../../problem.ts';
import { problemEvent, RETRY_FIELD } from './events.ts';

const STREAM_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // `no-transform` keeps proxies from compressing, and the next header keeps nginx from buffering.
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
  'x-content-type-options': 'nosniff',
};

export function wantsStream({ method, headers }: FastifyRequest): boolean {
  return method !== 'HEAD' && headers.accept !== undefined && prefersEvents(headers.accept);
}

export function lastEventId({ headers }: FastifyRequest): string | undefined {
  const id = headers['last-event-id'];
  return typeof id === 'string' && id !== '' ? id : undefined;
}

/** Takes the response out of Fastify's hands, with the headers that hooks have set, such as those of CORS. */
export function takeOver(reply: FastifyReply): ServerResponse {
  const response = reply.headers(STREAM_HEADERS).hijack().raw;
  for (const [name, value] of Object.entries(reply.getHeaders())) {
    if (value !== undefined) response.setHeader(name, value);
  }
  return response;
}

/**
 * An error handler. An EventSource gives up for good on any status but 200, so one that is resuming hears of a
 * passing failure in an event, and comes back by itself.
 */
export function keepResuming(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const problem = asProblem(error);
  if (problem?.retriable !== true || !wantsStream(request) || lastEventId(request) === undefined) throw error;
  // A new connection lets a load balancer choose another gateway.
  reply.code(200).headers(STREAM_HEADERS).header('connection', 'close');
  reply.send(RETRY_FIELD + problemEvent(problem));
}

/** Undefined for a fault in the gateway itself. */
export function asProblem(error: unknown): Problem | undefined {
  if (error instanceof KafkaError) return kafkaProblem(error);
  return error instanceof Problem ? error : undefined;
}
