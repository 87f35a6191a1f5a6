import type { SimNode } from '../cluster/node.ts';
import type { BrokerNode } from '../cluster/services.ts';
import type { Run } from './run.ts';

const CHECK_INTERVAL_MS = 200;

/**
 * Keeps the faults within what the cluster promises to survive, so that any loss at all is a failure:
 *
 * - Fewer than min.insync.replicas brokers have lost records and not yet got them back.
 * - Only one copy of the metadata (the store's, a controller's or a broker's) is lost at a time.
 */
export class Limits {
  readonly #run: Run;
  readonly #busy = new Set<SimNode>();
  readonly #lossy = new Set<BrokerNode>();
  #isCopyLost = false;

  constructor(run: Run) {
    this.#run = run;
  }

  /** False while a fault has the node to itself, and decides when it runs again. */
  isFree(node: SimNode): boolean {
    return !this.#busy.has(node);
  }

  async occupy(node: SimNode, fault: () => Promise<void>): Promise<void> {
    this.#busy.add(node);
    await fault();
    this.#busy.delete(node);
  }

  mayLoseRecords(broker: BrokerNode): boolean {
    return !this.#lossy.has(broker) && this.#lossy.size < this.#run.plan.minIsr - 1;
  }

  /** The broker counts as lossy from now until `fault` is over and it is in every ISR again. */
  async losingRecords(broker: BrokerNode, fault: () => Promise<void>): Promise<void> {
    this.#lossy.add(broker);
    await fault();
    while (!this.#isWhole(broker) && (await this.#run.wait(CHECK_INTERVAL_MS)));
    this.#lossy.delete(broker);
  }

  get mayLoseCopy(): boolean {
    return !this.#isCopyLost;
  }

  /** The copy counts as lost from now until `fault` is over and the store and every node are level again. */
  async losingCopy(fault: () => void | Promise<void>): Promise<void> {
    this.#isCopyLost = true;
    await fault();
    while ((await this.#run.wait(CHECK_INTERVAL_MS)) && !(await this.#areCopiesLevel()));
    this.#isCopyLost = false;
  }

  #isWhole(broker: BrokerNode): boolean {
    const { metadata } = this.#run.cluster;
    const assigned = [...metadata.partitions()].filter(({ replicas }) => replicas.includes(broker.id));
    const replicas = [...(broker.service?.replicas() ?? [])];
    return (
      broker.isReady &&
      assigned.every(({ isr }) => isr.includes(broker.id)) &&
      replicas.every(({ log, isDamaged }) => log !== undefined && !isDamaged)
    );
  }

  async #areCopiesLevel(): Promise<boolean> {
    const { brokers, controllers, store, hasSharedStore, invariants } = this.#run.cluster;
    const { hash } = invariants.position;
    if (hasSharedStore && (await store.position()).hash !== hash) return false;
    return [...brokers, ...controllers].every(({ service }) => service?.metadata.position.hash === hash);
  }
}
