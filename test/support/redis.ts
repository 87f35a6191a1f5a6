import { cp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { Daemon } from './child.ts';
import { freePort } from './helpers.ts';
import { tempDir } from './janitor.ts';
import { onPath } from './programs.ts';
import type { RedisRun } from './redis-container.ts';

export interface RedisOptions {
  /** Lines of redis.conf, over those that Highwater requires. A list gives a line several arguments. */
  config?: Record<string, string | readonly string[]>;
  /** The address to listen on. Default 127.0.0.1. */
  host?: string;
  /** A command that runs redis-server in its own place, such as `['ip', 'netns', 'exec', name]`. */
  wrapper?: readonly string[];
}

const requiredConfig = { appendonly: 'yes', appendfsync: 'always', 'maxmemory-policy': 'noeviction' };

/** A real Redis, which keeps its address and data across restarts. */
export class RedisServer {
  readonly host: string;
  readonly port: number;
  readonly dataDir = tempDir('redis');
  readonly #wrapper: readonly string[];
  #config: NonNullable<RedisOptions['config']>;
  #run: RedisRun | undefined;

  constructor(port: number, { config = {}, host = '127.0.0.1', wrapper = [] }: RedisOptions) {
    this.host = host;
    this.port = port;
    this.#wrapper = wrapper;
    this.#config = { ...requiredConfig, save: '', 'protected-mode': 'no', ...config };
  }

  /** Without the password, if there is one. */
  get url(): string {
    return `redis://${this.host}:${this.port}`;
  }

  /** Undefined unless it runs as a process. */
  get pid(): number | undefined {
    return this.#run?.pid;
  }

  get running(): boolean {
    return this.#run !== undefined;
  }

  /** Resolves once the server has loaded its data. Does nothing if it is running. */
  async start(): Promise<void> {
    if (this.#run) return;
    const args = Object.entries(this.#config).flatMap(([name, value]) => [`--${name}`, value].flat());
    if (onPath('redis-server')) this.#run = await this.#startProcess(args);
    else this.#run = await (await import('./redis-container.ts')).startRedisContainer(this, args);
  }

  async stop(): Promise<void> {
    await this.#takeRun()?.stop();
  }

  /** Sends SIGKILL. */
  async kill(): Promise<void> {
    await this.#takeRun()?.kill();
  }

  /** Stops the server cleanly if it is running, and starts it with `config` changed. */
  async restart(config: RedisOptions['config'] = {}): Promise<void> {
    await this.stop();
    this.#config = { ...this.#config, ...config };
    await this.start();
  }

  async pause(): Promise<void> {
    await this.#run?.signal('SIGSTOP');
  }

  async resume(): Promise<void> {
    await this.#run?.signal('SIGCONT');
  }

  /** Runs one command on a connection of its own. */
  async command(name: string, ...args: (string | number | Buffer)[]): Promise<unknown> {
    const { requirepass } = this.#config;
    const client = new Redis({
      host: this.host,
      port: this.port,
      ...(typeof requirepass === 'string' && { password: requirepass }),
      protocol: 2,
      lazyConnect: true,
      retryStrategy: null,
      enableReadyCheck: false,
      commandTimeout: 10_000,
    });
    // The calls below reject with the same errors.
    client.on('error', () => undefined);
    try {
      await client.connect();
      return await client.call(name, ...args);
    } finally {
      if (client.status !== 'end') client.disconnect();
    }
  }

  /** Copies the server's files as a backup would, without disturbing it. Returns what `restore` takes. */
  async snapshot(): Promise<string> {
    const folder = tempDir('redis-snapshot');
    await cp(this.dataDir, folder, { recursive: true });
    return folder;
  }

  /** Kills the server, and starts it on the files of a snapshot, or on none. */
  async restore(snapshot?: string): Promise<void> {
    await this.kill();
    for (const name of await readdir(this.dataDir)) await rm(join(this.dataDir, name), { recursive: true });
    if (snapshot !== undefined) await cp(snapshot, this.dataDir, { recursive: true });
    await this.start();
  }

  #takeRun(): RedisRun | undefined {
    const run = this.#run;
    this.#run = undefined;
    return run;
  }

  async #startProcess(args: readonly string[]): Promise<RedisRun> {
    const place = ['--bind', this.host, '--port', String(this.port), '--dir', this.dataDir];
    const [command = '', ...commandArgs] = [...this.#wrapper, 'redis-server', ...place, ...args];
    const daemon = await Daemon.start(command, commandArgs);
    try {
      await daemon.waitForOutput(/ready to accept connections/i);
    } catch (error) {
      await daemon.kill();
      throw error;
    }
    return daemon;
  }
}

/** Picks a port and a folder without starting the server. */
export async function prepareRedis(options: RedisOptions = {}): Promise<RedisServer> {
  return new RedisServer(await freePort(), options);
}

/** Starts redis-server from PATH, or else in a container, set up as Highwater requires. */
export async function startRedis(options?: RedisOptions): Promise<RedisServer> {
  const redis = await prepareRedis(options);
  await redis.start();
  return redis;
}
