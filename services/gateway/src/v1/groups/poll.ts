import type { ConsumerRecord, OffsetQuery, WorkerOffset } from '@highwater/client';
import { sleep } from '@highwater/runtime/core';
import { byTopic } from '../../by-topic.ts';
import { DEFAULT_READ_BYTES } from '../../limits.ts';
import { findBacklogs, type PartitionBacklog } from './backlog.ts';
import type { Partition } from './lease-state.ts';
import { ANY_NON_WAITING_POLL, keyOf, type LeaseRequest, type Reservation } from './leases.ts';
import { RECHECK_MS } from './limits.ts';
import { type Gap, type PageLimits, readReserved, type ReservedRead } from './read-reserved.ts';
import type { Receipt } from './receipt.ts';
import { deliveryCountOf } from './retries.ts';
import type { WorkerCounters, WorkerGroup } from './worker-group.ts';

/** Attempts that found records and then lost them to a race. After these, only a poll with time left goes on. */
const FREE_ATTEMPTS = 4;
const RETRY_PAUSE_MS = 50;

export interface PollRequest extends LeaseRequest, Omit<PageLimits, 'maxRecords'> {
  readonly topics: readonly string[];
  readonly from: OffsetQuery;
  readonly waitMs: number;
  readonly counters: WorkerCounters;
  /** Whether the gateway has reserved memory for a page of this size. 0 releases it. */
  readonly reserve: (sizeBytes: number) => boolean;
}

export interface Batch {
  readonly receipt: Receipt;
  readonly expiresAtMs: number;
  readonly pages: readonly {
    readonly topic: string;
    readonly records: readonly ConsumerRecord[];
    readonly deliveryCountAt: (offset: number) => number;
  }[];
}

/** What there is to wait for when no partition is both free and behind. */
interface Idle {
  readonly tails: readonly PartitionBacklog[];
  readonly nextExpiryMs: number;
}

/**
 * One poll. It reserves partitions first and reads their offsets after, so that it never delivers what another
 * worker has acknowledged in between. While it waits it holds nothing.
 */
export class Poll {
  readonly gaps: Gap[] = [];
  readonly #group: WorkerGroup;
  readonly #request: PollRequest;
  readonly #id: string;
  #isListedAsWaiting = false;
  #wake = new AbortController();

  constructor(group: WorkerGroup, request: PollRequest) {
    this.#group = group;
    this.#request = request;
    this.#id = request.waitMs > 0 ? group.brokers.workers.newRevision() : ANY_NON_WAITING_POLL;
  }

  /** Resolves to nothing once the wait is over or the request's signal aborts. */
  async run(): Promise<Batch | undefined> {
    const { waitMs, signal } = this.#request;
    const { clock } = this.#group.brokers;
    const deadlineMs = clock.monotonicMs() + waitMs;
    const wake = (): void => this.#wake.abort();
    const unwatch = waitMs > 0 ? await this.#group.watch(wake) : undefined;
    signal.addEventListener('abort', wake);
    try {
      for (let misses = 0; !signal.aborted;) {
        this.#wake = new AbortController();
        const outcome = await this.#attempt();
        if (outcome !== 'missed' && 'receipt' in outcome) return outcome;
        if (outcome === 'missed' && ++misses < FREE_ATTEMPTS) continue;
        const remainingMs = deadlineMs - clock.monotonicMs();
        if (remainingMs <= 0) break;
        if (outcome === 'missed') await sleep(clock, RETRY_PAUSE_MS);
        else await this.#wait(outcome, remainingMs);
      }
      if (this.#isListedAsWaiting) await this.#group.changeLeases((leases) => leases.stopWaiting(this.#id));
      return undefined;
    } catch (error) {
      // No later poll would report these. The next one meets the failure again, if it lasts.
      if (this.gaps.length > 0) return undefined;
      throw error;
    } finally {
      signal.removeEventListener('abort', wake);
      unwatch?.();
    }
  }

  async #attempt(): Promise<Batch | Idle | 'missed'> {
    const group = this.#group;
    const { topics, from } = this.#request;
    const holdMs = (await group.leases()).holdMs();
    const backlogs = await findBacklogs(group, { topics, holdMs }, from);
    const ready = backlogs
      .filter(({ offset, endOffset }) => offset !== endOffset)
      .map((each) => ({ ...each, lag: Math.max(1, each.endOffset - each.offset) }));

    const identity = { token: group.brokers.workers.newRevision(), waiterId: this.#id };
    const { reservation, leases } = await group.changeLeases((leases) => {
      const reservation = leases.reserve(ready, this.#request, identity);
      const isWaiter = this.#id !== ANY_NON_WAITING_POLL || ready.length > 0;
      if (reservation === undefined && isWaiter) leases.wait(this.#id, 2 * RECHECK_MS);
      return { reservation, leases };
    });
    this.#isListedAsWaiting = reservation === undefined && this.#id !== ANY_NON_WAITING_POLL;
    if (reservation === undefined) {
      const expiries = leases.expiries();
      const nextExpiryMs = backlogs.reduce(
        (min, each) => Math.min(min, expiries.get(keyOf(each)) ?? min),
        Infinity,
      );
      return { tails: backlogs.filter((each) => !expiries.has(keyOf(each))), nextExpiryMs };
    }

    const { receipt, chosen, lostLeaseCount } = reservation;
    this.#request.counters.lostLeaseCount += lostLeaseCount;
    const unsettled = chosen.filter((each) => leases.countsOf(each).length > 0);
    let pages: ReservedRead['pages'] = [];
    let batch: Batch | undefined;
    try {
      pages = await this.#read(reservation, unsettled, leases.holdMs());
    } finally {
      batch = await this.#deliver(receipt, this.#request.signal.aborted ? [] : pages);
    }
    if (batch === undefined) await group.renewHold();
    return batch ?? 'missed';
  }

  async #read(
    { chosen, maxRecords }: Reservation<Partition>,
    unsettled: readonly Partition[],
    holdMs: number,
  ): Promise<ReservedRead['pages']> {
    const group = this.#group;
    const call = { topics: [...byTopic(chosen).keys()], holdMs };
    let stored: WorkerOffset[] | undefined = await group.offsets(call);
    if (unsettled.length > 0) {
      // A new revision of the same offset fences the earlier worker, whose commit may be on its way.
      const renewals = pick(stored, unsettled).map((each) => ({ ...each, expectedRevision: each.revision }));
      stored = await group.tryCommit(call, renewals);
    }
    if (stored === undefined) return [];

    const { maxBytes, reserve, signal } = this.#request;
    const hasRoom = maxBytes <= DEFAULT_READ_BYTES || reserve(maxBytes);
    const limits = { signal, maxRecords, maxBytes: hasRoom ? maxBytes : DEFAULT_READ_BYTES };
    const reading = await readReserved(group.brokers, pick(stored, chosen), limits).catch(
      (error: unknown) => {
        if (!signal.aborted) throw error;
      },
    );
    if (reading === undefined || reading.pages.length === 0) reserve(0);
    if (reading === undefined) return [];
    const { pages, moves, gaps, failure } = reading;
    if (moves.length > 0 && (await group.tryCommit(call, moves)) !== undefined) this.gaps.push(...gaps);
    if (failure !== undefined && pages.length === 0) throw failure;
    return pages;
  }

  async #deliver(receipt: Receipt, pages: ReservedRead['pages']): Promise<Batch | undefined> {
    const isAlone = pages.length === 1 && pages[0]?.records.length === 1;
    const batch = await this.#group.changeLeases((leases) => {
      const counted = pages.map(({ delivery, records }) => {
        const before = leases.countsOf(delivery);
        const deliveryCountAt = (offset: number): number => deliveryCountOf(before, offset, isAlone);
        return { topic: delivery.topic, records, deliveryCountAt };
      });
      const expiresAtMs = leases.deliver(receipt, pages, this.#request.leaseMs);
      return expiresAtMs === undefined ? undefined : { receipt, expiresAtMs, pages: counted };
    });
    const { counters } = this.#request;
    for (const { records, deliveryCountAt } of batch?.pages ?? []) {
      const firstNew = records.findIndex(({ offset }) => deliveryCountAt(offset) === 1);
      counters.repeatedRecordCount += firstNew < 0 ? records.length : firstNew;
    }
    return batch;
  }

  /** Ends when a free partition gets a record, a lease ends or expires, or it is time to look again. */
  async #wait({ tails, nextExpiryMs }: Idle, remainingMs: number): Promise<void> {
    const { signal } = this.#wake;
    if (signal.aborted) return;
    const { clock, reader } = this.#group.brokers;
    const waitMs = Math.max(1, Math.ceil(Math.min(remainingMs, RECHECK_MS, nextExpiryMs - clock.nowMs())));
    const arrivals = [...byTopic(tails)].map(async ([topic, partitions]) => {
      const request = {
        topic,
        topicId: partitions[0]?.topicId,
        partitions,
        maxBytes: 1,
        maxRecords: 1,
        waitMs,
        signal,
      };
      // The next attempt meets any failure again, and reports it.
      const result = await reader.read(request).catch(() => undefined);
      const hasRecord = result?.partitions.some((read) => read.status === 'ok' && read.records.length > 0);
      if (hasRecord !== true) await sleep(clock, RETRY_PAUSE_MS, signal);
    });
    await Promise.race([sleep(clock, waitMs, signal), ...arrivals]);
    this.#wake.abort();
  }
}

/** In the order of `partitions`. One whose offset has been deleted is left out. */
function pick(offsets: readonly WorkerOffset[], partitions: readonly Partition[]): WorkerOffset[] {
  const byKey = new Map(offsets.map((offset) => [keyOf(offset), offset]));
  return partitions.flatMap((partition) => byKey.get(keyOf(partition)) ?? []);
}
