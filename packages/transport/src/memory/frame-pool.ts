import { type Clock, MAX_STALL_MS, MemoryPool, MemoryScheduler, Reservation } from '@highwater/runtime/core';

/** Kept for connections that have completed a frame before, so that stalled new ones cannot hold them up. */
const SPARE_SHARE = 0.25;

/** The connection that a frame comes from. */
export interface FrameSender {
  hasCompletedFrame: boolean;
  /** Its requests are held up by the server, and not by anything that its peer does. */
  isWaitingForServer(): boolean;
  evict(reason: string): void;
}

/**
 * Memory for frames that take many reads to arrive. Kafka's protocol cannot ask a client to come back, so a frame
 * that is refused waits in a queue, unread. It gets all that it needs or nothing, so half-read frames cannot deadlock.
 */
export class FramePool {
  readonly scheduler: MemoryScheduler<FrameReservation>;
  readonly #clock: Clock;
  readonly #main: MemoryPool;
  readonly #spare: MemoryPool;
  readonly #waiting: FrameReservation[] = [];
  /** The queue is served from alternate ends, so nobody waits for ever, or behind a whole burst of stalled senders. */
  #servesNewest = false;
  #willServe = false;

  constructor(maxBytes: number, clock: Clock) {
    this.scheduler = new MemoryScheduler(clock, this.#serveQueue);
    this.#clock = clock;
    this.#main = new MemoryPool(maxBytes * (1 - SPARE_SHARE));
    this.#spare = new MemoryPool(maxBytes * SPARE_SHARE);
  }

  get usedBytes(): number {
    return this.#main.usedBytes + this.#spare.usedBytes;
  }

  get waitingCount(): number {
    return this.#waiting.length;
  }

  /** If the reservation is not granted at once, `onGranted` runs later, when it is. */
  reserve(sizeBytes: number, sender: FrameSender, onGranted: () => void): FrameReservation {
    const frame = new FrameReservation(this, sizeBytes, sender, onGranted);
    if (this.#waiting.length === 0 && this.#tryGrant(frame, this.#main)) return frame;
    const mayUseSpare = sender.hasCompletedFrame && sizeBytes <= this.#spare.maxBytes;
    if (!mayUseSpare || !this.#tryGrant(frame, this.#spare)) this.#waiting.push(frame);
    return frame;
  }

  release(frame: FrameReservation): void {
    const index = frame.isGranted ? -1 : this.#waiting.indexOf(frame);
    if (index >= 0) this.#waiting.splice(index, 1);
    this.scheduler.unwatch(frame);
    frame.free();
    if (this.#waiting.length === 0 || this.#willServe) return;
    this.#willServe = true;
    this.#clock.schedule(0, this.#serveQueue);
  }

  #tryGrant(frame: FrameReservation, pool: MemoryPool): boolean {
    if (!this.scheduler.tryReserve(frame, pool, frame.wantedBytes)) return false;
    this.scheduler.watch(frame);
    return true;
  }

  readonly #serveQueue = (): void => {
    this.#willServe = false;
    while (true) {
      const index = this.#servesNewest ? -1 : 0;
      const frame = this.#waiting.at(index);
      if (frame === undefined || !this.#tryGrant(frame, this.#main)) return;
      this.#waiting.splice(index, 1);
      this.#servesNewest = !this.#servesNewest;
      frame.onGranted();
    }
  };
}

/** The memory of one frame, or its position in the queue for memory. */
export class FrameReservation extends Reservation {
  readonly wantedBytes: number;
  readonly onGranted: () => void;
  readonly #owner: FramePool;
  readonly #sender: FrameSender;

  constructor(owner: FramePool, wantedBytes: number, sender: FrameSender, onGranted: () => void) {
    super();
    this.#owner = owner;
    this.wantedBytes = wantedBytes;
    this.#sender = sender;
    this.onGranted = onGranted;
  }

  get isGranted(): boolean {
    return this.pool !== undefined;
  }

  /** A further `fraction` of the frame has arrived. */
  advance(fraction: number): void {
    this.#owner.scheduler.noteProgress(this, fraction);
  }

  /** A handler has the frame. Closing the connection would no longer free it, so it cannot be evicted. */
  handOver(): void {
    this.#owner.scheduler.unwatch(this);
    this.#sender.hasCompletedFrame = true;
  }

  release(): void {
    this.#owner.release(this);
  }

  allowedLagMs(): number {
    return this.#sender.isWaitingForServer() ? Infinity : MAX_STALL_MS;
  }

  evict(): void {
    this.#sender.evict('it was slow over a large request while others waited for the memory');
  }
}
