import type { ServerResponse } from 'node:http';
import type { Logger } from '@highwater/runtime';
import type { Clock, Timer } from '@highwater/runtime/core';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { revocationOf } from '../../auth/caller.ts';
import { asProblem } from '../../brokers/kafka-problem.ts';
import { prefersEvents } from '../../http/media-type.ts';
import { Problem } from '../../problem.ts';
import type { EventPage, StreamPosition } from './event-reader.ts';
import { problemEvent, RETRY_FIELD, RETRY_MS } from './events.ts';
import type { SharedReads, Subscriber } from './shared-reads.ts';

/**
 * One open stream. It asks for the next page only when the client has taken the last, so a slow client holds one
 * page and no more. It makes no promise or closure for a page: with thousands of streams, those would live just
 * long enough to reach the old heap, which would then grow to several times its size.
 */
export class EventStream implements Subscriber {
  readonly #response: ServerResponse;
  readonly #sharedReads: SharedReads;
  readonly #clock: Clock;
  readonly #logger: Logger;
  #position: StreamPosition;
  #onSent: (() => void) | undefined;
  #isFailing = false;
  #retry: Timer | undefined;
  #isEnded = false;

  constructor(
    response: ServerResponse,
    position: StreamPosition,
    sharedReads: SharedReads,
    clock: Clock,
    logger: Logger,
  ) {
    this.#response = response;
    this.#position = position;
    this.#sharedReads = sharedReads;
    this.#clock = clock;
    this.#logger = logger;
  }

  /** Sends `opening`, and then events until the signal aborts or the position is lost. */
  start(opening: Buffer | string, signal: AbortSignal): void {
    signal.addEventListener('abort', () => this.#stop(revocationOf(signal)));
    this.#send(opening);
    if (signal.aborted) this.#stop(revocationOf(signal));
  }

  onPage({ events, to }: EventPage, done: () => void): void {
    this.#position = to;
    this.#onSent = done;
    this.#isFailing = false;
    this.#send(events);
  }

  onFailure(error: unknown): void {
    const problem = asProblem(error);
    if (problem === undefined)
      this.#logger.error({ err: error, topic: this.#position.options.topic }, 'A stream failed');
    if (problem?.retriable === true) {
      this.#isFailing = true;
      this.#send(problemEvent(problem));
    } else {
      this.#isEnded = true;
      this.#response.end(problem && problemEvent(problem));
    }
  }

  #send(events: Buffer | string): void {
    if (this.#response.write(events)) this.#goOn();
    else this.#response.once('drain', this.#goOn);
  }

  readonly #goOn = (): void => {
    this.#release();
    if (this.#isEnded) return;
    if (this.#isFailing)
      this.#retry = this.#clock.schedule(RETRY_MS, () => this.#sharedReads.join(this.#position, this));
    else this.#sharedReads.join(this.#position, this);
  };

  #release(): void {
    this.#onSent?.();
    this.#onSent = undefined;
  }

  /** The client has gone, the gateway is closing, or the caller's access has been revoked. */
  #stop(revocation: Problem | undefined): void {
    const lastEvent = this.#isEnded ? undefined : revocation && problemEvent(revocation);
    this.#isEnded = true;
    this.#sharedReads.leave(this.#position, this);
    this.#release();
    this.#retry?.cancel();
    // A client that is behind must not hold up a shutdown. It drops the event that was cut, and resumes before it.
    if (this.#response.writableNeedDrain) this.#response.destroy();
    else this.#response.end(lastEvent);
  }
}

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
