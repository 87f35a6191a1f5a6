import { join } from 'node:path';
import { build } from 'esbuild';
import { readManifest } from '../../scripts/build/dependencies.ts';
import { Daemon } from '../../test/support/child.ts';
import { cacheDir, repoRoot } from '../../test/support/paths.ts';
import type { Allocation } from './allocation.ts';
import type { ContenderName } from './contenders.ts';
import type { Target } from './driver.ts';

/** Two folders below the root, as test/support/paths.ts is, so that the bundled copy of that finds the same root. */
const workerFile = join(cacheDir, 'bench-client', 'worker.js');
const RUN_GRACE_MS = 60_000;

export interface RunOrder extends Target {
  /** No call starts after this. */
  readonly durationMs: number;
}

export interface RunReport {
  readonly sentCount: number;
  /** Without the first call's records, which the other figures leave out too. */
  readonly timedCount: number;
  readonly elapsedMs: number;
  /** User and system time of all threads. */
  readonly cpuMs: number;
  /** These two only for Highwater's producer. */
  readonly requestCount: number | undefined;
  readonly allocation: Allocation | undefined;
}

/** Compiled as the published package is. Under tsx, every named closure would cost a call to keep its name. */
export async function bundleWorker(): Promise<void> {
  await build({
    entryPoints: [join(import.meta.dirname, 'worker.ts')],
    outfile: workerFile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    external: [...Object.keys(readManifest(repoRoot).dependencies ?? {}), 'kafkajs'],
    logLevel: 'silent',
  });
}

/** Lives through all runs of one contender, so that its code stays compiled. */
export class WorkerProcess {
  readonly name: ContenderName;
  readonly #daemon: Daemon;

  static async start(name: ContenderName, profileDir: string | undefined): Promise<WorkerProcess> {
    const nodeArgs =
      profileDir === undefined
        ? []
        : ['--cpu-prof', `--cpu-prof-dir=${profileDir}`, `--cpu-prof-name=${name}.cpuprofile`];
    return new WorkerProcess(name, await Daemon.start(process.execPath, [...nodeArgs, workerFile, name]));
  }

  private constructor(name: ContenderName, daemon: Daemon) {
    this.name = name;
    this.#daemon = daemon;
  }

  async run(order: RunOrder): Promise<RunReport> {
    this.#daemon.write(`${JSON.stringify(order)}\n`);
    const answer = new RegExp(`^report ${order.topic} (.*)\n`, 'm');
    const [, json = ''] = await this.#daemon.waitForOutput(answer, order.durationMs + RUN_GRACE_MS);
    return JSON.parse(json) as RunReport;
  }

  async stop(): Promise<void> {
    await this.#daemon.stop();
  }
}
