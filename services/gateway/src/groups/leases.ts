import type { TopicPartition } from '@highwater/client';
import { Problem } from '../problem.ts';
import { afterCommit, afterDelivery, type DeliveryCounts } from './delivery-counts.ts';
import { afterServing, type Appetite, type Candidate, chooseShare, type Turns } from './fair-share.ts';
import {
  IDLE_HOLD_MS,
  MAX_COUNTED_PARTITIONS,
  MAX_LEASE_MS,
  MAX_REMEMBERED_TOPICS,
  MAX_UNACKNOWLEDGED_LEASES,
  MAX_WAITERS,
  RESERVATION_MS,
} from './limits.ts';
import type { Receipt } from './receipt.ts';

export interface Partition extends TopicPartition {
  readonly topicId: string;
}

/** The records of one partition that a worker was given. */
export interface Delivery extends Partition {
  /** The committed offset that they were read from, and its revision. */
  readonly startOffset: number;
  readonly revision: string;
  /** What acknowledging all of them commits. */
  readonly endOffset: number;
  readonly endLeaderEpoch: number | undefined;
}

export interface Lease {
  readonly serial: number;
  readonly token: string;
  /** Who polled, if authentication was on. The receipt works for nobody else. */
  readonly user?: string | undefined;
  expiresAtMs: number;
  /** Until when Kafka-protocol members are kept out for it. For a reservation that is beyond its expiry. */
  holdsUntilMs: number;
  partitions: readonly Partition[];
  /** Empty until the poll has read its records. Nobody has a receipt before that. */
  deliveries: readonly Delivery[];
}

/** `lost`: it passed to another worker, or its offsets were changed, or nothing is known of it. */
export type Ending = 'acknowledged' | 'released' | 'lost';

/** The first character of a stored state. JSON follows it. */
const VERSION = '1';

interface State {
  readonly era: string;
  nextSerial: number;
  leases: Lease[];
  /** Acknowledged leases, which are most, leave no trace. These are the others, oldest first. */
  unacknowledged: [serial: number, ending: Ending][];
  forgottenThroughSerial: number;
  counts: [key: string, counts: DeliveryCounts][];
  turns: Turns;
  /** Polls that want records and have none. */
  waiters: [id: string, untilMs: number][];
}

function decodeState(text: string): State {
  if (text.startsWith(VERSION)) return JSON.parse(text.slice(VERSION.length)) as State;
  throw new Problem(
    'shared_state_unavailable',
    `This group's leases have format version ${text.charAt(0)}, and this gateway reads version ${VERSION}. Upgrade it, or use the gateway that stored them.`,
  );
}

/** All polls that were turned away and do not wait count as this one worker, since they cannot be told apart. */
export const PASSER_BY = '';

export function keyOf({ topicId, partition }: Omit<Partition, 'topic'>): string {
  return `${topicId}:${partition}`;
}

/**
 * Who works on which partition of one group, at one moment. It decides and does no I/O.
 *
 * Leases keep workers out of each other's way. They do not guard the offsets: the coordinator does that, by
 * revision, so this state can be lost or set back at the cost of some records being delivered again.
 */
export class Leases {
  readonly #state: State;
  readonly #counts: Map<string, DeliveryCounts>;
  readonly #nowMs: number;
  readonly #user: string | undefined;
  #hasFreed = false;

  /** `newEra` is used if there is no `text`. `user` is who acts. */
  constructor(text: string | undefined, nowMs: number, newEra: string, user?: string) {
    const blank = { leases: [], unacknowledged: [], counts: [], turns: [], waiters: [] };
    this.#state =
      text === undefined
        ? { era: newEra, nextSerial: 1, forgottenThroughSerial: 0, ...blank }
        : decodeState(text);
    this.#counts = new Map(this.#state.counts);
    this.#nowMs = nowMs;
    this.#user = user;
    this.#state.waiters = this.#state.waiters.filter(([, untilMs]) => untilMs > nowMs);
    this.#revoke(({ expiresAtMs }) => expiresAtMs + MAX_LEASE_MS < nowMs);
  }

  toText(): string {
    const counts = [...this.#counts].slice(-MAX_COUNTED_PARTITIONS);
    return VERSION + JSON.stringify({ ...this.#state, counts });
  }

  /** An expired lease is not among these, yet it can be used until another worker takes one of its partitions. */
  get live(): readonly Lease[] {
    return this.#state.leases.filter(({ expiresAtMs }) => expiresAtMs > this.#nowMs);
  }

  /** How long the group must stay closed to Kafka-protocol members, if the lease of `ending` is left out. */
  holdMs(ending?: Receipt): number {
    return this.live
      .filter(({ token }) => token !== ending?.token)
      .reduce((longestMs, { holdsUntilMs }) => Math.max(longestMs, holdsUntilMs - this.#nowMs), IDLE_HOLD_MS);
  }

  get isWorthAnnouncing(): boolean {
    return this.#hasFreed && this.#state.waiters.length > 0;
  }

  /** For each leased partition, when its lease expires. */
  expiries(): Map<string, number> {
    return new Map(
      this.live.flatMap(({ partitions, expiresAtMs }) =>
        partitions.map((each) => [keyOf(each), expiresAtMs]),
      ),
    );
  }

  /** Not empty if a worker got records of it and has not acknowledged them, and so might still try. */
  countsOf(partition: Partition): DeliveryCounts {
    return this.#counts.get(keyOf(partition)) ?? [];
  }

  find({ era, serial, token }: Receipt): Lease | Ending {
    const state = this.#state;
    if (era !== state.era || serial >= state.nextSerial) return 'lost';
    const lease = state.leases.find((each) => each.serial === serial);
    if (lease !== undefined) return lease.token === token && lease.user === this.#user ? lease : 'lost';
    const ending = state.unacknowledged.find(([ended]) => ended === serial)?.[1];
    return ending ?? (serial > state.forgottenThroughSerial ? 'acknowledged' : 'lost');
  }

  /** Sets a fair share of `ready` aside for a poll, if any of it is free. That poll then waits no longer. */
  reserve<C extends Candidate & Partition>(
    ready: readonly C[],
    appetite: Appetite & { readonly leaseMs: number },
    { token, waiterId }: { token: string; waiterId: string },
  ): { receipt: Receipt; chosen: C[] } | undefined {
    const state = this.#state;
    const leased = this.expiries();
    const free = ready.filter((candidate) => !leased.has(keyOf(candidate)));
    if (free.length === 0) return undefined;
    const waiting = state.waiters.filter(([id]) => id === PASSER_BY || id !== waiterId);
    this.stopWaiting(waiterId);
    const others = { workerCount: this.live.length + waiting.length, partitionCount: leased.size };
    const chosen = chooseShare(free, state.turns, appetite, others);
    this.revoke(chosen);
    const serial = state.nextSerial++;
    const partitions = chosen.map(({ topic, topicId, partition }) => ({ topic, topicId, partition }));
    state.leases.push({
      serial,
      token,
      user: this.#user,
      expiresAtMs: this.#nowMs + RESERVATION_MS,
      holdsUntilMs: this.#nowMs + appetite.leaseMs,
      partitions,
      deliveries: [],
    });
    return { receipt: { era: state.era, serial, token }, chosen };
  }

  /** Narrows a reservation to what was read, which may be nothing. Returns when it expires, if there is a lease. */
  deliver(receipt: Receipt, deliveries: readonly Delivery[], leaseMs: number): number | undefined {
    const lease = this.find(receipt);
    if (typeof lease === 'string') return undefined;
    this.#state.turns = afterServing(this.#state.turns, lease.partitions, deliveries).slice(
      -MAX_REMEMBERED_TOPICS,
    );
    if (deliveries.length === 0) {
      this.#remove(lease);
      return undefined;
    }
    this.#hasFreed ||= deliveries.length < lease.partitions.length;
    lease.partitions = deliveries.map(({ topic, topicId, partition }) => ({ topic, topicId, partition }));
    lease.deliveries = deliveries;
    for (const each of deliveries) {
      this.#setCounts(each, afterDelivery(this.countsOf(each), each.startOffset, each.endOffset));
    }
    return this.extend(receipt, leaseMs);
  }

  /** Returns when it now expires, or undefined if it has ended. */
  extend(receipt: Receipt, leaseMs: number): number | undefined {
    const lease = this.find(receipt);
    if (typeof lease === 'string') return undefined;
    // Waiters sleep until the expiry that they saw.
    this.#hasFreed ||= this.#nowMs + leaseMs < lease.expiresAtMs;
    return (lease.expiresAtMs = lease.holdsUntilMs = this.#nowMs + leaseMs);
  }

  /** Notes that the coordinator has stored these offsets, even if the lease has been taken over since. */
  acknowledge(receipt: Receipt, committed: readonly (Partition & { readonly offset: number })[]): void {
    const state = this.#state;
    const lease = this.find(receipt);
    if (typeof lease !== 'string') {
      this.#remove(lease);
      for (const each of committed) this.#setCounts(each, afterCommit(this.countsOf(each), each.offset));
    } else if (receipt.era === state.era) {
      state.unacknowledged = state.unacknowledged.filter(([serial]) => serial !== receipt.serial);
    }
  }

  /** Returns how the lease has ended, now or before. */
  end(receipt: Receipt, ending: Exclude<Ending, 'acknowledged'>): Ending {
    const lease = this.find(receipt);
    if (typeof lease === 'string') return lease;
    this.#endUnacknowledged(lease, ending);
    return ending;
  }

  /** Ends every lease that covers one of these. */
  revoke(partitions: readonly Partition[]): void {
    const keys = new Set(partitions.map(keyOf));
    this.#revoke((lease) => lease.partitions.some((each) => keys.has(keyOf(each))));
  }

  /** After the offsets of these were set anew. */
  reset(partitions: readonly Partition[]): void {
    this.revoke(partitions);
    for (const each of partitions) this.#setCounts(each, []);
    this.#hasFreed = true;
  }

  /** Polls that give the same id count as one worker. */
  wait(waiterId: string, forMs: number): void {
    this.stopWaiting(waiterId);
    if (this.#state.waiters.length < MAX_WAITERS) this.#state.waiters.push([waiterId, this.#nowMs + forMs]);
  }

  stopWaiting(waiterId: string): void {
    this.#state.waiters = this.#state.waiters.filter(([id]) => id !== waiterId);
  }

  #revoke(isDue: (lease: Lease) => boolean): void {
    for (const lease of this.#state.leases.filter(isDue)) this.#endUnacknowledged(lease, 'lost');
  }

  #endUnacknowledged(lease: Lease, ending: Ending): void {
    const state = this.#state;
    this.#remove(lease);
    state.unacknowledged.push([lease.serial, ending]);
    if (state.unacknowledged.length <= MAX_UNACKNOWLEDGED_LEASES) return;
    const [serial = 0] = state.unacknowledged.shift() ?? [];
    state.forgottenThroughSerial = Math.max(state.forgottenThroughSerial, serial);
  }

  #remove(lease: Lease): void {
    this.#state.leases = this.#state.leases.filter((each) => each !== lease);
    this.#hasFreed = true;
  }

  #setCounts(partition: Partition, counts: DeliveryCounts): void {
    this.#counts.delete(keyOf(partition));
    if (counts.length > 0) this.#counts.set(keyOf(partition), counts);
  }
}
