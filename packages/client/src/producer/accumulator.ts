import type { Cluster } from '../cluster/cluster.ts';
import { DeadlineTimer } from '../cluster/deadlines.ts';
import { asKafkaError, KafkaError, timedOut } from '../errors.ts';
import { show } from '../options.ts';
import type { TopicDescription } from '../types.ts';
import type { PartitionQueue } from './partition-queue.ts';
import type { SendCall } from './send-call.ts';
import type { ProducerSettings } from './settings.ts';
import { TopicWriter, type WriterContext } from './topic-writer.ts';

/** Looking for expired sends walks every queue, so deadlines this close together are met in one walk. */
const SWEEP_SPACING_MS = 10;

/**
 * Takes calls into batches in the order they were made, and holds them to their deadlines. A call may wait
 * twice: for its topic's metadata, behind that topic's calls, and for the pool, behind all others that wait.
 */
export class Accumulator {
  /** The queues that hold batches. The sender removes those that it finds empty. */
  readonly active = new Set<PartitionQueue>();
  readonly #cluster: Cluster;
  readonly #settings: ProducerSettings;
  readonly #context: WriterContext;
  readonly #writers = new Map<string, TopicWriter>();
  readonly #awaitingTopic = new Map<string, Set<SendCall>>();
  /** In order of arrival. It is a map so that a call that times out can leave from the middle. */
  readonly #awaitingPool = new Map<SendCall, TopicWriter>();
  readonly #sweep: DeadlineTimer;

  /** `wake` says that there may be something new to send, or room in the pool for `resume`. */
  constructor(cluster: Cluster, settings: ProducerSettings, wake: () => void) {
    this.#cluster = cluster;
    this.#settings = settings;
    const pool = cluster.producers.openPool(settings.bufferBytes, settings.batchBytes, wake);
    const { random, reachability, failsFastOnFullDisk } = cluster.settings;
    this.#context = {
      settings,
      wake,
      pool,
      refresh: (topic) => cluster.refresh(topic),
      active: this.active,
      random,
      onRetry: (error) => reachability.noteRetry(error),
      failsFastOnFullDisk,
    };
    this.#sweep = new DeadlineTimer(cluster.settings.clock, () => this.#expire());
  }

  get isPoolDry(): boolean {
    return this.#awaitingPool.size > 0;
  }

  add(call: SendCall): void {
    const description = this.#cluster.cachedTopic(call.topic);
    const earlier = this.#awaitingTopic.get(call.topic);
    if (earlier !== undefined) earlier.add(call);
    else if (description !== undefined) this.#admit(call, description, call.times.startedAtMs);
    else {
      const calls = new Set([call]);
      this.#awaitingTopic.set(call.topic, calls);
      this.#lookUp(call.topic, calls);
    }
    this.#sweep.setFor(call.isBatched ? call.deadlineMs : this.#waitsUntilMs(call));
  }

  /** Gives the room in the pool to the calls that wait for it. */
  resume(nowMs: number): void {
    for (const [call, writer] of this.#awaitingPool) {
      if (!writer.write(call, nowMs)) return;
      this.#awaitingPool.delete(call);
    }
  }

  /** Ends every call, and takes no more. */
  close(error: KafkaError): void {
    this.#cluster.producers.closePool(this.#context.pool);
    this.failAll(error);
  }

  /** Ends every call. */
  failAll(error: KafkaError): void {
    this.#sweep.cancel();
    for (const calls of this.#awaitingTopic.values()) {
      for (const call of calls) call.refuseRest(error);
      calls.clear();
    }
    for (const call of this.#awaitingPool.keys()) call.refuseRest(error);
    this.#awaitingPool.clear();
    for (const queue of this.active) queue.failAll(error);
  }

  #admit(call: SendCall, description: TopicDescription, nowMs: number): void {
    let writer = this.#writers.get(call.topic);
    if (writer === undefined) {
      writer = new TopicWriter(description, this.#context);
      this.#writers.set(call.topic, writer);
    }
    writer.description = description;
    if (this.isPoolDry || !writer.write(call, nowMs)) this.#awaitingPool.set(call, writer);
    this.#context.wake();
  }

  #lookUp(topic: string, calls: Set<SendCall>): void {
    const { autoCreateTopics: create, maxBlockMs: timeoutMs } = this.#settings;
    this.#cluster.topic(topic, { create, timeoutMs }).then(
      (description) => {
        this.#awaitingTopic.delete(topic);
        const nowMs = this.#cluster.settings.clock.monotonicMs();
        for (const call of calls) this.#admit(call, description, nowMs);
      },
      (cause: unknown) => {
        const error = asKafkaError(cause);
        if (error.code === 'TIMED_OUT' && calls.size > 0) {
          this.#lookUp(topic, calls);
          return;
        }
        this.#awaitingTopic.delete(topic);
        for (const call of calls) call.refuseRest(error);
      },
    );
  }

  #waitsUntilMs(call: SendCall): number {
    return Math.min(call.deadlineMs, call.times.startedAtMs + this.#settings.maxBlockMs);
  }

  #expire(): void {
    const nowMs = this.#cluster.settings.clock.monotonicMs();
    let nextMs = Infinity;
    const isOverdue = (call: SendCall): boolean => {
      const untilMs = this.#waitsUntilMs(call);
      if (untilMs > nowMs) nextMs = Math.min(nextMs, untilMs);
      return untilMs <= nowMs;
    };
    const waitedMs = (call: SendCall): number => Math.min(call.times.timeoutMs, this.#settings.maxBlockMs);

    for (const [topic, calls] of this.#awaitingTopic) {
      for (const call of [...calls].filter(isOverdue)) {
        calls.delete(call);
        call.refuseRest(timedOut(`Looking up topic ${show(topic)}`, waitedMs(call), this.#cluster.lastError));
      }
    }
    for (const call of [...this.#awaitingPool.keys()].filter(isOverdue)) {
      this.#awaitingPool.delete(call);
      const message =
        `The producer's ${this.#settings.bufferBytes} bytes of buffers had no room within ${waitedMs(call)} ms: ` +
        'records are sent faster than the brokers take them';
      call.refuseRest(new KafkaError('BUFFER_FULL', message, { retriable: true }));
    }
    for (const queue of this.active) nextMs = Math.min(nextMs, queue.expire(nowMs));
    this.#sweep.setFor(Math.max(nextMs, nowMs + SWEEP_SPACING_MS));
    this.#context.wake();
  }
}
