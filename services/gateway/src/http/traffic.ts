import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { NOMINAL_CAPACITY } from '@highwater/runtime';
import { type Bounds, boundsFor } from '../bounds.ts';
import { MAX_READS_IN_PROGRESS, MAX_STREAMS } from '../limits.ts';
import { Problem } from '../problem.ts';
import { type Holding, Holdings, type Upload } from './holdings.ts';

/** A holding is kept on its response, for the reason that `Holdings` gives. */
const HOLDING = Symbol('holding');
type Admitted = ServerResponse & { [HOLDING]?: Holding | undefined };

/** Counts the requests in progress and what they hold, and lets them finish before the gateway closes. */
export class Traffic {
  readonly bounds: Bounds;
  readonly #reads = new Map<ServerResponse, AbortController>();
  readonly #streams = new Map<ServerResponse, AbortController>();
  readonly #holdings: Holdings;
  readonly #nowMs: () => number;
  #draining = false;
  #onIdle: (() => void) | undefined;

  constructor(bounds = boundsFor(NOMINAL_CAPACITY), nowMs = (): number => performance.now()) {
    this.bounds = bounds;
    this.#holdings = new Holdings(bounds, nowMs);
    this.#nowMs = nowMs;
  }

  get openStreams(): number {
    return this.#streams.size;
  }

  /** Every request passes here first. It counts until its answer is sent or its client has gone. */
  admit(response: Admitted): void {
    this.#refuseIfDraining();
    response[HOLDING] = this.#holdings.add(response);
    const onClose = (): void => {
      for (const waits of [this.#reads, this.#streams]) {
        if (!response.writableEnded) waits.get(response)?.abort();
        waits.delete(response);
      }
      this.release(response);
    };
    response.on('close', onClose);
    if (response.socket !== null) return;
    // A pipelined request has no socket until its turn, and hears nothing if the connection closes first.
    const { socket } = response.req;
    socket.setMaxListeners(0).once('close', onClose);
    response.once('socket', () => socket.off('close', onClose));
  }

  /** Notes that a request now holds `sizeBytes` in all. Throws if the gateway has no room for that. */
  hold(response: Admitted, sizeBytes: number): void {
    const holding = response[HOLDING];
    if (holding !== undefined) this.#holdings.resize(holding, sizeBytes);
  }

  /** Like `hold`, for a request that can do with less. */
  tryHold(response: Admitted, sizeBytes: number): boolean {
    try {
      this.hold(response, sizeBytes);
      return true;
    } catch (error) {
      if (error instanceof Problem) return false;
      throw error;
    }
  }

  /** Notes that a request waits for its body, or with undefined that it no longer does. */
  setUpload(response: Admitted, upload: Upload | undefined): void {
    const holding = response[HOLDING];
    if (holding === undefined) return;
    holding.upload = upload;
    holding.pacedUntilMs = this.#nowMs();
  }

  /** The connections that have a request in progress, other than one that waits for a slow client. */
  busySockets(): Socket[] {
    const nowMs = this.#nowMs();
    const busy = this.#holdings.all().filter((holding) => !holding.isOverdue(nowMs));
    return busy.filter(({ response }) => response.socket !== null).map(({ response }) => response.req.socket);
  }

  /**
   * Keeps a request counted until `release`, even if its client goes. A produce cannot be called back, so
   * clients that give up and try again would otherwise pile up bodies that no budget knows of.
   */
  retain(response: Admitted): void {
    const holding = response[HOLDING];
    if (holding !== undefined) holding.owners++;
  }

  release(response: Admitted): void {
    const holding = response[HOLDING];
    if (holding === undefined) return;
    if (--holding.owners > 0) {
      holding.pacedUntilMs = this.#nowMs();
      return;
    }
    this.#holdings.remove(holding);
    response[HOLDING] = undefined;
    if (this.#holdings.isEmpty) this.#onIdle?.();
  }

  /** Returns a signal that aborts when the client goes or the gateway starts to close. */
  beginRead(response: ServerResponse): AbortSignal {
    return this.#begin(response, this.#reads, MAX_READS_IN_PROGRESS, 'reads in progress');
  }

  /** Like `beginRead`. Streams have a limit of their own, so that they cannot take the places of reads. */
  beginStream(response: ServerResponse): AbortSignal {
    return this.#begin(response, this.#streams, MAX_STREAMS, 'open streams');
  }

  /** Refuses new requests, ends waiting reads and streams, and resolves once the rest are answered or time is up. */
  async drain(timeoutMs: number): Promise<void> {
    this.#draining = true;
    for (const wait of [...this.#reads.values(), ...this.#streams.values()]) wait.abort();
    if (this.#holdings.isEmpty) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
      timer = setTimeout(resolve, timeoutMs);
    });
    clearTimeout(timer);
  }

  #begin(
    response: Admitted,
    waits: Map<ServerResponse, AbortController>,
    max: number,
    what: string,
  ): AbortSignal {
    this.#refuseIfDraining();
    if (response[HOLDING] === undefined) return AbortSignal.abort();
    if (waits.size >= max)
      throw new Problem('gateway_busy', `The gateway has ${max} ${what}. Try again shortly.`);
    const wait = new AbortController();
    waits.set(response, wait);
    return wait.signal;
  }

  #refuseIfDraining(): void {
    if (!this.#draining) return;
    throw new Problem('shutting_down', 'The gateway is shutting down. Try again, or use another gateway.');
  }
}
