/** What Linux reports about single processes, and control of the page cache. */
import { readdirSync, readFileSync } from 'node:fs';
import { run } from '../../test/support/run.ts';

export const MIB = 2 ** 20;
const DISK_TIMEOUT_MS = 600_000;

function procField(pid: number, file: string, name: string): number {
  const match = new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'));
  if (!match) throw new Error(`Process ${pid} ended while it was being measured`);
  return Number(match[1]);
}

/** Leaves out Node's own code, whose pages the kernel drops and reloads as a log fills the page cache. */
export function privateMiB(pid: number): number {
  return procField(pid, 'status', 'RssAnon') / 1024;
}

/** What a process has fetched from a device. Reads that the page cache served do not count. */
export function deviceReadMiB(pid: number): number {
  return procField(pid, 'io', 'read_bytes') / MIB;
}

/** The time that the living threads of `pids` have run. An idle server takes too little for the ticks of `stat`. */
export function threadCpuMs(pids: readonly number[]): number {
  const tasks = pids.flatMap((pid) => readdirSync(`/proc/${pid}/task`).map((id) => `${pid}/task/${id}`));
  return tasks.reduce((ms, task) => ms + parseInt(readFileSync(`/proc/${task}/schedstat`, 'utf8')) / 1e6, 0);
}

/** So that the next phase does not pay for this one's dirty pages. */
export async function syncFileSystem(folder: string): Promise<void> {
  await run('sync', ['--file-system', folder], { check: true, timeoutMs: DISK_TIMEOUT_MS });
}

/** Drops the files under `folders` whose names match `pattern` from the page cache, and nothing else. */
export async function evict(folders: readonly string[], pattern = '*'): Promise<void> {
  for (const folder of folders) await syncFileSystem(folder);
  const drop = ['-exec', 'dd', 'if={}', 'iflag=nocache', 'count=0', 'status=none', ';'];
  await run('find', [...folders, '-type', 'f', '-path', pattern, ...drop], { check: true });
}
