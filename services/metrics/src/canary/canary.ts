import { type ClientOptions, KafkaError } from '@highwater/client';
import { counter, type Family, gauge, Histogram, histogram, type Logger } from '@highwater/runtime';
import { sleep, systemClock } from '@highwater/runtime/core';
import { CanaryClient, type Probe, PROBE_RESULTS } from './canary-client.ts';
import { ownPartitions } from './plan.ts';

/** The first round waits up to this long, so that it does not slow the start of brokers in the same process. */
const MAX_FIRST_WAIT_MS = 1_000;
/** Fewer failed rounds in a row are ordinary, at start-up and while a broker restarts. */
const QUIET_FAILURES = 3;

/** What the probes through one broker have shown. */
class ProbeStats {
  isUp = false;
  readonly counts = { ok: 0, produce_failed: 0, consume_failed: 0, lost: 0 };
  readonly produceSeconds = new Histogram();
  readonly roundtripSeconds = new Histogram();

  add({ result, produceMs, roundtripMs }: Probe): void {
    this.isUp = result === 'ok';
    this.counts[result]++;
    if (produceMs !== undefined) this.produceSeconds.observe(produceMs / 1000);
    if (roundtripMs !== undefined) this.roundtripSeconds.observe(roundtripMs / 1000);
  }
}

/** Sends a record through every broker at an interval, as a client would, and reads it back. */
export class Canary {
  readonly #clientOptions: () => ClientOptions;
  readonly #logger: Logger;
  /** By broker id. A broker that is down stays here, and one that is retired does not. */
  readonly #stats = new Map<number, ProbeStats>();
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  #client: CanaryClient | undefined;
  #failureCount = 0;

  constructor(clientOptions: () => ClientOptions, intervalMs: number, logger: Logger) {
    this.#clientOptions = clientOptions;
    this.#logger = logger;
    this.#running = this.#run(intervalMs);
  }

  /** If this scrape reached no broker, none counts as up, whatever the latest round found. */
  metrics(isReachable: boolean): Family[] {
    const brokers = [...this.#stats].map(([broker, stats]) => ({ labels: { broker }, stats }));
    return [
      gauge(
        'highwater_canary_up',
        'Whether the latest record sent through the broker came back.',
        brokers.map(({ labels, stats }) => [labels, isReachable && stats.isUp]),
      ),
      counter(
        'highwater_canary_probes_total',
        'Probes by result: ok, produce_failed, consume_failed, or lost (acknowledged, but not in the log).',
        brokers.flatMap(({ labels, stats }) =>
          PROBE_RESULTS.map((result) => [{ ...labels, result }, stats.counts[result]] as const),
        ),
      ),
      histogram(
        'highwater_canary_produce_duration_seconds',
        'From sending a record to its acknowledgement by all in-sync replicas.',
        brokers.map(({ labels, stats }) => [labels, stats.produceSeconds]),
      ),
      histogram(
        'highwater_canary_roundtrip_duration_seconds',
        'From sending a record to reading it back.',
        brokers.map(({ labels, stats }) => [labels, stats.roundtripSeconds]),
      ),
    ];
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#client?.close();
    await this.#running;
  }

  async #run(intervalMs: number): Promise<void> {
    const { signal } = this.#closing;
    for (let delayMs = Math.min(intervalMs, MAX_FIRST_WAIT_MS); ; delayMs = intervalMs) {
      await sleep(systemClock, delayMs, signal);
      if (signal.aborted) return;
      const client = (this.#client ??= new CanaryClient(this.#clientOptions()));
      const problem = await this.#round(client).catch(async (err: unknown) => {
        if (!(err instanceof KafkaError)) this.#logger.error({ err }, 'a round of the canary failed');
        for (const stats of this.#stats.values()) stats.isUp = false;
        // The next round gets a new client: stale metadata or a hung request may be the cause.
        await client.close();
        this.#client = undefined;
        return String(err instanceof Error ? err.message : err);
      });
      this.#note(problem);
    }
  }

  /** Resolves with what went wrong, if anything did. */
  async #round(client: CanaryClient): Promise<string | undefined> {
    let topic = await client.topic();
    if (topic !== undefined && (await client.repair(topic))) topic = await client.topic();
    if (topic === undefined) {
      for (const stats of this.#stats.values()) stats.isUp = false;
      return 'Fewer brokers are live than default.replication.factor';
    }
    const { id: topicId, partitions } = topic;
    const own = ownPartitions(partitions);
    for (const id of this.#stats.keys()) if (!own.has(id)) this.#stats.delete(id);
    const problems = await Promise.all(
      [...own].map(async ([id, { partition, leader }]) => {
        const probe: Probe =
          leader === id
            ? await client.probe(id, topicId, partition)
            : { result: 'produce_failed', problem: 'It is down, or not yet in sync' };
        const stats = this.#stats.get(id) ?? new ProbeStats();
        this.#stats.set(id, stats);
        stats.add(probe);
        if (probe.result === 'lost')
          this.#logger.error({ brokerId: id, problem: probe.problem }, 'the canary lost a record');
        return probe.problem && `Broker ${id}: ${probe.problem}`;
      }),
    );
    return problems.find(Boolean);
  }

  #note(problem: string | undefined): void {
    if (this.#closing.signal.aborted) return;
    if (problem === undefined) {
      if (this.#failureCount > QUIET_FAILURES) this.#logger.info('the canary works again');
      this.#failureCount = 0;
    } else if (this.#failureCount++ === QUIET_FAILURES) {
      this.#logger.warn({ problem }, 'the canary is failing');
    }
  }
}
