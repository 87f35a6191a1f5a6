import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Metadata, type ResponseOf } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, systemNetwork } from '@highwater/transport';
import { tempDir } from './janitor.ts';
import type { Settings } from './server.ts';
import { Service, type ServiceOptions, setFlags } from './service.ts';

export type Role = 'broker' | 'controller';

export interface NodeOptions extends ServiceOptions {
  /** The address to listen on. Default 127.0.0.1. With `listeners` among its settings, a node gets no `--listen`. */
  host?: string;
  /** Default: a new temporary folder. */
  dataDir?: string;
}

/** `highwater broker` or `highwater controller`. It keeps its address, its data and its first settings. */
export class ClusterNode extends Service {
  readonly name: string;
  readonly role: Role;
  readonly id: number;
  readonly host: string;
  readonly port: number;
  readonly dataDir: string;
  readonly #clusterArgs: () => readonly string[];
  readonly #firstSettings: Settings;

  constructor(
    identity: { role: Role; id: number; port: number; clusterArgs: () => readonly string[] },
    { host = '127.0.0.1', dataDir, settings = {}, ...options }: NodeOptions,
  ) {
    super(options);
    this.name = `${identity.role}-${identity.id}`;
    this.role = identity.role;
    this.id = identity.id;
    this.host = host;
    this.port = identity.port;
    this.dataDir = dataDir ?? tempDir(this.name);
    this.#clusterArgs = identity.clusterArgs;
    this.#firstSettings = settings;
  }

  get address(): string {
    return `${this.host}:${this.port}`;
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

  /** Kills the node and empties its data folder. */
  async wipe(): Promise<void> {
    await this.kill();
    for (const name of await readdir(this.dataDir)) await rm(join(this.dataDir, name), { recursive: true });
  }

  protected command(options: ServiceOptions): string[] {
    const settings = { ...this.#firstSettings, ...options.settings };
    return [
      ...[this.role, '--id', String(this.id), '--data-dir', this.dataDir],
      ...('listeners' in settings ? [] : ['--listen', this.address]),
      ...this.#clusterArgs(),
      ...setFlags(settings),
    ];
  }
}
