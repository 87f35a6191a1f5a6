import type { Clock, Timer } from '@highwater/runtime/core';

/** While others wait for its room, a frame may stand still for this long. */
export const MAX_STALL_MS = 1_000;
/** It must also arrive at a pace that completes it in this time. */
export const MAX_ARRIVAL_MS = 10_000;
const CHECK_INTERVAL_MS = 50;
/** Sockets are read between two checks, so silence through this many is the sender's, however busy the server is. */
const MIN_SILENT_CHECKS = 3;
/** Kept for connections that have completed a frame before, so that a crowd of stalled strangers costs them nothing. */
const SPARE_SHARE = 0.25;

/** The connection that a frame belongs to. */
export interface Tenant {
  /** Set by the room. */
  hasCompletedFrame: boolean;
  /** Its requests are held up by the server, and not by anything that its peer does. */
  isBlameless(): boolean;
  evict(reason: string): void;
}

/** One frame's place in a room, or in the queue for it. */
export interface Claim {
  readonly isGranted: boolean;
  /** Tells that a further share of the frame, from 0 to 1, has arrived. */
  advance(share: number): void;
  /** A handler has the frame. Closing the connection would no longer free it, so it has no deadline. */
  handOver(): void;
  release(): void;
}

interface Area {
  readonly maxBytes: number;
  usedBytes: number;
}

interface Place {
  readonly sizeBytes: number;
  readonly tenant: Tenant;
  readonly onGranted: () => void;
  area: Area | undefined;
  /** By its pace. */
  deadlineMs: number;
  heardAtMs: number;
  silentCheckCount: number;
}

/**
 * Memory for frames that take many reads to arrive. A frame gets all that it needs or waits with nothing, so
 * half-read frames cannot deadlock. One that is larger than the room gets it alone.
 */
export class Room {
  readonly #clock: Clock;
  readonly #main: Area;
  readonly #spare: Area;
  readonly #granted = new Set<Place>();
  readonly #waiting: Place[] = [];
  /** The queue is served from both ends in turn: nobody waits for ever, or behind a whole burst of stalled senders. */
  #servesNewest = false;
  #checkTimer: Timer | undefined;
  #grantTimer: Timer | undefined;

  constructor(maxBytes: number, clock: Clock) {
    this.#clock = clock;
    this.#main = { maxBytes: maxBytes * (1 - SPARE_SHARE), usedBytes: 0 };
    this.#spare = { maxBytes: maxBytes * SPARE_SHARE, usedBytes: 0 };
  }

  get usedBytes(): number {
    return this.#main.usedBytes + this.#spare.usedBytes;
  }

  get waitingCount(): number {
    return this.#waiting.length;
  }

  /** If the claim is not granted at once, `onGranted` runs when it is, in a turn of its own. */
  claim(sizeBytes: number, tenant: Tenant, onGranted: () => void): Claim {
    const place: Place = {
      sizeBytes,
      tenant,
      onGranted,
      area: undefined,
      deadlineMs: Infinity,
      heardAtMs: 0,
      silentCheckCount: 0,
    };
    const spare = this.#spare;
    if (this.#waiting.length === 0 && this.#fits(place)) this.#grant(place, this.#main);
    else if (tenant.hasCompletedFrame && spare.usedBytes + sizeBytes <= spare.maxBytes)
      this.#grant(place, spare);
    else {
      if (this.#checkTimer === undefined) this.#forgiveLateness();
      this.#waiting.push(place);
      this.#checkLater();
    }
    return new RoomClaim(place, this.#clock, this.#release);
  }

  #fits({ sizeBytes }: Place): boolean {
    return this.#main.usedBytes === 0 || this.#main.usedBytes + sizeBytes <= this.#main.maxBytes;
  }

  #grant(place: Place, area: Area): void {
    area.usedBytes += place.sizeBytes;
    place.area = area;
    credit(place, Infinity, this.#clock.monotonicMs());
    this.#granted.add(place);
  }

  readonly #release = (place: Place): void => {
    if (place.area === undefined) {
      const index = this.#waiting.indexOf(place);
      if (index >= 0) this.#waiting.splice(index, 1);
    } else if (this.#granted.delete(place)) {
      place.area.usedBytes -= place.sizeBytes;
    }
    if (this.#waiting.length > 0 && this.#grantTimer === undefined)
      this.#grantTimer = this.#clock.schedule(0, this.#serveQueue);
  };

  readonly #serveQueue = (): void => {
    this.#grantTimer = undefined;
    for (let next = this.#next(); next !== undefined && this.#fits(next); next = this.#next()) {
      if (this.#servesNewest) this.#waiting.pop();
      else this.#waiting.shift();
      this.#servesNewest = !this.#servesNewest;
      this.#grant(next, this.#main);
      next.onGranted();
    }
  };

  #next(): Place | undefined {
    return this.#waiting.at(this.#servesNewest ? -1 : 0);
  }

  /** While nobody waited, nothing told a slow sender from a busy event loop. So paces count from now. */
  #forgiveLateness(): void {
    const soonestMs = this.#clock.monotonicMs() + MAX_STALL_MS;
    for (const place of this.#granted) place.deadlineMs = Math.max(place.deadlineMs, soonestMs);
  }

  #checkLater(): void {
    if (this.#checkTimer !== undefined) return;
    const dueMs = this.#clock.monotonicMs() + CHECK_INTERVAL_MS;
    this.#checkTimer = this.#clock.schedule(CHECK_INTERVAL_MS, () => {
      this.#checkTimer = undefined;
      if (this.#waiting.length === 0) return;
      this.#evictOverdue(dueMs);
      this.#serveQueue();
      this.#checkLater();
    });
  }

  /** Evicts no more than the queue needs. */
  #evictOverdue(dueMs: number): void {
    const nowMs = this.#clock.monotonicMs();
    let wantedBytes = this.#waiting.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    for (const place of [...this.#granted]) {
      if (place.deadlineMs === Infinity) continue;
      // A late timer means that the event loop was busy, and read from nobody meanwhile.
      place.deadlineMs += Math.max(0, nowMs - dueMs);
      if (place.tenant.isBlameless()) credit(place, Infinity, nowMs);
      const isSilent =
        ++place.silentCheckCount >= MIN_SILENT_CHECKS && nowMs - place.heardAtMs >= MAX_STALL_MS;
      if ((place.deadlineMs > nowMs && !isSilent) || wantedBytes <= 0) continue;
      if (place.area === this.#main) wantedBytes -= place.sizeBytes;
      place.tenant.evict('it was slow over a large request while others waited for the memory');
    }
  }
}

function credit(place: Place, earnedMs: number, nowMs: number): void {
  place.deadlineMs = Math.min(place.deadlineMs + earnedMs, nowMs + MAX_STALL_MS);
  place.heardAtMs = nowMs;
  place.silentCheckCount = 0;
}

class RoomClaim implements Claim {
  readonly #place: Place;
  readonly #clock: Clock;
  readonly #release: (place: Place) => void;

  constructor(place: Place, clock: Clock, release: (place: Place) => void) {
    this.#place = place;
    this.#clock = clock;
    this.#release = release;
  }

  get isGranted(): boolean {
    return this.#place.area !== undefined;
  }

  advance(share: number): void {
    credit(this.#place, share * MAX_ARRIVAL_MS, this.#clock.monotonicMs());
  }

  handOver(): void {
    this.#place.deadlineMs = Infinity;
    this.#place.tenant.hasCompletedFrame = true;
  }

  release(): void {
    this.#release(this.#place);
  }
}
