import { MIB } from '../limits.ts';
import { Problem } from '../problem.ts';

/** Each use of the store has its own keys and its own share of its capacity, so that none crowds out another. */
const SHARE_OF_CAPACITY = { idempotency: 0.78, groups: 0.1, consumers: 0.1, instances: 0.02 } as const;
export type Space = keyof typeof SHARE_OF_CAPACITY;

export const MAX_VALUE_BYTES = 8 * MIB;
/** What Redis spends on a key besides its name and value, its entries in the ledger included. */
const OVERHEAD_BYTES = 320;
const OWNER_OVERHEAD_BYTES = 64;
/** New keys stop short of the limit, so that work already begun has room to finish. */
const SHARE_FOR_NEW_KEYS = 0.9;

export interface Stored {
  readonly text: string;
  /** Differs after every write, even of the same text. */
  readonly stamp: string;
}

export interface Swap {
  readonly space: Space;
  readonly key: string;
  /** Undefined if the key must not exist. */
  readonly expectedStamp: string | undefined;
  /** Undefined deletes the key. */
  readonly next: (Stored & { readonly ttlMs: number }) | undefined;
  readonly announce: boolean;
  /** A key counts against the user who wrote it last. Null while authentication is off. */
  readonly user: string | null;
}

/**
 * `full` is of the space, and `over-share` of the user's part in it. A user may hold half of a space at most, and
 * gets a new key only while holding no more than is then left free.
 */
export type SwapOutcome = 'swapped' | 'changed' | 'full' | 'over-share';

/** Where the values are kept. Every method may reject with `shared_state_unavailable`, and the swap may then have happened. */
export interface Backend {
  get(space: Space, key: string): Promise<Stored | undefined>;
  /** Atomic. A write that does not add to the space's size is never refused as full. */
  swap(swap: Swap): Promise<SwapOutcome>;
  /** How many keys of the space have not expired. */
  count(space: Space): Promise<number>;
  /** Tries to have announcements delivered from now on. */
  listen(): Promise<void>;
  close(): void;
}

/** Hears of the announced changes, as `space:key`. */
export type Announcer = (name: string) => void;

export function costOf({ key, user }: Swap, text: string): number {
  const keyBytes = Buffer.byteLength(key);
  const ownerBytes = user === null ? 0 : OWNER_OVERHEAD_BYTES + keyBytes + Buffer.byteLength(user);
  return OVERHEAD_BYTES + 3 * keyBytes + ownerBytes + Buffer.byteLength(text);
}

/** The size that the space may not pass by this swap. */
export function ceilingOf({ space, expectedStamp }: Swap, capacityBytes: number): number {
  return Math.floor(
    capacityBytes * SHARE_OF_CAPACITY[space] * (expectedStamp === undefined ? SHARE_FOR_NEW_KEYS : 1),
  );
}

export class StoreUnavailable extends Problem {
  constructor(cause: string) {
    super(
      'shared_state_unavailable',
      `${cause.replace(/\.$/, '')}. This request needs it, though plain produces and reads do not. Try again.`,
    );
  }
}
