import {
  type Announcer,
  type Backend,
  ceilingOf,
  costOf,
  type Space,
  type Stored,
  type Swap,
  type SwapOutcome,
} from './backend.ts';

/** A sweep visits every key, so it runs no more often than this, and less often unless the space is full. */
const FULL_SWEEP_INTERVAL_MS = 100;
const SWEEP_INTERVAL_MS = 60_000;

interface Entry extends Stored {
  readonly expiresAtMs: number;
  readonly costBytes: number;
  readonly user: string | null;
}

/** The keys of one space. */
class Shelf {
  readonly entries = new Map<string, Entry>();
  readonly bytesByUser = new Map<string, number>();
  sizeBytes = 0;
  #sweptAtMs = 0;

  get(key: string): Entry | undefined {
    const entry = this.entries.get(key);
    if (entry === undefined || entry.expiresAtMs > performance.now()) return entry;
    this.set(key, undefined);
    return undefined;
  }

  set(key: string, entry: Entry | undefined): void {
    this.#charge(this.entries.get(key), -1);
    this.#charge(entry, 1);
    if (entry === undefined) this.entries.delete(key);
    else this.entries.set(key, entry);
  }

  sweep(intervalMs: number): void {
    const nowMs = performance.now();
    if (nowMs - this.#sweptAtMs < intervalMs) return;
    this.#sweptAtMs = nowMs;
    for (const [key, { expiresAtMs }] of this.entries) if (expiresAtMs <= nowMs) this.set(key, undefined);
  }

  #charge(entry: Entry | undefined, sign: 1 | -1): void {
    if (entry === undefined) return;
    const { user, costBytes } = entry;
    this.sizeBytes += sign * costBytes;
    if (user === null) return;
    const heldBytes = (this.bytesByUser.get(user) ?? 0) + sign * costBytes;
    if (heldBytes === 0) this.bytesByUser.delete(user);
    else this.bytesByUser.set(user, heldBytes);
  }
}

/** For a gateway that stands alone. What it holds ends with the process. */
export class MemoryBackend implements Backend {
  readonly #roomBytes: number;
  readonly #announce: Announcer;
  readonly #shelves: Record<Space, Shelf> = {
    idempotency: new Shelf(),
    groups: new Shelf(),
    consumers: new Shelf(),
    instances: new Shelf(),
  };

  constructor(roomBytes: number, announce: Announcer) {
    this.#roomBytes = roomBytes;
    this.#announce = announce;
  }

  get(space: Space, key: string): Promise<Stored | undefined> {
    const entry = this.#shelves[space].get(key);
    return Promise.resolve(entry && { text: entry.text, stamp: entry.stamp });
  }

  swap(swap: Swap): Promise<SwapOutcome> {
    const { space, key, expectedStamp, next, user } = swap;
    const shelf = this.#shelves[space];
    const current = shelf.get(key);
    if (current?.stamp !== expectedStamp) return Promise.resolve('changed');

    const costBytes = next === undefined ? 0 : costOf(swap, next.text);
    const growthBytes = costBytes - (current?.costBytes ?? 0);
    const ceilingBytes = ceilingOf(swap, this.#roomBytes);
    const findRefusal = (): SwapOutcome | undefined => {
      if (growthBytes <= 0) return undefined;
      const freeBytes = ceilingBytes - shelf.sizeBytes - growthBytes;
      if (freeBytes < 0) return 'full';
      if (user === null) return undefined;
      const ownBytes =
        (shelf.bytesByUser.get(user) ?? 0) + (current?.user === user ? growthBytes : costBytes);
      return ownBytes > (current === undefined ? freeBytes : ceilingBytes / 2) ? 'over-share' : undefined;
    };
    shelf.sweep(findRefusal() === undefined ? SWEEP_INTERVAL_MS : FULL_SWEEP_INTERVAL_MS);
    const refusal = findRefusal();
    if (refusal !== undefined) return Promise.resolve(refusal);

    shelf.set(
      key,
      next && {
        text: next.text,
        stamp: next.stamp,
        costBytes,
        user,
        expiresAtMs: performance.now() + next.ttlMs,
      },
    );
    if (swap.announce) this.#announce(`${space}:${key}`);
    return Promise.resolve('swapped');
  }

  count(space: Space): Promise<number> {
    this.#shelves[space].sweep(0);
    return Promise.resolve(this.#shelves[space].entries.size);
  }

  listen(): Promise<void> {
    return Promise.resolve();
  }

  close(): void {
    for (const { entries } of Object.values(this.#shelves)) entries.clear();
  }
}
