import { listOffsets } from '../cluster/list-offsets.ts';
import { DENIAL_PAUSE_MS } from '../cluster/settings.ts';
import type { IsolationLevel, OffsetQuery, Position } from '../types.ts';
import type { AssignedPartition } from './assigned-partition.ts';
import { FetchLoop } from './fetch-loop.ts';
import type { FetchAnswer, Fetcher, FetchLimits, FetchTarget } from './fetcher.ts';

/**
 * Fetches ahead for a consumer's partitions. A partition is fetched while it holds less than `maxPartitionBytes`
 * and all together hold less than `maxBytes`, so each bound is passed by at most the fetches under way.
 */
export class Prefetcher {
  /** The partitions with batches or a problem to deliver, in the order in which they will be served. */
  readonly ready = new Set<AssignedPartition>();
  readonly #fetcher: Fetcher;
  readonly #limits: FetchLimits;
  readonly #onOutOfRange: 'error' | 'earliest' | 'latest';
  readonly #onReady: () => void;
  readonly #loop: FetchLoop;
  readonly #fetching = new Map<FetchTarget, AssignedPartition>();
  /** Those that wait for room under `maxBytes`. */
  readonly #heldBack = new Set<AssignedPartition>();
  /** Each partition's share of `#bufferedBytes`. Only assigned partitions have an entry. */
  readonly #counted = new Map<AssignedPartition, number>();
  #bufferedBytes = 0;

  constructor(
    fetcher: Fetcher,
    limits: FetchLimits,
    onOutOfRange: 'error' | 'earliest' | 'latest',
    onReady: () => void,
  ) {
    this.#fetcher = fetcher;
    this.#limits = limits;
    this.#onOutOfRange = onOutOfRange;
    this.#onReady = onReady;
    this.#loop = new FetchLoop(fetcher, {
      limits: () => limits,
      onAnswer: (target, answer) => this.#receive(target, answer),
      onRetry: (_target, error) => fetcher.cluster.settings.reachability.noteRetry(error),
    });
  }

  get isolationLevel(): IsolationLevel {
    return this.#fetcher.isolationLevel;
  }

  replace(partitions: Iterable<AssignedPartition>): void {
    for (const state of this.#counted.keys()) this.#stopFetching(state);
    this.#counted.clear();
    this.#heldBack.clear();
    this.ready.clear();
    this.#bufferedBytes = 0;
    for (const state of partitions) this.add(state);
  }

  add(state: AssignedPartition): void {
    this.#counted.set(state, 0);
    this.update(state);
  }

  remove(state: AssignedPartition): void {
    // Emptying it first gives its room to the partitions that are held back.
    state.isPaused = true;
    this.reset(state, state.position);
    this.#counted.delete(state);
    this.#heldBack.delete(state);
  }

  /** Drops what was fetched for a partition, and goes on from `position`. */
  reset(state: AssignedPartition, position: Position): void {
    this.#stopFetching(state);
    state.moveTo(position);
    this.update(state);
  }

  /** For a denial that has been reported. Access may be granted, so the partition is tried again after a pause. */
  tryAgainLater(state: AssignedPartition): void {
    state.notBeforeMs = this.#fetcher.cluster.settings.clock.monotonicMs() + DENIAL_PAUSE_MS;
    this.reset(state, state.position);
  }

  /** If the lookup fails, the partition goes on from where it was. A later seek wins over this one. */
  lookUp(state: AssignedPartition, query: OffsetQuery): Promise<void> {
    const { cluster, lifetime, isolationLevel } = this.#fetcher;
    const { topic, partition } = state;
    const timeoutMs = cluster.settings.requestTimeoutMs;
    const wanted = { topic, partitions: [partition], query, timeoutMs, isolationLevel };
    return this.moveWhenFound(state, state.position, async () => {
      const [found] = await listOffsets(cluster, lifetime, wanted);
      return found && { offset: found.offset, leaderEpoch: undefined };
    });
  }

  /** Delivers nothing until `find` has ended, and then goes on from what it found, or else from `position`. */
  async moveWhenFound(
    state: AssignedPartition,
    position: Position,
    find: () => Promise<Position | undefined>,
  ): Promise<void> {
    const lookup = Symbol('lookup');
    state.lookup = lookup;
    this.reset(state, position);
    try {
      position = (await find()) ?? position;
    } finally {
      if (state.lookup === lookup) {
        state.lookup = undefined;
        this.reset(state, position);
      }
    }
  }

  /** Must follow any change to a partition's buffer. It sends the partition to the back of `ready`. */
  update(state: AssignedPartition): void {
    const counted = this.#counted.get(state);
    if (counted === undefined) return;
    this.#bufferedBytes += state.bufferedBytes - counted;
    this.#counted.set(state, state.bufferedBytes);
    this.ready.delete(state);
    if (!state.isPaused && (state.hasBatches || state.problem !== undefined)) {
      this.ready.add(state);
      this.#onReady();
    }
    if (state.problem !== undefined) this.#stopFetching(state);
    this.#heldBack.add(state);
    if (this.#bufferedBytes >= this.#limits.maxBytes) return;
    for (const waiting of this.#heldBack) this.#startFetching(waiting);
    this.#heldBack.clear();
  }

  stop(): void {
    this.replace([]);
    this.#loop.stop();
  }

  #startFetching(state: AssignedPartition): void {
    if (state.isPaused || (state.target ?? state.lookup ?? state.problem) !== undefined) return;
    if (state.bufferedBytes >= this.#limits.maxPartitionBytes) return;
    state.target = state.nextTarget();
    this.#fetching.set(state.target, state);
    this.#loop.add(state.target, state.notBeforeMs);
  }

  #stopFetching(state: AssignedPartition): void {
    if (state.target === undefined) return;
    this.#loop.remove(state.target);
    this.#fetching.delete(state.target);
    state.target = undefined;
  }

  #receive(target: FetchTarget, answer: FetchAnswer): void {
    const state = this.#fetching.get(target);
    if (state === undefined) throw new Error('A fetch was answered after it was withdrawn');
    this.#stopFetching(state);
    if (answer.status === 'ok') state.receive(answer.batches, answer.readableOffset);
    else if (answer.status === 'out-of-range' && this.#onOutOfRange !== 'error') {
      state.skipTo(this.#onOutOfRange === 'earliest' ? answer.logStartOffset : answer.readableOffset);
    } else state.problem = state.errorFor(answer);
    this.update(state);
  }
}
