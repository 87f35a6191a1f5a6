import { createRequire } from 'node:module';
import { constants } from 'node:os';
import type Koffi from 'koffi';

const LOCK_EX = 2;
const LOCK_NB = 4;
const RWF_NOWAIT = 8;

/** System calls that Node lacks. Each answers `unsupported` where the platform or file system lacks it. */
export interface Libc {
  /** An exclusive `flock` that does not wait. */
  readonly tryLock: (fd: number) => 'locked' | 'busy' | 'unsupported';
  /** `preadv2` with `RWF_NOWAIT`. Returns how many bytes it read before one that is not in the page cache. */
  readonly readCached: (fd: number, target: Buffer, position: number) => number | 'unsupported';
}

export const noLibc: Libc = { tryLock: () => 'unsupported', readCached: () => 'unsupported' };

let loaded: Libc | undefined;

/** Loads koffi and probes the calls, the first time only. */
export function loadLibc(): Libc {
  if (loaded) return loaded;
  try {
    const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
    loaded = { tryLock: bindFlock(koffi), readCached: bindPreadv2(koffi) };
  } catch {
    loaded = noLibc;
  }
  return loaded;
}

function bindFlock(koffi: typeof Koffi): Libc['tryLock'] {
  const flock = koffi.load(null).func('int flock(int, int)') as (fd: number, operation: number) => number;
  return (fd) => {
    if (flock(fd, LOCK_EX | LOCK_NB) === 0) return 'locked';
    return koffi.errno() === constants.errno.EWOULDBLOCK ? 'busy' : 'unsupported';
  };
}

type Preadv2 = (
  fd: number,
  vector: { base: Buffer; length: number },
  count: number,
  position: number,
  flags: number,
) => number;

function bindPreadv2(koffi: typeof Koffi): Libc['readCached'] {
  if (process.platform !== 'linux' || koffi.sizeof('long') !== 8) return noLibc.readCached;
  let preadv2: Preadv2;
  try {
    const iovec = koffi.pointer(koffi.struct({ base: 'void *', length: 'size_t' }));
    preadv2 = koffi.load(null).func('preadv2', 'long', ['int', iovec, 'int', 'long', 'int']) as Preadv2;
  } catch {
    return noLibc.readCached;
  }
  const { EOPNOTSUPP, ENOSYS, EINVAL, EPERM } = constants.errno;
  const refusals = [EOPNOTSUPP, ENOSYS, EINVAL, EPERM];
  return (fd, target, position) => {
    const readBytes = preadv2(fd, { base: target, length: target.length }, 1, position, RWF_NOWAIT);
    if (readBytes >= 0) return readBytes;
    // A real error counts as cold: the read off the loop meets it again and reports it.
    return refusals.includes(koffi.errno()) ? 'unsupported' : 0;
  };
}
