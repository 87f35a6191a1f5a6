import { Consumer, type ConsumerOptions, usingEnvironment } from '@highwater/client';
import { formatAddress, type Network } from '@highwater/transport';
import type { SimCluster } from '../cluster/cluster.ts';
import type { Simulation } from '../simulation.ts';
import { type Host, Process } from '../world/process.ts';

export const GROUP_ID = 'g';

/** A machine on which a real `Consumer` runs, in a process that can be paused and killed. */
export class MemberHost {
  readonly name: string;
  readonly #sim: Simulation;
  readonly #cluster: SimCluster;
  readonly #host: Host;
  #running: { readonly process: Process; readonly consumer: Consumer } | undefined;

  constructor(sim: Simulation, cluster: SimCluster, name: string) {
    this.name = name;
    this.#sim = sim;
    this.#cluster = cluster;
    this.#host = sim.network.addHost(name);
  }

  get consumer(): Consumer | undefined {
    return this.#running?.consumer;
  }

  /** The application must wait on the process's clock, so that it stops when the process does. */
  start(
    options: Partial<ConsumerOptions> = {},
    wrap = (network: Network): Network => network,
  ): { readonly process: Process; readonly consumer: Consumer } {
    const sim = this.#sim;
    const process = new Process(sim.world, this.#host);
    const environment = {
      clock: process.clock,
      random: sim.dice.fork().random,
      network: wrap(sim.network.of(process)),
    };
    this.#note('start');
    this.#host.isPowered = true;
    const consumer = new Consumer({
      ...usingEnvironment(environment),
      bootstrap: this.#cluster.brokers.map(({ address }) => formatAddress(address)),
      clientId: this.name,
      groupId: GROUP_ID,
      ...options,
    });
    return (this.#running = { process, consumer });
  }

  async stop(): Promise<void> {
    this.#note('stop');
    await this.consumer?.close();
    this.#exit();
  }

  kill(): void {
    this.#note('kill');
    this.#exit();
  }

  powerCut(): void {
    this.#note('power cut');
    this.#host.isPowered = false;
    this.#exit();
  }

  pause(): void {
    this.#note('pause');
    this.#running?.process.pause();
  }

  resume(): void {
    this.#note('resume');
    this.#running?.process.resume();
  }

  #exit(): void {
    this.#running?.process.exit();
    this.#running = undefined;
  }

  #note(what: string): void {
    this.#sim.logs.add(this.name, 'fault', what);
  }
}
