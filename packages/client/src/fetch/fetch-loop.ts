import { ErrorCode } from '@highwater/protocol';
import { backoffMs, type Timer } from '@highwater/runtime/core';
import { watchLeader } from '../cluster/ask-leaders.ts';
import { DeadlineTimer } from '../cluster/deadlines.ts';
import type { Broker } from '../cluster/metadata-cache.ts';
import { RETRY_BACKOFF } from '../cluster/settings.ts';
import {
  brokerError,
  KafkaError,
  namePartition,
  rethrow,
  unknownPartition,
  unknownTopic,
} from '../errors.ts';
import type { TopicDescription } from '../types.ts';
import type { FetchAnswer, Fetcher, FetchLimits, FetchTarget } from './fetcher.ts';

/** One lagging broker can deny that a topic exists or give its old id. Such an answer is believed once it has stood for this long. */
const CONFIRM_MS = 1000;

export interface FetchLoopEvents {
  /** Asked before each fetch. */
  limits(): FetchLimits;
  /** The target has left the loop. To read on, add the next. */
  onAnswer(target: FetchTarget, answer: FetchAnswer): void;
  /** The target stays, and is tried again. */
  onRetry?(target: FetchTarget, error: KafkaError): void;
}

interface Progress {
  flight: InFlightFetch | undefined;
  retryAtMs: number;
  failures: number;
  goneSinceMs: number | undefined;
}

interface InFlightFetch {
  readonly lane: string;
  readonly targets: readonly FetchTarget[];
  readonly controller: AbortController;
  readonly watch: Timer;
}

/**
 * Fetches each target until its leader has answered, through errors and changes of leader. Each leader has two
 * lanes of one fetch each: one waits for partitions that are caught up, and so never holds up the other.
 */
export class FetchLoop {
  readonly #fetcher: Fetcher;
  readonly #events: FetchLoopEvents;
  /** Brokers serve partitions in the order asked, which is the order added. */
  readonly #targets = new Map<FetchTarget, Progress>();
  readonly #flights = new Map<string, InFlightFetch>();
  readonly #timer: DeadlineTimer;
  readonly #stopListening: () => void;

  constructor(fetcher: Fetcher, events: FetchLoopEvents) {
    this.#fetcher = fetcher;
    this.#events = events;
    this.#timer = new DeadlineTimer(fetcher.cluster.settings.clock, () => this.#dispatch());
    this.#stopListening = fetcher.cluster.onUpdate((denials) => {
      this.#timer.setSoon();
      if (denials !== undefined) this.#failStuck(denials);
    });
  }

  add(target: FetchTarget, notBeforeMs = -Infinity): void {
    this.#targets.set(target, {
      flight: undefined,
      retryAtMs: notBeforeMs,
      failures: 0,
      goneSinceMs: undefined,
    });
    this.#timer.setSoon();
  }

  remove(target: FetchTarget): void {
    const flight = this.#targets.get(target)?.flight;
    this.#targets.delete(target);
    if (flight?.targets.some((other) => this.#targets.has(other)) !== false) return;
    this.#abort(flight);
    this.#timer.setSoon();
  }

  stop(): void {
    this.#targets.clear();
    for (const flight of this.#flights.values()) this.#abort(flight);
    this.#stopListening();
    this.#timer.cancel();
  }

  #dispatch(): void {
    const nowMs = this.#nowMs();
    const lanes = new Map<string, { leader: Broker; isWaiting: boolean; targets: FetchTarget[] }>();
    for (const [target, progress] of [...this.#targets]) {
      if (progress.flight !== undefined || !this.#targets.has(target)) continue;
      const leader = progress.retryAtMs > nowMs ? undefined : this.#route(target, progress, nowMs);
      if (leader === undefined) {
        if (this.#targets.has(target)) this.#timer.setFor(progress.retryAtMs);
        continue;
      }
      // A target that has failed does not wait, so that failing again does not disturb those that do.
      const isWaiting = target.isCaughtUp && progress.failures === 0;
      const name = `${leader.key} ${isWaiting ? 'waiting' : 'behind'}`;
      const lane = lanes.get(name) ?? { leader, isWaiting, targets: [] };
      lanes.set(name, lane);
      lane.targets.push(target);
    }
    for (const [name, { leader, isWaiting, targets }] of lanes) {
      const flight = this.#flights.get(name);
      if (flight !== undefined && !isWaiting) continue;
      // Newcomers would otherwise see no record until the waiting fetch has run its time.
      if (flight !== undefined) this.#abort(flight);
      const wanted = [...(flight?.targets ?? []), ...targets].filter((target) => this.#targets.has(target));
      if (wanted.length > 0) this.#launch(name, leader, wanted, isWaiting);
    }
  }

  /** Without a leader to ask, it has either answered the target or set it up for another try. */
  #route(target: FetchTarget, progress: Progress, nowMs: number): Broker | undefined {
    const { cluster } = this.#fetcher;
    const { topic: name, partition } = target;
    const subject = namePartition(name, partition);
    const topic = cluster.cachedTopic(name);
    const state = topic?.id === target.topicId ? topic.partitions[partition] : undefined;
    if (state === undefined) {
      progress.goneSinceMs ??= nowMs;
      if (nowMs - progress.goneSinceMs < CONFIRM_MS) {
        this.#retry(target, progress, brokerError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, subject));
      } else this.#answer(target, whyGone(target, topic));
      return undefined;
    }
    progress.goneSinceMs = undefined;
    const leader = cluster.cachedLeader(name, partition);
    // A position from a later epoch proves that this leader was deposed. It would call the position invalid.
    const isStale = (target.leaderEpoch ?? state.leaderEpoch) > state.leaderEpoch;
    if (leader !== undefined && !isStale) {
      cluster.refreshIfOld(name, nowMs);
      return leader;
    }
    const errorCode = isStale ? ErrorCode.UNKNOWN_LEADER_EPOCH : ErrorCode.LEADER_NOT_AVAILABLE;
    this.#retry(target, progress, brokerError(errorCode, subject));
    return undefined;
  }

  #launch(lane: string, leader: Broker, targets: readonly FetchTarget[], isWaiting: boolean): void {
    const limits = isWaiting ? this.#events.limits() : { ...this.#events.limits(), waitMs: 0 };
    const controller = new AbortController();
    const watch = watchLeader(this.#fetcher.cluster, leader, targets, limits.waitMs, () => {
      this.#abort(flight);
      this.#timer.setSoon();
    });
    const flight: InFlightFetch = { lane, targets, controller, watch };
    this.#flights.set(lane, flight);
    this.#setFlight(targets, flight);
    this.#fetcher.fetch(leader, targets, limits, controller.signal).then((results) => {
      if (controller.signal.aborted) return;
      this.#finish(flight);
      this.#timer.setSoon();
      // Those that got data are answered last, and so are asked for last the next time.
      const hasData = (target: FetchTarget): number => {
        const result = results.get(target);
        return Number(result !== undefined && 'batches' in result && result.batches.length > 0);
      };
      for (const target of targets.toSorted((a, b) => hasData(a) - hasData(b))) {
        const [progress, result] = [this.#targets.get(target), results.get(target)];
        if (progress === undefined || result === undefined) continue;
        if (result instanceof KafkaError) this.#retry(target, progress, result);
        else this.#answer(target, result);
      }
    }, rethrow);
  }

  /** Fails what waits for metadata that has been denied. Whatever still has a leader gets its refusal from that. */
  #failStuck(denials: ReadonlyMap<string, KafkaError>): void {
    for (const [target, { failures }] of [...this.#targets]) {
      const error = denials.get(target.topic);
      if (error === undefined || failures === 0 || !this.#targets.has(target)) continue;
      this.remove(target);
      this.#events.onAnswer(target, { status: 'error', error });
    }
  }

  #answer(target: FetchTarget, answer: FetchAnswer): void {
    this.#targets.delete(target);
    this.#events.onAnswer(target, answer);
  }

  #retry(target: FetchTarget, progress: Progress, error: KafkaError): void {
    const { cluster } = this.#fetcher;
    progress.retryAtMs =
      this.#nowMs() + backoffMs(RETRY_BACKOFF, ++progress.failures, cluster.settings.random);
    cluster.refresh(target.topic);
    this.#events.onRetry?.(target, error);
  }

  #abort(flight: InFlightFetch): void {
    this.#finish(flight);
    flight.controller.abort();
  }

  #finish(flight: InFlightFetch): void {
    flight.watch.cancel();
    this.#flights.delete(flight.lane);
    this.#setFlight(flight.targets, undefined);
  }

  #setFlight(targets: readonly FetchTarget[], flight: InFlightFetch | undefined): void {
    for (const target of targets) {
      const progress = this.#targets.get(target);
      if (progress !== undefined) progress.flight = flight;
    }
  }

  #nowMs(): number {
    return this.#fetcher.cluster.settings.clock.monotonicMs();
  }
}

/** For a target whose partition the metadata does not show. */
function whyGone(target: FetchTarget, topic: TopicDescription | undefined): FetchAnswer {
  if (topic === undefined) return { status: 'error', error: unknownTopic(target.topic) };
  if (topic.id !== target.topicId) return { status: 'recreated' };
  return { status: 'error', error: unknownPartition(topic.name, target.partition, topic.partitions.length) };
}
