import { type ChildProcess, fork } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Mutex } from '@highwater/runtime/core';
import type { Endpoints, HostMessage, HostRequest } from './messages.ts';

/** How long the cluster's process may take over a request, starting included, before it is taken for stuck and ended. */
const REPLY_TIMEOUT_MS = 90_000;

/** Taken before a test can fake them, so that advancing its clock does not use up the deadline. */
const { setTimeout, clearTimeout } = globalThis;

/** Runs host.ts and talks to it. That needs the bundle, so this repository's tests take `startCluster` from test/support. */
export class HostProcess {
  readonly #child: ChildProcess;
  readonly #dataDir: string;
  readonly #exited: Promise<unknown>;
  readonly #calls = new Mutex();
  #onReply: ((reply: HostMessage) => void) | undefined;
  /** Why it takes no more requests. */
  #end: string | undefined;
  #closing: Promise<void> | undefined;

  static async start(): Promise<HostProcess> {
    return new HostProcess(await mkdtemp(join(tmpdir(), 'highwater-')));
  }

  private constructor(dataDir: string) {
    this.#dataDir = dataDir;
    const entry = fileURLToPath(new URL('cluster-host.js', import.meta.url));
    const child = fork(entry, [dataDir], { execArgv: [], stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
    this.#child = child;
    this.#exited = new Promise((resolve) => child.once('close', resolve));
    child.on('error', (error) => this.#finish(`The cluster's process failed: ${error.message}`));
    child.on('close', (code, signal) =>
      this.#finish(`The cluster's process ended with ${signal ?? `code ${code}`}`),
    );
    child.on('message', (message: HostMessage) => {
      if (message.kind === 'failed') this.#finish(`The cluster failed: ${message.reason}`);
      else this.#onReply?.(message);
    });
  }

  /** Waits for the calls before it. */
  call(request: HostRequest): Promise<Endpoints> {
    return this.#calls.run(() => this.#send(request));
  }

  /** The data is about to be deleted, so there is nothing to shut down in order. */
  close(): Promise<void> {
    this.#finish('The cluster is closed');
    this.#closing ??= this.#exited.then(() => rm(this.#dataDir, { recursive: true, force: true }));
    return this.#closing;
  }

  async #send(request: HostRequest): Promise<Endpoints> {
    if (this.#end !== undefined) throw new Error(this.#end);
    const giveUp = (): void => this.#finish(`The cluster did not answer within ${REPLY_TIMEOUT_MS} ms`);
    const timer = setTimeout(giveUp, REPLY_TIMEOUT_MS);
    const reply = await new Promise<HostMessage>((resolve) => {
      this.#onReply = resolve;
      this.#child.send(request);
    });
    clearTimeout(timer);
    if (reply.kind === 'done') return reply.endpoints;
    throw new Error(reply.reason);
  }

  #finish(reason: string): void {
    this.#end ??= reason;
    this.#child.kill('SIGKILL');
    this.#onReply?.({ kind: 'failed', reason: this.#end });
  }
}
