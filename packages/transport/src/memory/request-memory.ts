import type { Clock } from '@highwater/runtime/core';
import { type Claim, Room, type Tenant } from './room.ts';

const MIB = 1024 * 1024;

/** A frame up to this size never waits for memory, which keeps heartbeats and followers' fetches going. */
export const MAX_SMALL_FRAME_BYTES = 64 * 1024;
/** Frames up to this size, which is above what producers send by default, do not queue behind larger ones. */
export const MAX_MEDIUM_FRAME_BYTES = 2 * MIB;

/** Evicting this far below the bound spares a search for each further byte. */
const AFTER_EVICTION_SHARE = 0.875;
/** Only small requests, which `mayTake` is not asked about, can keep what is abandoned above this. */
const OVERRUN_SHARE = 1.5;
/** Added to every age, so that among new holdings the size decides. */
const MIN_AGE_MS = 100;

const MIN_DEFAULT_BYTES = 32 * MIB;
const MAX_DEFAULT_BYTES = 2048 * MIB;

/** The default bound of a service that may use `memoryBytes` in all. */
export function defaultRequestMemoryBytes(memoryBytes: number): number {
  return Math.min(Math.max(Math.floor(memoryBytes / 4), MIN_DEFAULT_BYTES), MAX_DEFAULT_BYTES);
}

/** Why a connection was closed to keep the bound. */
export class MemoryLimitError extends Error {
  readonly code = 'MEMORY_LIMIT';

  constructor(reason: string) {
    super(`${reason} (queued.max.request.bytes)`);
  }
}

/** A connection, as the bound sees it. */
export interface Holder {
  /** See `Tenant`. */
  isBlameless(): boolean;
  close(error: Error): void;
}

/** What the accounts of one service have in common. */
interface Ledger {
  readonly clock: Clock;
  readonly medium: Room;
  readonly large: Room;
  readonly maxHeldBytes: number;
  readonly open: Set<MemoryAccount>;
  heldBytes: number;
  /** Held for connections that have closed, by handlers that are still at work. */
  abandonedBytes: number;
  isEvicting: boolean;
  evictionCount: number;
}

/**
 * Bounds the memory that all connections of a service hold between turns of the event loop.
 *
 * A quarter is a room for medium frames, and a quarter one for large frames. Those are known before they are
 * read, so a connection can wait for them. The other half is for what is known only once it is there: small
 * frames, bytes read ahead, decoded requests that wait, and replies that the peer has not taken. When that
 * half is full, the connections that have held the most for the longest are closed.
 */
export class RequestMemory {
  readonly maxBytes: number;
  readonly #ledger: Ledger;

  constructor(maxBytes: number, clock: Clock) {
    this.maxBytes = maxBytes;
    this.#ledger = {
      clock,
      medium: new Room(maxBytes / 4, clock),
      large: new Room(maxBytes / 4, clock),
      maxHeldBytes: maxBytes / 2,
      open: new Set(),
      heldBytes: 0,
      abandonedBytes: 0,
      isEvicting: false,
      evictionCount: 0,
    };
  }

  get usedBytes(): number {
    const { medium, large, heldBytes, abandonedBytes } = this.#ledger;
    return medium.usedBytes + large.usedBytes + heldBytes + abandonedBytes;
  }

  /** Connections that are not read until there is room for their frame. */
  get waitingCount(): number {
    return this.#ledger.medium.waitingCount + this.#ledger.large.waitingCount;
  }

  /** Closed connections have left so much work behind that no new ones should be taken. */
  get isOverrun(): boolean {
    return this.#ledger.abandonedBytes > OVERRUN_SHARE * this.#ledger.maxHeldBytes;
  }

  get evictionCount(): number {
    return this.#ledger.evictionCount;
  }

  open(holder: Holder): MemoryAccount {
    return new MemoryAccount(this.#ledger, holder);
  }
}

/** What one connection holds. */
export class MemoryAccount implements Tenant {
  hasCompletedFrame = false;
  readonly #ledger: Ledger;
  readonly #holder: Holder;
  #heldBytes = 0;
  #sinceMs = 0;
  #isOpen = true;

  constructor(ledger: Ledger, holder: Holder) {
    this.#ledger = ledger;
    this.#holder = holder;
    ledger.open.add(this);
  }

  /** Links then read and copy in small steps, so that more of them fit. */
  get isTight(): boolean {
    return this.#ledger.heldBytes > this.#ledger.maxHeldBytes / 4;
  }

  /** Room for a frame of more than `MAX_SMALL_FRAME_BYTES`. */
  claim(sizeBytes: number, onGranted: () => void): Claim {
    const { medium, large } = this.#ledger;
    return (sizeBytes <= MAX_MEDIUM_FRAME_BYTES ? medium : large).claim(sizeBytes, this, onGranted);
  }

  /** Whether work that would outlive the connection may take this much. Closing others would not make room for it. */
  mayTake(sizeBytes: number): boolean {
    return this.#ledger.abandonedBytes + sizeBytes <= this.#ledger.maxHeldBytes;
  }

  /** Counts memory that is in use already. This may close connections, and this one among them. */
  hold(sizeBytes: number): void {
    const ledger = this.#ledger;
    if (this.#heldBytes === 0) this.#sinceMs = ledger.clock.monotonicMs();
    this.#add(sizeBytes);
    if (this.#isOpen && excessBytes(ledger, 1) > 0 && !ledger.isEvicting) this.#evictHeaviest();
  }

  free(sizeBytes: number): void {
    this.#add(-sizeBytes);
  }

  /** The peer has taken a reply, so what it still holds counts as new. */
  noteProgress(nowMs: number): void {
    this.#sinceMs = nowMs;
  }

  isBlameless(): boolean {
    return this.#holder.isBlameless();
  }

  evict(reason: string): void {
    if (!this.#isOpen) return;
    this.#ledger.evictionCount++;
    this.#holder.close(new MemoryLimitError(reason));
  }

  /** What is still held stays counted until it is freed. */
  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#ledger.open.delete(this);
    this.#ledger.heldBytes -= this.#heldBytes;
    this.#ledger.abandonedBytes += this.#heldBytes;
  }

  #add(sizeBytes: number): void {
    this.#heldBytes += sizeBytes;
    if (this.#isOpen) this.#ledger.heldBytes += sizeBytes;
    else this.#ledger.abandonedBytes += sizeBytes;
  }

  #evictHeaviest(): void {
    const ledger = this.#ledger;
    const nowMs = ledger.clock.monotonicMs();
    const weightOf = (account: MemoryAccount): number =>
      account.#heldBytes * (nowMs - account.#sinceMs + MIN_AGE_MS);
    const holding = [...ledger.open].filter((account) => account.#heldBytes > 0);
    let leftBytes = excessBytes(ledger, AFTER_EVICTION_SHARE);
    ledger.isEvicting = true;
    for (const account of holding.sort((a, b) => weightOf(b) - weightOf(a))) {
      if (leftBytes <= 0) break;
      leftBytes -= account.#heldBytes;
      account.evict(`memory for requests ran out, and it held ${account.#heldBytes} bytes of it`);
    }
    ledger.isEvicting = false;
  }
}

/** Closed connections never take more than half from the open ones. `mayTake` bounds the rest of what they hold. */
function excessBytes({ heldBytes, abandonedBytes, maxHeldBytes }: Ledger, share: number): number {
  return heldBytes + Math.min(abandonedBytes, maxHeldBytes / 2) - maxHeldBytes * share;
}
