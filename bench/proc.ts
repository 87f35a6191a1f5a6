/** What Linux reports about processes. Every figure is summed over `pids` and all their descendants. */
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';

/** USER_HZ, which is 100 on every architecture that Node runs on. */
const ticksPerSecond = 100;

function readUnlessEnded(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Reads a numeric field of a process's or thread's `stat` by its number in proc(5). Undefined if it has ended. */
function readStat(task: number | string): ((field: number) => number) | undefined {
  const text = readUnlessEnded(`${task}/stat`);
  if (text === undefined) return undefined;
  // Field 2 is the command's name in parentheses, and may hold spaces.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return (field) => Number(fields[field - 3]);
}

function withDescendants(pids: readonly number[]): number[] {
  const all = readdirSync('/proc').map(Number).filter(Number.isInteger);
  const parents = new Map(all.map((pid) => [pid, readStat(pid)?.(4)]));
  const family = new Set(pids);
  for (const member of family) {
    for (const [pid, parent] of parents) if (parent === member) family.add(pid);
  }
  return [...family];
}

function sum(pids: readonly number[], read: (pid: number) => number): number {
  return withDescendants(pids).reduce((total, pid) => total + read(pid), 0);
}

/** User and system time of all threads, and of children that have ended. */
export function cpuSeconds(pids: readonly number[]): number {
  return sum(pids, (pid) => {
    const field = readStat(pid);
    if (!field) throw new Error(`Process ${pid} ended while it was being measured`);
    return (field(14) + field(15) + field(16) + field(17)) / ticksPerSecond;
  });
}

/** The part of `cpuSeconds` that went to a JVM's just-in-time compilers. */
export function compilerCpuSeconds(pids: readonly number[]): number {
  return sum(pids, (pid) => {
    let ticks = 0;
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      const path = `${pid}/task/${thread}`;
      const field = /^C[12] CompilerThre/.test(readUnlessEnded(`${path}/comm`) ?? '') && readStat(path);
      if (field) ticks += field(14) + field(15);
    }
    return ticks / ticksPerSecond;
  });
}

function statusMiB(pid: number, name: 'VmHWM' | 'RssFile'): number {
  const match = new RegExp(`^${name}:\\s+(\\d+) kB`, 'm').exec(readUnlessEnded(`${pid}/status`) ?? '');
  if (!match) throw new Error(`Process ${pid} ended while it was being measured`);
  return Number(match[1]) / 1024;
}

/** The most resident memory that each process has had, since it started or since `resetPeakMemory`. */
export function peakMemoryMiB(pids: readonly number[]): number {
  return sum(pids, ownPeakMemoryMiB);
}

/** The same of one process, without its children. */
export function ownPeakMemoryMiB(pid: number): number {
  return statusMiB(pid, 'VmHWM');
}

export function resetPeakMemory(pids: readonly number[]): void {
  for (const pid of withDescendants(pids)) writeFileSync(`/proc/${pid}/clear_refs`, '5');
}

/**
 * What `peakMemoryMiB` counts more than once. Processes of one program share the pages of its files, such
 * as its code, so only the one that maps the most of them need be counted.
 */
export function sharedMemoryMiB(pids: readonly number[]): number {
  const largestMiB = new Map<string, number>();
  const totalMiB = sum(pids, (pid) => {
    const program = readlinkSync(`/proc/${pid}/exe`);
    const fileMiB = statusMiB(pid, 'RssFile');
    largestMiB.set(program, Math.max(fileMiB, largestMiB.get(program) ?? 0));
    return fileMiB;
  });
  return [...largestMiB.values()].reduce((restMiB, onceMiB) => restMiB - onceMiB, totalMiB);
}
