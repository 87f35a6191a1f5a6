import { fstatSync } from 'node:fs';
import { createRequire } from 'node:module';
import type Koffi from 'koffi';

const STDOUT_FD = 1;
const POLLERR = 0x8;
const POLLHUP = 0x10;

let probe: (() => boolean) | undefined;

/**
 * Whether standard output is a pipe that nobody reads any more. Node learns that only by writing, and a quiet topic
 * gives nothing to write, so this asks poll(2), as `tail -f` does. False where that cannot be called.
 */
export function isReaderGone(): boolean {
  return (probe ??= loadProbe())();
}

function loadProbe(): () => boolean {
  try {
    const stats = fstatSync(STDOUT_FD);
    if (!stats.isFIFO() && !stats.isSocket()) return () => false;
    const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
    const poll = koffi.load(null).func('int poll(void *, unsigned long, int)') as (
      ...args: unknown[]
    ) => number;
    // struct pollfd { int fd; short events; short revents; }
    const entry = Int32Array.of(STDOUT_FD, 0);
    const shorts = new Int16Array(entry.buffer);
    return () => poll(entry, 1, 0) === 1 && ((shorts[3] ?? 0) & (POLLERR | POLLHUP)) !== 0;
  } catch {
    return () => false;
  }
}
