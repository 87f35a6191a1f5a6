import type { KafkaError } from '../errors.ts';
import { positionAfterBatch } from '../fetch/decode-batch.ts';
import { FetchLoop } from '../fetch/fetch-loop.ts';
import type { Batches, FetchAnswer, Fetcher, FetchLimits, FetchTarget } from '../fetch/fetcher.ts';
import { TailMemory, TailWindow } from './tail-window.ts';

const MIB = 1024 * 1024;
const MEMORY_BYTES = 32 * MIB;
/** How long a batch is kept, and how long a tail that no read uses is still fetched. */
const LINGER_MS = 2000;
/** A long wait is made of short fetches, since a frozen leader is noticed only when one is overdue. */
export const MAX_FETCH_WAIT_MS = 1000;
const LIMITS: FetchLimits = { maxBytes: 4 * MIB, maxPartitionBytes: MIB, waitMs: MAX_FETCH_WAIT_MS };

/** A read that waits for a tail: the shared fetch at the end of a partition, with its latest batches. */
export interface TailWatcher {
  /** Any answer but an empty one is the last for its target. */
  onAnswer(target: FetchTarget, answer: FetchAnswer): void;
  onRetry(target: FetchTarget, error: KafkaError): void;
  /** The log has changed under the tail. Only a fetch of its own can tell what that means for the target. */
  onLost(target: FetchTarget): void;
}

interface Tail {
  readonly topic: TopicTails;
  readonly window: TailWindow;
  /** All are at the window's end. */
  watchers: Map<TailWatcher, FetchTarget>;
  fetching: FetchTarget;
  readableOffset: number;
  /** Set while the leader is not answering. */
  error: KafkaError | undefined;
  usedAtMs: number;
}

interface TopicTails {
  readonly id: string;
  readonly loop: FetchLoop;
  readonly byPartition: Map<number, Tail>;
}

/** Readers that are given the same one share its budget, and none of its records. */
export function newTailMemory(): TailMemory {
  return new TailMemory(MEMORY_BYTES);
}

/**
 * Fetches the ends of partitions once for all the reads that wait there, with one fetch for each topic and
 * leader. A tail moves on without waiting for its readers, and keeps its latest batches for those that come
 * back a moment later. One that falls further behind fetches for itself until it has caught up.
 */
export class Tails {
  readonly memory: TailMemory;
  readonly #fetcher: Fetcher;
  readonly #topics = new Map<string, TopicTails>();

  constructor(fetcher: Fetcher, memory = newTailMemory()) {
    this.memory = memory;
    this.#fetcher = fetcher;
    fetcher.lifetime.onClose(() => {
      for (const { loop, byPartition } of this.#topics.values()) {
        loop.stop();
        for (const { window } of byPartition.values()) memory.dropAll(window);
      }
      this.#topics.clear();
    });
  }

  /** Takes note of a read's own fetch. If that reached the end of the partition, a tail goes on from there. */
  learn(target: FetchTarget, { batches, readableOffset }: Batches): void {
    const last = batches.at(-1);
    const { offset, leaderEpoch } = last === undefined ? target : positionAfterBatch(last);
    if (offset !== readableOffset) return;
    const end = { offset, leaderEpoch };
    const fetching = { ...target, ...end, isCaughtUp: true };
    const tail = this.#find(target);
    if (tail === undefined) {
      const topic = this.#topicOf(target);
      // The tails of an earlier topic of this name are about to end.
      if (topic.id !== target.topicId) return;
      const window = new TailWindow({ topic: target.topic, partition: target.partition }, end);
      const state = { fetching, readableOffset, error: undefined, usedAtMs: this.#nowMs() };
      topic.byPartition.set(target.partition, { topic, window, watchers: new Map(), ...state });
      topic.loop.add(fetching);
    } else if (tail.window.end.offset === offset && tail.window.end.leaderEpoch === undefined) {
      // Without an epoch the tail would miss a truncation, so it could not serve readers that know one.
      if (leaderEpoch === undefined) return;
      tail.window.end = end;
      tail.topic.loop.remove(tail.fetching);
      tail.topic.loop.add((tail.fetching = fetching));
    }
  }

  /**
   * Returns false if no tail holds the target's position. Otherwise `watcher` hears at once what is known and,
   * unless that is records, stays until they come or `leave` is called.
   */
  join(target: FetchTarget, maxBytes: number, watcher: TailWatcher): boolean {
    const tail = this.#find(target);
    const batches = tail?.window.batchesFrom(target, maxBytes);
    if (tail === undefined || batches === undefined) return false;
    tail.usedAtMs = this.#nowMs();
    if (batches.length === 0) tail.watchers.set(watcher, target);
    if (batches.length === 0 && tail.error !== undefined) watcher.onRetry(target, tail.error);
    else watcher.onAnswer(target, { status: 'ok', batches, readableOffset: tail.readableOffset });
    return true;
  }

  leave(target: FetchTarget, watcher: TailWatcher): void {
    const tail = this.#find(target);
    if (tail?.watchers.delete(watcher) === true) tail.usedAtMs = this.#nowMs();
  }

  #find({ topic: name, topicId, partition }: FetchTarget): Tail | undefined {
    const topic = this.#topics.get(name);
    return topic?.id === topicId ? topic.byPartition.get(partition) : undefined;
  }

  #topicOf({ topic: name, topicId }: FetchTarget): TopicTails {
    let topic = this.#topics.get(name);
    if (topic === undefined) {
      const loop = new FetchLoop(this.#fetcher, {
        limits: () => LIMITS,
        onAnswer: (target, answer) => this.#onAnswer(this.#find(target), answer),
        onRetry: (target, error) => this.#onRetry(this.#find(target), error),
      });
      topic = { id: topicId, loop, byPartition: new Map() };
      this.#topics.set(name, topic);
    }
    return topic;
  }

  #onAnswer(tail: Tail | undefined, answer: FetchAnswer): void {
    if (tail === undefined || this.#endIfUnused(tail)) return;
    const { watchers, window } = tail;
    if (answer.status !== 'ok') {
      this.#end(tail);
      for (const [watcher, target] of watchers) {
        if (answer.status === 'error' || answer.status === 'recreated') watcher.onAnswer(target, answer);
        else watcher.onLost(target);
      }
      return;
    }
    const isNews = answer.batches.length > 0 || tail.error !== undefined;
    const nowMs = this.#nowMs();
    for (const batch of answer.batches) this.memory.append(window, batch, nowMs);
    tail.readableOffset = answer.readableOffset;
    tail.error = undefined;
    tail.topic.loop.add((tail.fetching = { ...tail.fetching, ...window.end }));
    if (watchers.size > 0) tail.usedAtMs = nowMs;
    if (answer.batches.length > 0) tail.watchers = new Map();
    if (isNews) for (const [watcher, target] of watchers) watcher.onAnswer(target, answer);
  }

  #onRetry(tail: Tail | undefined, error: KafkaError): void {
    if (tail !== undefined && !this.#endIfUnused(tail)) tail.error = error;
  }

  #endIfUnused(tail: Tail): boolean {
    const staleAtMs = this.#nowMs() - LINGER_MS;
    this.memory.dropOlderThan(staleAtMs);
    const isUnused = tail.watchers.size === 0 && tail.usedAtMs < staleAtMs;
    if (isUnused) this.#end(tail);
    return isUnused;
  }

  #end({ topic, window, fetching }: Tail): void {
    this.memory.dropAll(window);
    topic.byPartition.delete(fetching.partition);
    topic.loop.remove(fetching);
    if (topic.byPartition.size > 0) return;
    topic.loop.stop();
    this.#topics.delete(fetching.topic);
  }

  #nowMs(): number {
    return this.#fetcher.cluster.settings.clock.monotonicMs();
  }
}
