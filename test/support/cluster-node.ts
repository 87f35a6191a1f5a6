import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Metadata, type ResponseOf } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, systemNetwork } from '@highwater/transport';
import { Daemon, type Exit } from './child.ts';
import { tempDir } from './janitor.ts';
import type { Settings } from './kafka.ts';

export type Role = 'broker' | 'controller';

export interface NodeOptions {
  /** The bundled command. Default: the cluster's. */
  cli?: string;
  /** The address to listen on. Default 127.0.0.1. */
  host?: string;
  /** A command that runs the node in its own place, without forking, such as `['ip', 'netns', 'exec', name]`. */
  wrapper?: readonly string[];
  /** Default: a new temporary folder. */
  dataDir?: string;
  /** Each becomes `--set name=value`. With `listeners` among them, the node gets no `--listen`. */
  settings?: Settings;
  /** Further arguments to the command. */
  args?: readonly string[];
  env?: Record<string, string | undefined>;
}

/** A line of a node's log. */
export interface LogLine {
  readonly level: string;
  readonly time: number;
  readonly msg: string;
  readonly [detail: string]: unknown;
}

const keptOutputChars = 4 * 1024 * 1024;

/** `highwater broker` or `highwater controller` in a process of its own. It keeps its address and data. */
export class ClusterNode {
  readonly role: Role;
  readonly id: number;
  readonly host: string;
  readonly port: number;
  readonly dataDir: string;
  readonly #cli: string;
  readonly #clusterArgs: () => readonly string[];
  #options: NodeOptions;
  #daemon: Daemon | undefined;
  #earlierOutput = '';
  #isPaused = false;

  constructor(
    identity: { cli: string; role: Role; id: number; port: number; clusterArgs: () => readonly string[] },
    options: NodeOptions,
  ) {
    this.role = identity.role;
    this.id = identity.id;
    this.host = options.host ?? '127.0.0.1';
    this.port = identity.port;
    this.dataDir = options.dataDir ?? tempDir(this.name);
    this.#cli = identity.cli;
    this.#clusterArgs = identity.clusterArgs;
    this.#options = options;
  }

  get name(): string {
    return `${this.role}-${this.id}`;
  }

  get address(): string {
    return `${this.host}:${this.port}`;
  }

  /** It changes with each start. */
  get pid(): number {
    return this.#started().pid;
  }

  /** True while paused too. */
  get running(): boolean {
    return this.#daemon?.running ?? false;
  }

  get paused(): boolean {
    return this.running && this.#isPaused;
  }

  /** Settles when the latest process ends, for whatever reason. */
  get exited(): Promise<Exit> {
    return this.#started().exited;
  }

  /** What the latest process has written. */
  output(): string {
    return this.#daemon?.output() ?? '';
  }

  /** What all of the node's processes have written, as far as it is kept. */
  fullOutput(): string {
    return this.#earlierOutput + this.output();
  }

  /** The complete log lines of the latest process. */
  logs(): LogLine[] {
    return (this.output().match(/^\{"level":.*\}$/gm) ?? []).map((line) => JSON.parse(line) as LogLine);
  }

  waitForOutput(pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray> {
    return this.#started().waitForOutput(pattern, timeoutMs);
  }

  /** This broker's own view of the brokers and of every topic. */
  async metadata(timeoutMs = 2000): Promise<ResponseOf<typeof Metadata>> {
    const connection = await ClientConnection.open({
      network: systemNetwork,
      clock: systemClock,
      address: { host: this.host, port: this.port },
      clientId: 'test-cluster',
      connectTimeoutMs: timeoutMs,
    });
    try {
      return await connection.request(Metadata, { topics: null }, { timeoutMs });
    } finally {
      connection.close();
    }
  }

  /** Starts the process, with `changes` from now on, and does not wait for it. Does nothing if it is running. */
  async spawn(changes: Omit<NodeOptions, 'host' | 'dataDir'> = {}): Promise<void> {
    if (this.running) return;
    await this.#daemon?.exited;
    const earlier = this.#options;
    this.#options = { ...earlier, ...changes, settings: { ...earlier.settings, ...changes.settings } };
    const { cli = this.#cli, wrapper = [], settings = {}, args = [], env } = this.#options;
    const [command = '', ...commandArgs] = [
      ...wrapper,
      ...[process.execPath, cli, this.role, '--id', String(this.id), '--data-dir', this.dataDir],
      ...('listeners' in settings ? [] : ['--listen', this.address]),
      ...this.#clusterArgs(),
      ...Object.entries(settings).flatMap(([name, value]) => ['--set', `${name}=${String(value)}`]),
      ...args,
    ];
    const daemon = await Daemon.start(command, commandArgs, { env });
    this.#earlierOutput = this.fullOutput().slice(-keptOutputChars);
    this.#daemon = daemon;
    this.#isPaused = false;
  }

  /** Like `spawn`, and resolves once the node listens. It may not have joined the cluster yet. */
  async start(changes?: Omit<NodeOptions, 'host' | 'dataDir'>): Promise<void> {
    await this.spawn(changes);
    await this.waitForOutput(/"msg":"listening"/, 50_000);
  }

  /** Sends SIGTERM, and rejects unless the node exits with code 0. Does nothing unless it is running. */
  async stop(): Promise<void> {
    if (!this.running) return;
    const { code, signal } = await this.#started().stop({ timeoutMs: 40_000 });
    if (code !== 0) {
      throw new Error(`${this.name} stopped with ${String(signal ?? code)}:\n${this.output().slice(-8000)}`);
    }
  }

  /** Sends SIGKILL. */
  async kill(): Promise<void> {
    await this.#daemon?.kill();
  }

  pause(): void {
    this.#daemon?.signal('SIGSTOP');
    this.#isPaused = true;
  }

  resume(): void {
    this.#daemon?.signal('SIGCONT');
    this.#isPaused = false;
  }

  /** Kills the node and empties its data folder. */
  async wipe(): Promise<void> {
    await this.kill();
    for (const name of await readdir(this.dataDir)) await rm(join(this.dataDir, name), { recursive: true });
  }

  #started(): Daemon {
    if (!this.#daemon) throw new Error(`${this.name} has not been started`);
    return this.#daemon;
  }
}
