import type { ServerResponse } from 'node:http';
import type { Logger } from '@highwater/runtime';
import { revocationOf } from '../../auth/caller.ts';
import type { Problem } from '../../problem.ts';
import type { Cohorts, Member } from './cohorts.ts';
import { problemEvent, RETRY_MS } from './events.ts';
import type { Place, Step } from './steps.ts';
import { asProblem } from './stream-http.ts';

/**
 * One open stream. It asks for the next step only when the client has taken the last, so a slow client holds one
 * page and no more. It makes no promise or closure for a step: with thousands of streams, those would live just
 * long enough to reach the old heap, which would then grow to several times its size.
 */
export class EventStream implements Member {
  readonly #response: ServerResponse;
  readonly #cohorts: Cohorts;
  readonly #logger: Logger;
  #place: Place;
  #onSent: (() => void) | undefined;
  #isFailing = false;
  #retry: NodeJS.Timeout | undefined;
  #isEnded = false;

  constructor(response: ServerResponse, place: Place, cohorts: Cohorts, logger: Logger) {
    this.#response = response;
    this.#place = place;
    this.#cohorts = cohorts;
    this.#logger = logger;
  }

  /** Sends `opening`, and then events until the signal aborts or the position is lost. */
  start(opening: Buffer | string, signal: AbortSignal): void {
    signal.addEventListener('abort', () => this.#stop(revocationOf(signal)));
    this.#send(opening);
    if (signal.aborted) this.#stop(revocationOf(signal));
  }

  onStep({ events, to }: Step, done: () => void): void {
    this.#place = to;
    this.#onSent = done;
    this.#isFailing = false;
    this.#send(events);
  }

  onFailure(error: unknown): void {
    const problem = asProblem(error);
    if (problem === undefined)
      this.#logger.error({ err: error, topic: this.#place.options.topic }, 'A stream failed');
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
    if (this.#isFailing) this.#retry = setTimeout(() => this.#cohorts.join(this.#place, this), RETRY_MS);
    else this.#cohorts.join(this.#place, this);
  };

  #release(): void {
    this.#onSent?.();
    this.#onSent = undefined;
  }

  /** The client has gone, the gateway is closing, or the caller's access has been revoked. */
  #stop(revocation: Problem | undefined): void {
    const lastEvent = this.#isEnded ? undefined : revocation && problemEvent(revocation);
    this.#isEnded = true;
    this.#cohorts.leave(this.#place, this);
    this.#release();
    clearTimeout(this.#retry);
    // A client that is behind must not hold up a shutdown. It drops the event that was cut, and resumes before it.
    if (this.#response.writableNeedDrain) this.#response.destroy();
    else this.#response.end(lastEvent);
  }
}
