import { existsSync, readFileSync } from 'node:fs';
import { Daemon, type Exit } from './child.ts';
import { freePort } from './helpers.ts';
import { tempDir } from './janitor.ts';
import type { Settings } from './kafka.ts';
import { run, type RunOptions, type RunResult } from './run.ts';
import { highwaterCli } from './shared.ts';

export interface HighwaterOptions {
  /** Default: a new temporary folder. */
  dataDir?: string;
  brokers?: number;
  /** Each becomes `--set name=value`. */
  settings?: Settings;
  env?: Record<string, string | undefined>;
  /** Default 0: no canary, so that the cluster holds only what the test puts there. */
  canaryIntervalMs?: number;
  /** Further arguments to `highwater dev`. */
  args?: string[];
  /** A command that runs the server, such as `['strace', '-f', '-o', file]`. */
  wrapper?: string[];
}

/** The process running Node: `pid` itself, or its descendant under a wrapper that forks. Linux only. */
function nodeProcess(pid: number): number {
  const children = `/proc/${pid}/task/${pid}/children`;
  if (!existsSync(children)) return pid;
  if (readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(`${process.execPath}\0`)) return pid;
  const [child] = readFileSync(children, 'utf8').split(' ');
  return child ? nodeProcess(Number(child)) : pid;
}

/** `highwater dev` in a process of its own. */
export class HighwaterProcess {
  readonly dataDir: string;
  readonly bootstrap: string;
  readonly httpUrl: string;
  readonly metricsUrl: string;
  readonly #cli: string;
  readonly #addressArgs: string[];
  #options: HighwaterOptions;
  #current: { daemon: Daemon; pid: number } | undefined;

  constructor(cli: string, firstPort: number, options: HighwaterOptions) {
    const kafkaPort = firstPort + 2;
    const addresses = Array.from({ length: options.brokers ?? 1 }, (_, i) => `127.0.0.1:${kafkaPort + i}`);
    this.dataDir = options.dataDir ?? tempDir('data');
    this.bootstrap = addresses.join(',');
    const scheme = options.args?.includes('--tls-cert') ? 'https' : 'http';
    this.httpUrl = `${scheme}://127.0.0.1:${firstPort}`;
    this.metricsUrl = `${scheme}://127.0.0.1:${firstPort + 1}/metrics`;
    this.#cli = cli;
    this.#addressArgs = ['--kafka-port', String(kafkaPort), '--http-port', String(firstPort)];
    this.#addressArgs.push('--metrics-port', String(firstPort + 1));
    this.#options = options;
  }

  /** The server's own process, not its wrapper's. It changes with each restart. */
  get pid(): number {
    return this.#started().pid;
  }

  /** Settles when the current process ends, for whatever reason. */
  get exited(): Promise<Exit> {
    return this.#started().daemon.exited;
  }

  /** What the current process has written to stdout and stderr. */
  output(): string {
    return this.#started().daemon.output();
  }

  /** Starts the server on its ports and data, after a clean stop if it is running. */
  async restart(changes: Omit<HighwaterOptions, 'dataDir' | 'brokers'> = {}): Promise<void> {
    if (this.#current?.daemon.running) await this.stop();
    this.#options = { ...this.#options, ...changes };
    const { brokers, settings = {}, env, args = [], wrapper = [], canaryIntervalMs = 0 } = this.#options;
    const [command = process.execPath, ...commandArgs] = [
      ...wrapper,
      ...[process.execPath, this.#cli, 'dev', '--data-dir', this.dataDir, ...this.#addressArgs],
      ...['--canary-interval-ms', String(canaryIntervalMs)],
      ...(brokers === undefined ? [] : ['--brokers', String(brokers)]),
      ...Object.entries(settings).flatMap(([name, value]) => ['--set', `${name}=${String(value)}`]),
      ...args,
    ];
    const daemon = await Daemon.start(command, commandArgs, { env });
    this.#current = { daemon, pid: daemon.pid };
    try {
      await daemon.waitForOutput(/Kafka +(127\.0\.0\.1|localhost):\d+/, 50_000);
      await daemon.waitForOutput(/HTTP +https?:\/\/(127\.0\.0\.1|localhost):\d+/, 50_000);
    } catch (error) {
      await daemon.kill();
      throw error;
    }
    this.#current.pid = nodeProcess(daemon.pid);
  }

  /** Sends SIGTERM, and rejects unless the server exits with code 0. Does nothing if it has already ended. */
  async stop(): Promise<void> {
    const { daemon, pid } = this.#started();
    if (!daemon.running) return;
    const { code, signal } = await daemon.stop({ pid });
    if (code !== 0) {
      throw new Error(`Highwater stopped with ${String(signal ?? code)}:\n${daemon.output().slice(-8000)}`);
    }
  }

  /** Sends SIGKILL. */
  async kill(): Promise<void> {
    await this.#current?.daemon.kill();
  }

  #started(): { daemon: Daemon; pid: number } {
    if (!this.#current) throw new Error('Highwater has not been started');
    return this.#current;
  }
}

/** Picks ports and a folder without starting the server. `restart` starts it. */
export async function prepareHighwater(options: HighwaterOptions = {}): Promise<HighwaterProcess> {
  return new HighwaterProcess(await highwaterCli(), await freePort(2 + (options.brokers ?? 1)), options);
}

/** Starts the bundled `highwater dev` on free loopback ports, and waits until it prints its addresses. */
export async function startHighwater(options?: HighwaterOptions): Promise<HighwaterProcess> {
  const server = await prepareHighwater(options);
  await server.restart();
  return server;
}

/** Runs the bundled command to its end. Any exit code resolves. */
export async function runHighwater(args: readonly string[], options?: RunOptions): Promise<RunResult> {
  return run(process.execPath, [await highwaterCli(), ...args], options);
}
