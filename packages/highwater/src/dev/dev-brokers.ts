import type { Broker } from '@highwater/broker';
import { NO_LEADER } from '@highwater/metadata';
import { Resources, type Stop } from '@highwater/runtime';
import type { Notifier } from '@highwater/runtime/core';

/** Partitions whose brokers were left out stay without a leader, and must not keep the rest from being announced. */
const LEADER_PATIENCE_MS = 5_000;

/** Starts the broker with this id on its folder and port. */
export type BrokerStarter = (brokerId: number, onStop: Stop) => Promise<Broker>;

/** The brokers of one process, each of which can be stopped and started again. */
export class DevBrokers {
  readonly #running = new Map<number, Broker>();
  /** A broker's folder stays locked until its close has ended. */
  readonly #closing = new Map<number, Promise<void>>();
  readonly #start: BrokerStarter;
  readonly #changed: Notifier;
  readonly #onFailure: Stop;
  #isClosed = false;

  constructor(start: BrokerStarter, changed: Notifier, onFailure: Stop) {
    this.#start = start;
    this.#changed = changed;
    this.#onFailure = onFailure;
  }

  get running(): ReadonlyMap<number, Broker> {
    return this.#running;
  }

  /** Resolves once its port is bound, which is before it has joined. */
  async start(brokerId: number): Promise<void> {
    await this.#closing.get(brokerId);
    const broker = await this.#start(brokerId, (error) => {
      // A retired broker leaves the others running.
      if (error === undefined) this.stop(brokerId).catch(this.#onFailure);
      else this.#onFailure(error);
    });
    broker.metadata.subscribe(() => this.#changed.notify());
    this.#running.set(brokerId, broker);
  }

  async stop(brokerId: number): Promise<void> {
    const broker = this.#running.get(brokerId);
    this.#running.delete(brokerId);
    if (broker !== undefined) this.#closing.set(brokerId, broker.close());
    await this.#closing.get(brokerId);
  }

  /** Resolves with true once `holds` does, which is asked after each change of any node's metadata. */
  async until(holds: () => boolean, timeoutMs: number): Promise<boolean> {
    return (await this.#changed.until(() => this.#isClosed || holds(), timeoutMs)) && !this.#isClosed;
  }

  /** Resolves with true once records can be produced, or with false if the brokers are closed first. */
  async whenReady(): Promise<boolean> {
    const everyBroker = (holds: (broker: Broker) => boolean) => () =>
      [...this.#running.values()].every(holds);
    const seesAll = ({ isReady, metadata }: Broker): boolean =>
      isReady && [...this.#running.keys()].every((id) => metadata.cluster.brokers.get(id)?.fenced === false);
    const seesLeaders = ({ metadata }: Broker): boolean =>
      [...metadata.cluster.partitions()].every(({ leader }) => leader !== NO_LEADER);
    await this.until(everyBroker(seesAll), Infinity);
    await this.until(everyBroker(seesLeaders), LEADER_PATIENCE_MS);
    return !this.#isClosed;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#changed.notify();
    const resources = new Resources();
    for (const brokerId of new Set([...this.#running.keys(), ...this.#closing.keys()]))
      resources.defer(() => this.stop(brokerId));
    return resources.close();
  }
}
