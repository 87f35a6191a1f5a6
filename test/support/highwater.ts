import { rm } from 'node:fs/promises';
import { freePort } from './helpers.ts';
import { tempDir } from './janitor.ts';
import { run, type RunOptions, type RunResult } from './run.ts';
import type { Server } from './server.ts';
import { Service, type ServiceOptions, setFlags } from './service.ts';
import { highwaterCli } from './shared.ts';

interface DevOptions extends ServiceOptions {
  /** Default 0: no canary, so that the cluster holds only what the test puts there. */
  canaryIntervalMs?: number;
}

export interface HighwaterOptions extends DevOptions {
  /** Default: a new temporary folder. */
  dataDir?: string;
  brokers?: number;
}

/** `highwater dev`, a whole cluster in one process. It keeps its ports and data. */
export class HighwaterProcess extends Service<DevOptions> implements Server {
  readonly name = 'Highwater';
  readonly dataDir: string;
  readonly bootstrap: string;
  readonly httpUrl: string;
  readonly metricsUrl: string;
  protected override readonly readyOutput = [
    /Kafka +(127\.0\.0\.1|localhost):\d+/,
    /HTTP +https?:\/\/(127\.0\.0\.1|localhost):\d+/,
  ];
  readonly #fixedArgs: string[];

  constructor(httpPort: number, { dataDir = tempDir('data'), brokers, ...options }: HighwaterOptions) {
    super(options);
    const [metricsPort, kafkaPort] = [httpPort + 1, httpPort + 2];
    const scheme = options.args?.includes('--tls-cert') ? 'https' : 'http';
    this.dataDir = dataDir;
    this.bootstrap = Array.from({ length: brokers ?? 1 }, (_, i) => `127.0.0.1:${kafkaPort + i}`).join(',');
    this.httpUrl = `${scheme}://127.0.0.1:${httpPort}`;
    this.metricsUrl = `${scheme}://127.0.0.1:${metricsPort}/metrics`;
    this.#fixedArgs = [
      ...['--data-dir', dataDir, '--kafka-port', String(kafkaPort)],
      ...['--http-port', String(httpPort), '--metrics-port', String(metricsPort)],
      ...(brokers === undefined ? [] : ['--brokers', String(brokers)]),
    ];
  }

  get dataDirs(): string[] {
    return [this.dataDir];
  }

  pids(): number[] {
    return [this.pid];
  }

  async destroy(): Promise<void> {
    await this.kill();
    await rm(this.dataDir, { recursive: true, force: true });
  }

  protected command({ canaryIntervalMs = 0, settings }: DevOptions): string[] {
    return [
      'dev',
      ...this.#fixedArgs,
      '--canary-interval-ms',
      String(canaryIntervalMs),
      ...setFlags(settings),
    ];
  }
}

/** Picks ports and a folder without starting the server. */
export async function prepareHighwater(options: HighwaterOptions = {}): Promise<HighwaterProcess> {
  return new HighwaterProcess(await freePort(2 + (options.brokers ?? 1)), options);
}

/** Starts the bundled `highwater dev` on free loopback ports, and waits until it prints its addresses. */
export async function startHighwater(options?: HighwaterOptions): Promise<HighwaterProcess> {
  const server = await prepareHighwater(options);
  await server.start();
  return server;
}

/** Runs the bundled command to its end. Any exit code resolves. */
export async function runHighwater(args: readonly string[], options?: RunOptions): Promise<RunResult> {
  return run(process.execPath, [await highwaterCli(), ...args], options);
}
