import type { ConsumerRecord } from '@highwater/client';
import { nextBatchSize, type Workload } from '../../batch-pacing.ts';
import { DEFAULT_READ_RECORDS } from '../../limits.ts';
import { afterServing, type Candidate, chooseShare } from './fair-share.ts';
import {
  decodeState,
  type Delivery,
  encodeState,
  type Lease,
  type LeaseOutcome,
  type Overrun,
  type Partition,
  type State,
} from './lease-state.ts';
import {
  FIRST_BATCH_RECORDS,
  IDLE_HOLD_MS,
  MAX_LEASE_MS,
  MAX_REMEMBERED_TOPICS,
  MAX_UNACKNOWLEDGED_LEASES,
  MAX_WAITERS,
  RESERVATION_MS,
} from './limits.ts';
import type { Receipt } from './receipt.ts';
import { type DeliveryCounts, Retries } from './retries.ts';

export type { Partition };

export interface LeaseRequest {
  /** Without it, a poll gets as many records as the group's workers have shown that they finish in time. */
  readonly limit: number | undefined;
  readonly maxPartitions: number;
  readonly leaseMs: number;
}

export interface Reservation<Chosen> {
  readonly receipt: Receipt;
  readonly chosen: Chosen[];
  readonly maxRecords: number;
  /** The leases that had expired with their workers at work, and that this one ended. */
  readonly lostLeaseCount: number;
}

/** What a poll has read from one partition. */
export interface Page {
  readonly delivery: Delivery;
  readonly records: readonly ConsumerRecord[];
}

/** All polls that were turned away and do not wait count as this one worker, since they cannot be told apart. */
export const ANY_NON_WAITING_POLL = '';

export function keyOf({ topicId, partition }: Omit<Partition, 'topic'>): string {
  return `${topicId}:${partition}`;
}

/**
 * Who works on which partition of one group, at one moment. It decides and does no I/O.
 *
 * Leases keep workers out of each other's way. They do not protect the offsets: the coordinator does that, by
 * revision, so this state can be lost or set back at the cost of some records being delivered again.
 */
export class Leases {
  readonly #state: State;
  readonly #retries: Retries;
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
    this.#retries = new Retries(this.#state);
    this.#nowMs = nowMs;
    this.#user = user;
    this.#state.waiters = this.#state.waiters.filter(([, untilMs]) => untilMs > nowMs);
    const abandoned = this.#state.leases.filter(({ expiresAtMs }) => expiresAtMs + MAX_LEASE_MS < nowMs);
    for (const lease of abandoned) this.#endUnacknowledged(lease, 'lost');
  }

  toText(): string {
    return encodeState({ ...this.#state, ...this.#retries.toStored() });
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
    return this.#retries.countsOf(keyOf(partition));
  }

  find({ era, serial, token }: Receipt): Lease | LeaseOutcome {
    const state = this.#state;
    if (era !== state.era || serial >= state.nextSerial) return 'lost';
    const lease = state.leases.find((each) => each.serial === serial);
    if (lease !== undefined) return lease.token === token && lease.user === this.#user ? lease : 'lost';
    const ending = state.unacknowledged.find(([ended]) => ended === serial)?.[1];
    return ending ?? (serial > state.forgottenThroughSerial ? 'acknowledged' : 'lost');
  }

  /** Sets a fair share of `ready` aside for a poll, if any of it is free. That poll then waits no longer. */
  reserve<C extends Candidate & Partition & { readonly offset: number }>(
    ready: readonly C[],
    { limit, maxPartitions, leaseMs }: LeaseRequest,
    { token, waiterId }: { token: string; waiterId: string },
  ): Reservation<C> | undefined {
    const state = this.#state;
    const leased = this.expiries();
    const free = ready
      .filter((each) => !leased.has(keyOf(each)))
      .map((each) => ({ ...each, repeatSize: this.#retries.batchSizeAt(keyOf(each), each.offset) }));
    if (free.length === 0) return undefined;
    const waiting = state.waiters.filter(([id]) => id === ANY_NON_WAITING_POLL || id !== waiterId);
    this.stopWaiting(waiterId);
    const others = { workerCount: this.live.length + waiting.length, partitionCount: leased.size };
    const maxRecords = limit ?? state.batchSize ?? FIRST_BATCH_RECORDS;
    const chosen = chooseShare(free, state.turns, { maxRecords, maxPartitions }, others);
    let lostLeaseCount = 0;
    for (const lease of this.#covering(chosen)) {
      const { workload, expiresAtMs } = lease;
      this.#endUnacknowledged(lease, 'lost', workload && { ...workload, expiresAtMs });
      if (workload !== undefined) lostLeaseCount++;
    }
    const serial = state.nextSerial++;
    const partitions = chosen.map(({ topic, topicId, partition }) => ({ topic, topicId, partition }));
    state.leases.push({
      serial,
      token,
      user: this.#user,
      expiresAtMs: this.#nowMs + RESERVATION_MS,
      holdsUntilMs: this.#nowMs + leaseMs,
      partitions,
      deliveries: [],
    });
    return {
      receipt: { era: state.era, serial, token },
      chosen,
      maxRecords: Math.min(maxRecords, chosen[0]?.repeatSize ?? Infinity),
      lostLeaseCount,
    };
  }

  /** Narrows a reservation to what was read, which may be nothing. Returns when it expires, if there is a lease. */
  deliver(receipt: Receipt, pages: readonly Page[], leaseMs: number): number | undefined {
    const lease = this.find(receipt);
    if (typeof lease === 'string') return undefined;
    const deliveries = pages.map(({ delivery }) => delivery);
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
    const recordCount = pages.reduce((sum, { records }) => sum + records.length, 0);
    lease.workload = { recordCount, deliveredAtMs: this.#nowMs };
    for (const { delivery, records } of pages) {
      const { startOffset, endOffset } = delivery;
      const span = {
        firstRecordOffset: records[0]?.offset ?? startOffset,
        endOffset,
        isAlone: recordCount === 1,
      };
      lease.streak = this.#retries.deliver(keyOf(delivery), span);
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

  /** The worker gives the records back, and they stay with nobody for `delayMs`. */
  holdBack(receipt: Receipt, delayMs: number): void {
    const lease = this.find(receipt);
    if (typeof lease !== 'string') lease.workload = undefined;
    this.extend(receipt, delayMs);
  }

  /** Notes that the coordinator has stored these offsets, even if the lease has been taken over since. */
  acknowledge(receipt: Receipt, committed: readonly (Partition & { readonly offset: number })[]): void {
    const state = this.#state;
    const lease = this.find(receipt);
    if (typeof lease === 'string') {
      if (receipt.era !== state.era) return;
      state.unacknowledged = state.unacknowledged.filter(([serial]) => serial !== receipt.serial);
      return;
    }
    this.#remove(lease);
    const offsets = new Map(committed.map((each) => [keyOf(each), each.offset]));
    const isWhole = lease.deliveries.every((each) => offsets.get(keyOf(each)) === each.endOffset);
    const workload = isWhole ? lease.workload : undefined;
    const streak = workload === undefined ? 0 : (lease.streak ?? 0) + workload.recordCount;
    for (const [key, offset] of offsets) this.#retries.acknowledge(key, offset, streak);
    if (workload === undefined) return;
    // A lease can only pass to another worker, so one that works alone has all the time that it needs.
    const hasCompany = state.leases.length + state.waiters.length > 0;
    this.#pace(workload, hasCompany ? lease.expiresAtMs : Infinity);
  }

  /** Call it for a worker that is done with a receipt. Returns how the lease has ended, now or before. */
  end(receipt: Receipt, ending: Exclude<LeaseOutcome, 'acknowledged'>): LeaseOutcome {
    const state = this.#state;
    const lease = this.find(receipt);
    if (typeof lease !== 'string') {
      this.#endUnacknowledged(lease, ending);
      return ending;
    }
    const entry = state.unacknowledged.find(([serial]) => serial === receipt.serial);
    if (receipt.era === state.era && entry?.[2] !== undefined) {
      this.#pace(entry[2], entry[2].expiresAtMs);
      entry.pop();
    }
    return lease;
  }

  /** After the offsets of these were set anew. */
  reset(partitions: readonly Partition[]): void {
    for (const lease of this.#covering(partitions)) this.#endUnacknowledged(lease, 'lost');
    for (const each of partitions) this.#retries.forget(keyOf(each));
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

  #covering(partitions: readonly Partition[]): Lease[] {
    const keys = new Set(partitions.map(keyOf));
    return this.#state.leases.filter((lease) => lease.partitions.some((each) => keys.has(keyOf(each))));
  }

  #pace(workload: Workload, dueAtMs: number): void {
    const size = this.#state.batchSize ?? FIRST_BATCH_RECORDS;
    const next = nextBatchSize(size, workload, dueAtMs - workload.deliveredAtMs, this.#nowMs);
    this.#state.batchSize = Math.min(next, DEFAULT_READ_RECORDS);
  }

  #endUnacknowledged(lease: Lease, ending: LeaseOutcome, overrun?: Overrun): void {
    const state = this.#state;
    this.#remove(lease);
    state.unacknowledged.push(overrun ? [lease.serial, ending, overrun] : [lease.serial, ending]);
    if (state.unacknowledged.length <= MAX_UNACKNOWLEDGED_LEASES) return;
    const [serial = 0] = state.unacknowledged.shift() ?? [];
    state.forgottenThroughSerial = Math.max(state.forgottenThroughSerial, serial);
  }

  #remove(lease: Lease): void {
    this.#state.leases = this.#state.leases.filter((each) => each !== lease);
    this.#hasFreed = true;
  }
}
