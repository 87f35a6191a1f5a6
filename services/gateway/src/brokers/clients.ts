import {
  type ClientOptions,
  Cluster,
  type Environment,
  LoginProbe,
  newTailMemory,
  ProducerTally,
  usingEnvironment,
} from '@highwater/client';
import type { Clock } from '@highwater/runtime/core';
import {
  ALL_USERS_POOL_BYTES,
  BROKER_TIMEOUT_MS,
  MIB,
  USER_FETCH_CONNECTIONS_PER_BROKER,
  USER_IDLE_GROUP_CONNECTIONS,
  USER_POOL_BYTES,
} from '../limits.ts';
import { BATCH_BYTES, Brokers } from './brokers.ts';

const ANONYMOUS_POOL_BYTES = 64 * MIB;

export interface ClusterOptions {
  /** Brokers to ask first, as `host:port,host:port`. They need not be up yet. */
  readonly bootstrap: string;
  /** Given if the brokers are reached by TLS. */
  readonly clusterNetwork?: Environment['network'] | undefined;
}

export type Login = NonNullable<ClientOptions['sasl']>;

/** Makes the gateway's Kafka clients. However many users there are, their unsent records share one bound. */
export class Clients {
  readonly probe: LoginProbe;
  readonly anonymous: Brokers;
  readonly #options: ClientOptions;
  readonly #maxFetchesPerBroker: number;
  readonly #tailMemory = newTailMemory();
  readonly #usersProducers = new ProducerTally({
    capacityBytes: ALL_USERS_POOL_BYTES,
    batchBytes: BATCH_BYTES,
  });

  constructor(
    { bootstrap, clusterNetwork: network }: ClusterOptions,
    maxFetchesPerBroker: number,
    clock: Clock,
  ) {
    this.#options = {
      ...usingEnvironment({ clock, network, failsFastOnFullDisk: true }),
      bootstrap,
      clientId: 'highwater-gateway',
      connectTimeoutMs: BROKER_TIMEOUT_MS / 2,
      requestTimeoutMs: BROKER_TIMEOUT_MS,
    };
    this.#maxFetchesPerBroker = maxFetchesPerBroker;
    this.probe = new LoginProbe(this.#options);
    this.anonymous = new Brokers(null, new Cluster(this.#options), {
      poolBytes: ANONYMOUS_POOL_BYTES,
      maxFetchesPerBroker,
      tailMemory: this.#tailMemory,
    });
  }

  get producers(): readonly ProducerTally[] {
    return [this.anonymous.cluster.producers, this.#usersProducers];
  }

  /** Whoever calls this closes what it returns. */
  forUser(sasl: Login): Brokers {
    const options = { ...this.#options, bootstrap: this.probe.bootstrap, sasl };
    const cluster = new Cluster(options, this.#usersProducers);
    cluster.onUpdate(() => this.probe.learn(cluster.cachedBrokers));
    return new Brokers(sasl.username, cluster, {
      poolBytes: USER_POOL_BYTES,
      maxFetchesPerBroker: Math.min(this.#maxFetchesPerBroker, USER_FETCH_CONNECTIONS_PER_BROKER),
      maxIdleGroupConnections: USER_IDLE_GROUP_CONNECTIONS,
      tailMemory: this.#tailMemory,
    });
  }

  close(): Promise<void> {
    this.probe.close();
    return this.anonymous.close();
  }
}
