/** `highwater dev` under a memory cap, and a client that must be served throughout. */
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  eventually,
  type HighwaterOptions,
  type HighwaterProcess,
  startHighwater,
  uniqueName,
} from '../support/index.ts';

export const MIB = 1024 * 1024;
export const CAP_MIB = 512;

/** A capped cgroup inside this process's own, or undefined where that is not allowed. */
function makeCgroup(): string | undefined {
  const own = readFileSync('/proc/self/cgroup', 'utf8');
  const v1 = /^\d+:memory:(.*)$/m.exec(own)?.[1];
  const parent =
    v1 === undefined ? `/sys/fs/cgroup${/^0::(.*)$/m.exec(own)?.[1] ?? ''}` : `/sys/fs/cgroup/memory${v1}`;
  const group = join(parent, uniqueName('highwater-limits'));
  try {
    mkdirSync(group);
    writeFileSync(
      join(group, v1 === undefined ? 'memory.max' : 'memory.limit_in_bytes'),
      String(CAP_MIB * MIB),
      { flag: 'r+' },
    );
    return group;
  } catch {
    if (existsSync(group)) rmdirSync(group);
    return undefined;
  }
}

export class Capped {
  readonly server: HighwaterProcess;
  readonly #cgroup: string | undefined;

  /** Without a cgroup, the server and V8 are told of the cap that they would have found there. */
  static async start({ args = [], ...options }: HighwaterOptions = {}): Promise<Capped> {
    const cgroup = makeCgroup();
    const cap =
      cgroup === undefined
        ? {
            args: [...args, '--memory-mib', String(CAP_MIB)],
            env: { NODE_OPTIONS: `--max-old-space-size=${CAP_MIB / 2}` },
          }
        : { args, wrapper: ['sh', '-c', 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup] };
    try {
      return new Capped(await startHighwater({ ...options, ...cap }), cgroup);
    } catch (error) {
      if (cgroup !== undefined) rmdirSync(cgroup);
      throw error;
    }
  }

  private constructor(server: HighwaterProcess, cgroup: string | undefined) {
    this.server = server;
    this.#cgroup = cgroup;
  }

  get hasCgroup(): boolean {
    return this.#cgroup !== undefined;
  }

  /** The most resident memory since the last call. */
  takePeakMib(): number {
    const { pid } = this.server;
    const status = existsSync(`/proc/${pid}`) ? readFileSync(`/proc/${pid}/status`, 'utf8') : '';
    const peakKib = /^VmHWM:\s+(\d+)/m.exec(status)?.[1];
    if (peakKib === undefined) throw new Error(`The server has died:\n${this.server.output().slice(-2000)}`);
    writeFileSync(`/proc/${pid}/clear_refs`, '5');
    return Math.round(Number(peakKib) / 1024);
  }

  async stop(): Promise<void> {
    await this.server.kill();
    const cgroup = this.#cgroup;
    if (cgroup !== undefined) await eventually(() => rmdirSync(cgroup));
  }
}
