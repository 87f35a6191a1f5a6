import type { ServerResponse } from 'node:http';
import {
  MAX_BUFFERED_BYTES,
  MAX_READS_IN_PROGRESS,
  MAX_SMALL_BUFFERED_BYTES,
  MAX_STREAMS,
} from '../limits.ts';
import { Problem } from '../problem.ts';

const SMALL_BODY_BYTES = 64 * 1024;
/** About what a request's own objects take. Even the smallest body counts as this much. */
const REQUEST_BYTES = 4 * 1024;

/** What one request in progress holds. */
interface Holding {
  sizeBytes: number;
  /** Its connection, and any work that would go on without that. */
  owners: number;
}

/**
 * A holding is kept on its response. A `Map` that every request enters and leaves keeps outgrowing its table,
 * and the discarded tables carry finished requests into the old generation, where they cost far more to collect.
 */
const HOLDING = Symbol('holding');
type Admitted = ServerResponse & { [HOLDING]?: Holding | undefined };

/** Counts the requests in progress and what they hold, and lets them finish before the gateway closes. */
export class Traffic {
  readonly #reads = new Map<ServerResponse, AbortController>();
  readonly #streams = new Map<ServerResponse, AbortController>();
  readonly #small = { name: 'small', heldBytes: 0, maxBytes: MAX_SMALL_BUFFERED_BYTES };
  readonly #large = { name: 'large', heldBytes: 0, maxBytes: MAX_BUFFERED_BYTES };
  #inProgress = 0;
  #draining = false;
  #onIdle: (() => void) | undefined;

  get openStreams(): number {
    return this.#streams.size;
  }

  /** Every request passes here first. It counts until its answer is sent or its client has gone. */
  admit(response: Admitted): void {
    this.#refuseIfDraining();
    response[HOLDING] = { sizeBytes: 0, owners: 1 };
    this.#inProgress++;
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
    if (holding !== undefined) this.#resize(holding, sizeBytes && Math.max(sizeBytes, REQUEST_BYTES));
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
    if (holding === undefined || --holding.owners > 0) return;
    this.#resize(holding, 0);
    response[HOLDING] = undefined;
    if (--this.#inProgress === 0) this.#onIdle?.();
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
    if (this.#inProgress === 0) return;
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

  #resize(holding: Holding, sizeBytes: number): void {
    const from = holding.sizeBytes <= SMALL_BODY_BYTES ? this.#small : this.#large;
    const to = sizeBytes <= SMALL_BODY_BYTES ? this.#small : this.#large;
    if (to.heldBytes - (to === from ? holding.sizeBytes : 0) + sizeBytes > to.maxBytes) {
      throw new Problem(
        'gateway_busy',
        `The gateway is holding too many ${to.name} bodies. Try again shortly.`,
      );
    }
    from.heldBytes -= holding.sizeBytes;
    to.heldBytes += sizeBytes;
    holding.sizeBytes = sizeBytes;
  }

  #refuseIfDraining(): void {
    if (!this.#draining) return;
    throw new Problem('shutting_down', 'The gateway is shutting down. Try again, or use another gateway.');
  }
}
