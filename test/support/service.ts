import { existsSync, readFileSync } from 'node:fs';
import { Daemon, type Exit, sendSignal } from './child.ts';
import { freePort } from './helpers.ts';
import type { Settings } from './server.ts';
import { highwaterCli } from './shared.ts';

/** What may differ from one start of a service to the next. */
export interface ServiceOptions {
  /** The bundled command. Default: that of `highwaterCli`. */
  cli?: string;
  /** A command that runs the service, such as `['strace', '-f', '-o', file]`. */
  wrapper?: readonly string[];
  /** Arguments to Node itself. */
  nodeArgs?: readonly string[];
  /** For brokers and controllers. Each becomes `--set name=value`. */
  settings?: Settings;
  /** Further arguments to the command. */
  args?: readonly string[];
  env?: Record<string, string | undefined>;
}

/** A line of a service's log. */
export interface LogLine {
  readonly level: string;
  readonly time: number;
  readonly msg: string;
  readonly [detail: string]: unknown;
}

const KEPT_OUTPUT_CHARS = 4 * 1024 * 1024;
const START_TIMEOUT_MS = 50_000;
const STOP_TIMEOUT_MS = 40_000;

/** The process running Node: `pid` itself, or on Linux its descendant under a wrapper that forks. */
function nodeProcess(pid: number): number {
  const children = `/proc/${pid}/task/${pid}/children`;
  if (!existsSync(children)) return pid;
  if (readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(`${process.execPath}\0`)) return pid;
  const [child] = readFileSync(children, 'utf8').split(' ');
  return child ? nodeProcess(Number(child)) : pid;
}

/** A long-running `highwater` command in a process of its own, which can be ended and started again. */
export abstract class Service<Options extends ServiceOptions = ServiceOptions> {
  abstract readonly name: string;
  /** What the process prints once it serves. */
  protected readonly readyOutput: readonly RegExp[] = [/"msg":"listening"/];
  #options: Options;
  #latest: { daemon: Daemon; pid: number; isPaused: boolean } | undefined;
  #earlierOutput = '';

  constructor(options: Options) {
    this.#options = options;
  }

  /** The subcommand and its arguments, apart from `args`. */
  protected abstract command(options: Options): string[];

  /** Node's own process, not its wrapper's. It changes with each start. */
  get pid(): number {
    return this.#started().pid;
  }

  /** True while paused too. */
  get running(): boolean {
    return this.#latest?.daemon.running ?? false;
  }

  get paused(): boolean {
    return this.running && this.#started().isPaused;
  }

  /** Settles when the latest process ends, for whatever reason. */
  get exited(): Promise<Exit> {
    return this.#started().daemon.exited;
  }

  /** What the latest process has written to stdout and stderr. */
  output(): string {
    return this.#latest?.daemon.output() ?? '';
  }

  /** What all of the service's processes have written, as far as it is kept. */
  fullOutput(): string {
    return this.#earlierOutput + this.output();
  }

  /** The complete log lines of the latest process. */
  logs(): LogLine[] {
    return (this.output().match(/^\{"level":.*\}$/gm) ?? []).map((line) => JSON.parse(line) as LogLine);
  }

  waitForOutput(pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray> {
    return this.#started().daemon.waitForOutput(pattern, timeoutMs);
  }

  /** Starts the process and does not wait for it. `changes` replace options for good. Does nothing if it runs. */
  async spawn(changes?: Partial<Options>): Promise<void> {
    if (this.running) return;
    await this.#latest?.daemon.exited;
    this.#options = { ...this.#options, ...changes };
    const { cli = await highwaterCli(), wrapper = [], nodeArgs = [], args = [], env } = this.#options;
    const [program = '', ...programArgs] = [
      ...[...wrapper, process.execPath, ...nodeArgs, cli],
      ...this.command(this.#options),
      ...args,
    ];
    const daemon = await Daemon.start(program, programArgs, { env });
    this.#earlierOutput = this.fullOutput().slice(-KEPT_OUTPUT_CHARS);
    this.#latest = { daemon, pid: daemon.pid, isPaused: false };
  }

  /** Like `spawn`, and resolves once the service listens. It may not have joined its cluster yet. */
  async start(changes?: Partial<Options>): Promise<void> {
    await this.spawn(changes);
    const latest = this.#started();
    try {
      for (const pattern of this.readyOutput) await this.waitForOutput(pattern, START_TIMEOUT_MS);
    } catch (error) {
      await this.kill();
      throw error;
    }
    latest.pid = nodeProcess(latest.daemon.pid);
  }

  /** Starts the service, after a clean stop if it is running. */
  async restart(changes?: Partial<Options>): Promise<void> {
    await this.stop();
    await this.start(changes);
  }

  /** Sends SIGTERM, and rejects unless the process exits with code 0. Does nothing unless it is running. */
  async stop(): Promise<Exit | undefined> {
    if (!this.running) return undefined;
    const { daemon, pid } = this.#started();
    const exit = await daemon.stop({ pid, timeoutMs: STOP_TIMEOUT_MS });
    if (exit.code === 0) return exit;
    throw new Error(
      `${this.name} stopped with ${String(exit.signal ?? exit.code)}:\n${this.output().slice(-8000)}`,
    );
  }

  /** Sends SIGKILL before it returns, and resolves once the process has ended. */
  async kill(): Promise<void> {
    await this.#latest?.daemon.kill();
  }

  pause(): void {
    this.#setPaused(true);
  }

  resume(): void {
    this.#setPaused(false);
  }

  #setPaused(isPaused: boolean): void {
    if (!this.running) return;
    this.#started().isPaused = isPaused;
    sendSignal(this.pid, isPaused ? 'SIGSTOP' : 'SIGCONT');
  }

  #started(): { daemon: Daemon; pid: number; isPaused: boolean } {
    if (!this.#latest) throw new Error(`${this.name} has not been started`);
    return this.#latest;
  }
}

export function setFlags(settings: Settings = {}): string[] {
  return Object.entries(settings).flatMap(([name, value]) => ['--set', `${name}=${String(value)}`]);
}

export interface HttpServiceOptions extends Omit<ServiceOptions, 'settings'> {
  /** Default 127.0.0.1. */
  host?: string;
  /** Default: a free one. */
  port?: number;
}

/** `highwater gateway` or `highwater metrics`. It keeps its address. */
export class HttpService extends Service {
  readonly name: 'gateway' | 'metrics';
  readonly port: number;
  readonly address: string;
  readonly url: string;

  constructor(name: HttpService['name'], port: number, options: HttpServiceOptions) {
    super(options);
    this.name = name;
    this.port = port;
    this.address = `${options.host ?? '127.0.0.1'}:${port}`;
    this.url = `http://${this.address}`;
  }

  protected command(): string[] {
    return [this.name, '--listen', this.address];
  }
}

/** Starts a gateway or a metrics service on its own. `args` must hold `--bootstrap`. */
export async function startService(
  name: HttpService['name'],
  options: HttpServiceOptions,
): Promise<HttpService> {
  const service = new HttpService(name, options.port ?? (await freePort()), options);
  await service.start();
  return service;
}
