/** Gives processes a slower disk each, through the `blkio` controller of cgroup v1. It needs root. */
import {
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = '/sys/fs/cgroup/blkio';

/** The `major:minor` of the whole disk that holds `folder`, since a partition cannot be throttled. */
function diskOf(folder: string): string {
  const { dev } = statSync(folder);
  const number = `${(dev >>> 8) & 0xfff}:${(dev & 0xff) | ((dev >>> 12) & 0xfff00)}`;
  const device = realpathSync(`/sys/dev/block/${number}`);
  return existsSync(join(device, 'partition'))
    ? readFileSync(join(dirname(device), 'dev'), 'utf8').trim()
    : number;
}

function groupOf(pid: number): string {
  const match = /^\d+:blkio:(.*)$/m.exec(readFileSync(`/proc/${pid}/cgroup`, 'utf8'));
  if (!match) throw new Error('A throttle needs the blkio controller of cgroup v1');
  return join(ROOT, match[1] ?? '');
}

/**
 * Holds each process's writes to `bytesPerSecond` while `task` runs. The kernel's own writeback is not held,
 * but a broker syncs long before that begins.
 */
export async function whileThrottled<T>(
  writers: readonly { readonly pid: number; readonly dataDir: string }[],
  bytesPerSecond: number,
  task: () => Promise<T>,
): Promise<T> {
  const groups: string[] = [];
  const release = (): void => {
    for (const group of groups.splice(0)) {
      for (const pid of readFileSync(join(group, 'cgroup.procs'), 'utf8').split('\n').filter(Boolean))
        writeFileSync(join(dirname(group), 'cgroup.procs'), pid);
      rmdirSync(group);
    }
  };
  const onSignal = (signal: NodeJS.Signals): void => {
    release();
    process.kill(process.pid, signal);
  };
  process.once('SIGINT', onSignal).once('SIGTERM', onSignal);
  try {
    for (const { pid, dataDir } of writers) {
      const group = join(groupOf(pid), `highwater-bench-${pid}`);
      mkdirSync(group);
      groups.push(group);
      writeFileSync(join(group, 'blkio.throttle.write_bps_device'), `${diskOf(dataDir)} ${bytesPerSecond}`);
      writeFileSync(join(group, 'cgroup.procs'), String(pid));
    }
    return await task();
  } finally {
    process.off('SIGINT', onSignal).off('SIGTERM', onSignal);
    release();
  }
}
