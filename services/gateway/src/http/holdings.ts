import type { ServerResponse } from 'node:http';
import type { Bounds } from '../bounds.ts';
import {
  MAX_MEDIUM_BODY_BYTES,
  MAX_SMALL_BODY_BYTES,
  MAX_STALL_MS,
  MAX_UPLOAD_UNDER_PRESSURE_MS,
  MIN_DOWNLOAD_BYTES_PER_SECOND,
} from '../limits.ts';
import { Problem } from '../problem.ts';

/** About what a request's own objects take. Even the smallest body counts as this much. */
const REQUEST_BYTES = 4 * 1024;

interface Pool {
  readonly name: string;
  readonly maxBytes: number;
  heldBytes: number;
}

/** A body that is still arriving. */
export interface Upload {
  /** From Content-Length, or 0. */
  readonly declaredBytes: number;
  /** Drops what has arrived, and answers the request with `problem`. */
  refuse(problem: Problem): void;
}

/** What one request in progress holds. */
export class Holding {
  readonly response: ServerResponse;
  /** Its connection, and any work that would go on without that. */
  owners = 1;
  upload: Upload | undefined;
  sizeBytes = 0;
  pool: Pool | undefined;
  /** Up to when its client is known to have kept pace. */
  pacedUntilMs: number;
  previous: Holding | undefined;
  next: Holding | undefined;

  constructor(response: ServerResponse, nowMs: number) {
    this.response = response;
    this.pacedUntilMs = nowMs;
  }

  /** Its client is sending or reading too slowly to keep what others need. */
  isOverdue(nowMs: number): boolean {
    const lateMs = nowMs - this.pacedUntilMs - MAX_STALL_MS;
    if (this.upload !== undefined) return lateMs > 0;
    return this.response.writableEnded && lateMs > (1000 * this.sizeBytes) / MIN_DOWNLOAD_BYTES_PER_SECOND;
  }
}

/**
 * The requests in progress, and the pools that bound their memory. They are kept in a linked list: a `Set` that
 * every request enters and leaves keeps outgrowing its table, and the discarded tables carry finished requests
 * into the old generation, where they cost far more to collect.
 */
export class Holdings {
  readonly #small: Pool;
  readonly #medium: Pool;
  readonly #large: Pool;
  readonly #nowMs: () => number;
  #first: Holding | undefined;

  constructor(bounds: Bounds, nowMs: () => number) {
    this.#small = { name: 'small', maxBytes: bounds.smallPoolBytes, heldBytes: 0 };
    this.#medium = { name: 'medium', maxBytes: bounds.mediumPoolBytes, heldBytes: 0 };
    this.#large = { name: 'large', maxBytes: bounds.largePoolBytes, heldBytes: 0 };
    this.#nowMs = nowMs;
  }

  get isEmpty(): boolean {
    return this.#first === undefined;
  }

  all(): Holding[] {
    const all: Holding[] = [];
    for (let holding = this.#first; holding !== undefined; holding = holding.next) all.push(holding);
    return all;
  }

  add(response: ServerResponse): Holding {
    const holding = new Holding(response, this.#nowMs());
    holding.next = this.#first;
    if (this.#first !== undefined) this.#first.previous = holding;
    return (this.#first = holding);
  }

  remove(holding: Holding): void {
    const { previous, next } = holding;
    empty(holding);
    if (previous === undefined) this.#first = next;
    else previous.next = next;
    if (next !== undefined) next.previous = previous;
    holding.previous = holding.next = undefined;
  }

  /** Throws if there is no room. A holding that is alone in its pool may exceed it. */
  resize(holding: Holding, wantedBytes: number): void {
    if (wantedBytes === 0) return empty(holding);
    const sizeBytes = Math.max(wantedBytes, REQUEST_BYTES);
    const fullBytes = Math.max(sizeBytes, holding.upload?.declaredBytes ?? 0);
    const pool = this.#poolFor(fullBytes);
    const nowMs = this.#nowMs();
    if (!fits(holding, pool, sizeBytes)) this.#makeRoom(holding, pool, sizeBytes, fullBytes);
    const earnedMs =
      holding.upload === undefined
        ? Infinity
        : (MAX_UPLOAD_UNDER_PRESSURE_MS * (sizeBytes - holding.sizeBytes)) / fullBytes;
    holding.pacedUntilMs = Math.min(nowMs, holding.pacedUntilMs + earnedMs);
    empty(holding);
    pool.heldBytes += sizeBytes;
    holding.pool = pool;
    holding.sizeBytes = sizeBytes;
  }

  #poolFor(sizeBytes: number): Pool {
    if (sizeBytes <= MAX_SMALL_BODY_BYTES) return this.#small;
    return sizeBytes <= MAX_MEDIUM_BODY_BYTES ? this.#medium : this.#large;
  }

  /** Takes it from slow clients first, and then from unfinished uploads of at least twice the size. */
  #makeRoom(asker: Holding, pool: Pool, sizeBytes: number, fullBytes: number): void {
    const nowMs = this.#nowMs();
    const others = this.all().filter((other) => other.pool === pool && other !== asker && other.owners === 1);
    const isMuchLarger = ({ upload, sizeBytes: heldBytes }: Holding): boolean =>
      upload !== undefined && Math.max(heldBytes, upload.declaredBytes) >= 2 * fullBytes;
    const overdue = others.filter((other) => other.isOverdue(nowMs));
    for (const other of new Set([...overdue, ...others.filter(isMuchLarger)])) {
      empty(other);
      if (other.upload === undefined) other.response.req.socket.destroy();
      else other.upload.refuse(busy('The gateway needed the memory of this unfinished body.'));
      if (fits(asker, pool, sizeBytes)) return;
    }
    throw busy(`The gateway is holding too many ${pool.name} bodies.`);
  }
}

function fits(holding: Holding, pool: Pool, sizeBytes: number): boolean {
  const othersBytes = pool.heldBytes - (holding.pool === pool ? holding.sizeBytes : 0);
  return othersBytes === 0 || othersBytes + sizeBytes <= pool.maxBytes;
}

function empty(holding: Holding): void {
  if (holding.pool !== undefined) holding.pool.heldBytes -= holding.sizeBytes;
  holding.pool = undefined;
  holding.sizeBytes = 0;
}

function busy(cause: string): Problem {
  return new Problem('gateway_busy', `${cause} Try again shortly.`);
}
