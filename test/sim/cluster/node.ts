import { DataFolderError, type Disk, LogFailedError } from '@highwater/log-engine';
import { type DiskOperation, MemoryDisk } from '@highwater/log-engine/testing';
import { ForeignClusterError } from '@highwater/metadata';
import { type Logger, OperatorError } from '@highwater/runtime';
import type { Clock, Random } from '@highwater/runtime/core';
import type { Address, Network } from '@highwater/transport';
import type { Simulation } from '../simulation.ts';
import { show } from '../world/describe-message.ts';
import type { Dice } from '../world/dice.ts';
import { type Host, Process } from '../world/process.ts';
import { Violation } from '../world/world.ts';

export const DATA_DIR = '/data';

/** Reasons for which a service may stop itself. Any other is a bug, and fails the run. */
const EXPECTED_FAILURES = [OperatorError, ForeignClusterError, DataFolderError, LogFailedError];

export interface Environment {
  readonly dataDir: string;
  readonly listen: Address;
  readonly settings: ReadonlyMap<string, string>;
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly logger: Logger;
}

export interface DiskHold {
  /** How many calls it has caught. */
  readonly count: number;
  release(): void;
}

/** A machine with a disk, on which one service is started, stopped and killed. */
export abstract class SimNode<Service extends { close(): Promise<void> } = { close(): Promise<void> }> {
  readonly name: string;
  readonly id: number;
  readonly host: Host;
  readonly address: Address;
  /** Read at each start. */
  readonly settings: Map<string, string>;
  /** The usual time that a disk call takes. A sync takes five times as long. */
  diskLatencyMs = 0.2;
  /** Read at each start. The size of whichever disk is in. */
  diskCapacityBytes: number | undefined;
  /** Why the last process stopped itself, or could not start. */
  failure: Error | undefined;
  protected readonly sim: Simulation;
  readonly #dice: Dice;
  readonly #diskHolds = new Set<(run: () => void, operation: DiskOperation, path: string) => boolean>();
  #disk: MemoryDisk;
  #process: Process | undefined;
  #service: Service | undefined;
  #isStopping = false;
  #isInspecting = false;

  constructor(sim: Simulation, name: string, id: number, settings: Readonly<Record<string, string>>) {
    this.name = name;
    this.id = id;
    this.host = sim.network.addHost(name);
    this.address = { host: name, port: 9092 };
    this.settings = new Map(Object.entries(settings));
    this.sim = sim;
    this.#dice = sim.dice.fork();
    this.#disk = this.#newDisk();
  }

  /** `onStop` is the service asking to be closed. */
  protected abstract launch(
    environment: Environment,
    process: Process,
    onStop: (error?: unknown) => void,
  ): Promise<Service>;

  /** For `failNext` and `flipBit`, and for changing files while no process runs. */
  get disk(): MemoryDisk {
    return this.#disk;
  }

  /** Undefined while no process runs, and while one is starting. */
  get service(): Service | undefined {
    return this.#service;
  }

  /** The running process's, whose timers end with it. */
  get clock(): Clock | undefined {
    return this.#process?.clock;
  }

  get isRunning(): boolean {
    return this.#process !== undefined;
  }

  get isPaused(): boolean {
    return this.#process?.isPaused === true;
  }

  /** Starts a process and returns at once. */
  start(): void {
    if (this.isRunning) throw new Error(`${this.name} is running already`);
    const { sim } = this;
    const process = (this.#process = new Process(sim.world, this.host));
    this.#note('start');
    if (this.diskCapacityBytes !== undefined) this.#disk.setCapacity(this.diskCapacityBytes);
    this.host.isPowered = true;
    this.failure = undefined;
    const environment = {
      dataDir: DATA_DIR,
      listen: this.address,
      settings: new Map(this.settings),
      clock: process.clock,
      random: this.#dice.fork().random,
      disk: this.#disk.forProcess(),
      network: sim.network.of(process),
      logger: sim.logs.loggerFor(this.name),
    };
    const onStop = (error?: unknown): void => {
      if (error !== undefined) this.#recordFailure(error);
      this.#shutDown();
    };
    process.after(0, () => {
      this.launch(environment, process, onStop).then(
        (service) => {
          this.#service = service;
          if (this.#isStopping) this.#close(service);
        },
        (error: unknown) => this.#exitAfter(error),
      );
    });
  }

  /** SIGTERM. Resolves once the process has ended. */
  async stop(): Promise<void> {
    const process = this.#process;
    this.#note('stop');
    process?.after(0, () => this.#shutDown());
    await this.sim.until(
      () => process?.isAlive !== true,
      undefined,
      () => `${this.name} to stop`,
    );
  }

  /** kill -9. The page cache survives, and the kernel closes the connections. */
  kill(): void {
    this.#note('kill');
    this.#exit();
  }

  /** Connections fall silent, and of what was not synced, all, none or a random part is lost. */
  powerCut(loses: 'all' | 'none' | 'some' = 'all'): void {
    this.#note(`power cut, losing ${loses} of what was not synced`);
    this.host.isPowered = false;
    this.#exit();
    if (loses !== 'none') this.#disk.powerCut(loses === 'all' ? () => 0 : this.#dice.random);
  }

  /** SIGSTOP. */
  pause(): void {
    this.#note('pause');
    this.#process?.pause();
  }

  resume(): void {
    this.#note('resume');
    this.#process?.resume();
  }

  /** Kills the process, if there is one, and puts in an empty disk. */
  wipe(): void {
    this.swapDisk();
  }

  /** Like `wipe`, or with a disk that this node had before. Returns the one that was in. */
  swapDisk(disk?: MemoryDisk): MemoryDisk {
    const removed = this.#disk;
    this.#note(disk === undefined ? 'wipe' : 'an earlier disk is put back');
    this.#exit();
    this.#disk = disk ?? this.#newDisk();
    if (this.diskCapacityBytes !== undefined) this.#disk.setCapacity(this.diskCapacityBytes);
    return removed;
  }

  /** Keeps the asynchronous disk calls that match from taking effect, until `release`. */
  holdDisk(filter: { readonly operation?: DiskOperation; readonly path?: RegExp } = {}): DiskHold {
    const held: (() => void)[] = [];
    const hold = (run: () => void, operation: DiskOperation, path: string): boolean =>
      (filter.operation ?? operation) === operation &&
      filter.path?.test(path) !== false &&
      held.push(run) > 0;
    this.#diskHolds.add(hold);
    return {
      get count() {
        return held.length;
      },
      release: () => {
        if (this.#diskHolds.delete(hold)) for (const run of held) this.sim.world.after(0, run, this.#process);
      },
    };
  }

  /** Reads the disk, page cache included, in no time and whatever state the process is in. */
  inspect<T>(read: (disk: Pick<Disk, 'list' | 'readFile' | 'sizeOf'>) => Promise<T>): Promise<T> {
    this.#isInspecting = true;
    try {
      return read(this.#disk);
    } finally {
      this.#isInspecting = false;
    }
  }

  #newDisk(): MemoryDisk {
    return new MemoryDisk({
      schedule: (run, operation, path) => {
        if (this.#isInspecting) return run();
        for (const hold of this.#diskHolds) if (hold(run, operation, path)) return;
        const delayMs = this.diskLatencyMs * (operation === 'sync' ? 10 : 2) * this.#dice.random();
        this.sim.world.after(delayMs, run, this.#process);
      },
    });
  }

  #shutDown(): void {
    if (this.#isStopping || !this.isRunning) return;
    this.#isStopping = true;
    if (this.#service !== undefined) this.#close(this.#service);
  }

  #close(service: Service): void {
    service.close().then(
      () => this.#exit(),
      (error: unknown) => this.#exitAfter(error),
    );
  }

  #exitAfter(error: unknown): void {
    this.#recordFailure(error);
    this.#exit();
  }

  #recordFailure(error: unknown): void {
    const isDiskError = error instanceof Error && 'code' in error && /^E(IO|NOSPC)$/.test(String(error.code));
    this.sim.logs.add(this.name, 'error', 'the process fails', { error });
    if (isDiskError || EXPECTED_FAILURES.some((type) => error instanceof type))
      this.failure ??= error as Error;
    else this.sim.world.fail(new Violation('exception', `${this.name}: ${show(error)}`, { cause: error }));
  }

  #exit(): void {
    this.#process?.exit();
    this.#disk.kill();
    this.#process = this.#service = undefined;
    this.#isStopping = false;
  }

  #note(what: string): void {
    this.sim.logs.add(this.name, 'fault', what);
  }
}
