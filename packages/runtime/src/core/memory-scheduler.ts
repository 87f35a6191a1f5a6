/**
 * The one rule by which brokers, controllers and gateways share memory among clients: a request keeps what it has
 * reserved until another needs it, and then loses it only if its own client has fallen behind.
 */
import type { Clock } from './clock.ts';

/** How far a client that is sending a request may fall behind. Being ahead earns it nothing. */
export const MAX_STALL_MS = 1_000;
/** A client falls behind while it sends more slowly than would complete its request in this time. */
export const MAX_ARRIVAL_MS = 10_000;
export const TICK_MS = 50;
/**
 * No client can send or take a byte while the event loop is blocked, so a longer gap between two ticks counts as
 * this much. Sockets are read between ticks, which gives a stalled client three chances however busy the server is.
 */
const MAX_COUNTED_GAP_MS = 350;

/** A bounded amount of memory. A server has several, by size of request, so that large ones cannot crowd out others. */
export class MemoryPool {
  readonly maxBytes: number;
  usedBytes = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }
}

/** The memory of one request. Its fields belong to the scheduler. */
export abstract class Reservation {
  pool: MemoryPool | undefined;
  sizeBytes = 0;
  /** The scheduler's time up to which the client has kept pace. */
  pacedUntilMs = 0;
  previous: Reservation | undefined;
  next: Reservation | undefined;

  /** How far the client may fall behind. Infinity while the request waits for the server and not for the client. */
  abstract allowedLagMs(): number;

  /** Ends the request, so that its memory is freed. */
  abstract evict(): void;

  free(): void {
    if (this.pool !== undefined) this.pool.usedBytes -= this.sizeBytes;
    this.pool = undefined;
    this.sizeBytes = 0;
  }
}

/** Grants reservations, and takes memory back from slow clients. */
export class MemoryScheduler<R extends Reservation> {
  readonly #clock: Clock;
  readonly #onTick: (() => void) | undefined;
  /**
   * A linked list of the watched reservations. A `Set` that every request enters and leaves keeps outgrowing its
   * table, and the discarded tables carry finished requests into the old generation, where they cost more to collect.
   */
  #newest: Reservation | undefined;
  #isTicking = false;
  #tickedAtMs = 0;
  #uncountedMs = 0;

  /** `onTick` runs every `TICK_MS` while any reservation is watched. It is the moment to try a refused one again. */
  constructor(clock: Clock, onTick?: () => void) {
    this.#clock = clock;
    this.#onTick = onTick;
  }

  /** Starts to time the reservation's client. Only a watched reservation can be evicted. */
  watch(reservation: R): void {
    if (!this.#isTicking) this.#scheduleTick(this.#clock.monotonicMs());
    this.noteProgress(reservation, Infinity);
    reservation.next = this.#newest;
    if (this.#newest !== undefined) this.#newest.previous = reservation;
    this.#newest = reservation;
  }

  /** For when closing the connection would no longer free the memory. It stays reserved. Safe to call again. */
  unwatch(reservation: R): void {
    const { previous, next } = reservation;
    if (this.#newest === reservation) this.#newest = next;
    if (previous !== undefined) previous.next = next;
    if (next !== undefined) next.previous = previous;
    reservation.previous = reservation.next = undefined;
  }

  /** The watched reservations that pass `test`, oldest first. */
  filter(test: (reservation: R) => boolean): R[] {
    const found: R[] = [];
    for (let each = this.#newest; each !== undefined; each = each.next)
      if (test(each as R)) found.push(each as R);
    return found.reverse();
  }

  /** A further `fraction` of the request has arrived. Infinity forgives all that the client has fallen behind. */
  noteProgress(reservation: R, fraction: number): void {
    reservation.pacedUntilMs = Math.min(this.#nowMs(), reservation.pacedUntilMs + fraction * MAX_ARRIVAL_MS);
  }

  readonly isSlow = (reservation: R): boolean =>
    this.#nowMs() - reservation.pacedUntilMs > reservation.allowedLagMs();

  /**
   * Makes the reservation `sizeBytes` of `pool`, in place of what it had, or returns false and leaves it as it was.
   * If the pool is full, it evicts as few as it takes of those that pass `mayEvict`. A reservation that is alone in
   * its pool may exceed it, so no request is too large ever to be served.
   */
  tryReserve(reservation: R, pool: MemoryPool, sizeBytes: number, mayEvict = this.isSlow): boolean {
    if (!fits(reservation, pool, sizeBytes) && !this.#evictFor(reservation, pool, sizeBytes, mayEvict))
      return false;
    reservation.free();
    reservation.pool = pool;
    reservation.sizeBytes = sizeBytes;
    pool.usedBytes += sizeBytes;
    return true;
  }

  #evictFor(reservation: R, pool: MemoryPool, sizeBytes: number, mayEvict: (other: R) => boolean): boolean {
    for (const other of this.filter((each) => each.pool === pool && each !== reservation && mayEvict(each))) {
      other.evict();
      if (fits(reservation, pool, sizeBytes)) return true;
    }
    return false;
  }

  #nowMs(): number {
    return Math.min(this.#clock.monotonicMs(), this.#tickedAtMs + MAX_COUNTED_GAP_MS) - this.#uncountedMs;
  }

  #scheduleTick(monotonicMs: number): void {
    this.#isTicking = true;
    this.#tickedAtMs = monotonicMs;
    this.#clock.schedule(TICK_MS, this.#tick);
  }

  readonly #tick = (): void => {
    this.#isTicking = false;
    if (this.#newest === undefined) return;
    const monotonicMs = this.#clock.monotonicMs();
    this.#uncountedMs += Math.max(0, monotonicMs - this.#tickedAtMs - MAX_COUNTED_GAP_MS);
    this.#scheduleTick(monotonicMs);
    // Time spent waiting for the server must not count against a client once that wait is over.
    for (let each: Reservation | undefined = this.#newest; each !== undefined; each = each.next)
      if (each.allowedLagMs() === Infinity) each.pacedUntilMs = this.#nowMs();
    this.#onTick?.();
  };
}

function fits(reservation: Reservation, pool: MemoryPool, sizeBytes: number): boolean {
  const othersBytes = pool.usedBytes - (reservation.pool === pool ? reservation.sizeBytes : 0);
  return othersBytes === 0 || othersBytes + sizeBytes <= pool.maxBytes;
}
