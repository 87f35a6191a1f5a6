import type { Clock } from '@highwater/runtime/core';
import { FramePool, type FrameReservation, type FrameSender } from './frame-pool.ts';

const MIB = 1024 * 1024;

/** A frame up to this size never waits for memory, which keeps heartbeats and followers' fetches going. */
export const MAX_SMALL_FRAME_BYTES = 64 * 1024;
/** Frames up to this size, which is above what producers send by default, do not queue behind larger ones. */
export const MAX_MEDIUM_FRAME_BYTES = 2 * MIB;

/** Eviction frees memory down to this share of the bound, so that it need not run again for each further byte. */
const AFTER_EVICTION_SHARE = 0.875;
/** Small requests are taken without asking `mayTake`, so what closed connections leave behind can grow to this. */
const OVERRUN_SHARE = 1.5;
/** Added to every age, so that among connections that have just begun to hold memory, the size decides. */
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

/** The connection that an account belongs to. */
export interface AccountOwner extends Pick<FrameSender, 'isWaitingForServer'> {
  close(error: Error): void;
}

/** What the accounts of one service have in common. */
interface Ledger {
  readonly clock: Clock;
  readonly medium: FramePool;
  readonly large: FramePool;
  readonly maxHeldBytes: number;
  readonly open: Set<MemoryAccount>;
  heldBytes: number;
  /** Held for connections that have closed, by handlers that are still at work. */
  abandonedBytes: number;
  isEvicting: boolean;
  evictionCount: number;
}

/**
 * Bounds the memory that all connections of a service hold, which is `queued.max.request.bytes`.
 *
 * A quarter is a pool for medium frames, and a quarter one for large frames. Their size is known before they are
 * read, so a connection can wait for the memory. The other half is for what is known only once it is there: small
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
      medium: new FramePool(maxBytes / 4, clock),
      large: new FramePool(maxBytes / 4, clock),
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

  /** Connections that are not read until there is memory for their frame. */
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

  open(owner: AccountOwner): MemoryAccount {
    return new MemoryAccount(this.#ledger, owner);
  }
}

/** What one connection holds. */
export class MemoryAccount implements FrameSender {
  hasCompletedFrame = false;
  readonly #ledger: Ledger;
  readonly #owner: AccountOwner;
  #heldBytes = 0;
  #sinceMs = 0;
  #isOpen = true;

  constructor(ledger: Ledger, owner: AccountOwner) {
    this.#ledger = ledger;
    this.#owner = owner;
    ledger.open.add(this);
  }

  /** Whether memory is short. Links then read and copy less at a time, so that more of them fit. */
  get isTight(): boolean {
    return this.#ledger.heldBytes > this.#ledger.maxHeldBytes / 4;
  }

  /** Memory for a frame of more than `MAX_SMALL_FRAME_BYTES`. */
  reserve(sizeBytes: number, onGranted: () => void): FrameReservation {
    const { medium, large } = this.#ledger;
    return (sizeBytes <= MAX_MEDIUM_FRAME_BYTES ? medium : large).reserve(sizeBytes, this, onGranted);
  }

  /** Whether work that would outlive the connection may take this much. Closing others would not free any of that. */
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

  /** The peer has taken a reply, so the age of what the connection holds starts again. */
  noteProgress(nowMs: number): void {
    this.#sinceMs = nowMs;
  }

  isWaitingForServer(): boolean {
    return this.#owner.isWaitingForServer();
  }

  evict(reason: string): void {
    if (!this.#isOpen) return;
    this.#ledger.evictionCount++;
    this.#owner.close(new MemoryLimitError(reason));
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

/**
 * How far the accounts are above `share` of their bound. Closed connections count for at most half of the bound, so
 * that they cannot have every open one evicted. `mayTake` bounds the rest of what they hold.
 */
function excessBytes({ heldBytes, abandonedBytes, maxHeldBytes }: Ledger, share: number): number {
  return heldBytes + Math.min(abandonedBytes, maxHeldBytes / 2) - maxHeldBytes * share;
}
