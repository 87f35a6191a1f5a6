import { KafkaError, type WorkerCommit, type WorkerOffset } from '@highwater/client';
import type { Caller } from '../../auth/caller.ts';
import type { Brokers } from '../../brokers/brokers.ts';
import { Problem } from '../../problem.ts';
import type { SharedStore } from '../../store/shared-store.ts';
import { Leases } from './leases.ts';
import { STATE_TTL_MS } from './limits.ts';

const HOLDER = '/v1/groups';

export interface OffsetsCall {
  readonly topics: readonly string[];
  readonly holdMs: number;
  readonly revision?: string;
}

/** One group, as a request reaches it: its leases in the shared store, and its offsets at the coordinator. */
export class WorkerGroup {
  readonly name: string;
  readonly caller: Caller;
  readonly brokers: Brokers;
  readonly #store: SharedStore;

  constructor(caller: Caller, name: string) {
    this.name = name;
    this.caller = caller;
    this.brokers = caller.brokers;
    this.#store = caller.store;
  }

  async leases(): Promise<Leases> {
    return this.#open((await this.#store.get('groups', this.name))?.text);
  }

  /** `change` may run again, on newer leases. */
  changeLeases<Result>(change: (leases: Leases) => Result): Promise<Result> {
    return this.#store.update('groups', this.name, (before) => {
      const leases = this.#open(before);
      const unchanged = before ?? leases.toText();
      const result = change(leases);
      const text = leases.toText();
      if (text === unchanged) return { result };
      return { result, write: { text, ttlMs: STATE_TTL_MS, announce: leases.isWorthAnnouncing } };
    });
  }

  forgetLeases(): Promise<void> {
    const write = { text: undefined, ttlMs: 0, announce: true };
    return this.#store.update('groups', this.name, () => ({ write, result: undefined }));
  }

  /** Calls `watcher` when partitions may have come free. */
  watch(watcher: () => void): Promise<() => void> {
    return this.#store.watch('groups', this.name, watcher);
  }

  offsets(call: OffsetsCall): Promise<WorkerOffset[]> {
    return this.#commit(call, []);
  }

  /** Keeps Kafka-protocol members out for as long as the remaining leases need. If that fails, it only ends sooner or later than it should. */
  async renewHold(): Promise<void> {
    await this.leases()
      .then((leases) => this.offsets({ topics: [], holdMs: leases.holdMs() }))
      .catch(() => undefined);
  }

  /** Returns the offsets as they then are, or undefined if one had changed and so nothing was stored. */
  async tryCommit(call: OffsetsCall, commits: readonly WorkerCommit[]): Promise<WorkerOffset[] | undefined> {
    try {
      return await this.#commit(call, commits);
    } catch (error) {
      if (error instanceof KafkaError && error.code === 'INVALID_UPDATE_VERSION') return undefined;
      throw error;
    }
  }

  async #commit({ holdMs, ...call }: OffsetsCall, commits: readonly WorkerCommit[]): Promise<WorkerOffset[]> {
    const hold = { holder: HOLDER, holdMs };
    try {
      return await this.brokers.workers.commit({ ...call, groupId: this.name, hold }, commits);
    } catch (error) {
      if (!(error instanceof KafkaError && error.code === 'UNSUPPORTED_VERSION')) throw error;
      throw new Problem('broker_error', "Groups over HTTP need Highwater's brokers, and these are not.");
    }
  }

  #open(text: string | undefined): Leases {
    const newEra = text === undefined ? this.brokers.workers.newRevision() : '';
    return new Leases(text, this.brokers.clock.nowMs(), newEra, this.caller.user ?? undefined);
  }
}

/** Counts, for this gateway's metrics, the work that workers do twice. */
export class WorkerCounters {
  /** Leases that expired with their worker at work, and passed to another poll. */
  lostLeaseCount = 0;
  repeatedRecordCount = 0;
}
