import { describeClientRules, KafkaError } from '@highwater/client';
import type { Logger } from '@highwater/runtime';
import type { Brokers } from '../../brokers/brokers.ts';
import { unavailable } from '../../brokers/kafka-problem.ts';

const SETTING = 'producer.id.expiration.ms';
const MAX_AGE_MS = 60_000;

/**
 * How long a new key lives. A repeat is harmless only while the brokers remember its producer, so a key gets
 * half of that time at most. The other half allows for clocks that differ and for requests on their way.
 */
export class KeyLifetime {
  readonly #brokers: Brokers;
  readonly #wantedMs: number;
  readonly #logger: Logger;
  #lifetimeMs: number;
  #checkedAtMs = -Infinity;
  #checking: Promise<void> | undefined;

  constructor(brokers: Brokers, wantedMs: number, logger: Logger) {
    this.#brokers = brokers;
    this.#wantedMs = this.#lifetimeMs = wantedMs;
    this.#logger = logger;
  }

  /** Call after a broker has answered. */
  async get(): Promise<number> {
    if (this.#brokers.clock.monotonicMs() - this.#checkedAtMs > MAX_AGE_MS) {
      await (this.#checking ??= this.#check().finally(() => (this.#checking = undefined)));
    }
    return this.#lifetimeMs;
  }

  /** The first broker to answer stands for them all, so that one which has just died delays nothing. */
  async #check(): Promise<void> {
    const { cluster } = this.#brokers;
    const asked = cluster.cachedBrokers.map(({ id }) => describeClientRules(cluster, { broker: id }));
    const config = await Promise.any(asked).catch((error: unknown) => {
      const cause: unknown = (error as AggregateError).errors[0];
      throw cause instanceof KafkaError ? unavailable(cause) : error;
    });
    const expirationMs = Number(config.find(({ name }) => name === SETTING)?.value ?? Infinity);
    const lifetimeMs = Math.min(this.#wantedMs, Math.ceil(expirationMs / 2));
    if (lifetimeMs < this.#wantedMs && lifetimeMs !== this.#lifetimeMs) {
      this.#logger.warn(
        { lifetimeMs, wantedMs: this.#wantedMs },
        `idempotency keys live shorter than asked: raise the brokers' ${SETTING} to twice --idempotency-ttl-ms`,
      );
    }
    this.#lifetimeMs = lifetimeMs;
    this.#checkedAtMs = this.#brokers.clock.monotonicMs();
  }
}
