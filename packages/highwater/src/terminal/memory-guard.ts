import { createRequire } from 'node:module';
import { measureCapacity } from '@highwater/runtime';
import { systemClock } from '@highwater/runtime/core';
import type Koffi from 'koffi';

/** With more memory than this, garbage that is not yet collected cannot matter. */
const MAX_GUARDED_BYTES = 2048 * 1024 * 1024;
const PIPE_MEMORY_MIB = 256;
const CHECK_INTERVAL_MS = 50;
const RECLAIM_ABOVE_SHARE = 0.5;
/** How much must have been added since the last collection for another to be worth it. */
const GROWTH_SHARE = 1 / 16;
/** Collections take no more than a fifth of the time. */
const REST_FACTOR = 4;

/**
 * The services bound what they hold, and not what they have dropped. V8 collects dropped buffers by its own
 * measure, and glibc keeps what it is given back, so in a small container those can add up to more than is in
 * use. Once the process has half of its memory resident, this collects and returns them.
 */
export function guardMemory(memoryMib: number | undefined): void {
  const { memoryBytes } = measureCapacity(memoryMib);
  if (memoryBytes > MAX_GUARDED_BYTES) return;
  let reclaim: (() => void) | undefined;
  let lowestBytes = 0;
  let restUntilMs = 0;
  const check = (): void => {
    const residentBytes = measureResident();
    const startMs = systemClock.monotonicMs();
    lowestBytes = Math.min(lowestBytes, residentBytes);
    const thresholdBytes = Math.max(
      memoryBytes * RECLAIM_ABOVE_SHARE,
      lowestBytes + memoryBytes * GROWTH_SHARE,
    );
    if (residentBytes < thresholdBytes || startMs < restUntilMs) return;
    (reclaim ??= loadReclaim())();
    lowestBytes = measureResident();
    restUntilMs = systemClock.monotonicMs() + REST_FACTOR * (systemClock.monotonicMs() - startMs);
  };
  setInterval(check, CHECK_INTERVAL_MS).unref();
}

/** For `produce` and `consume`, which hold a few MiB but drop buffers as fast as a disk gives them. */
export function guardPipeMemory(): void {
  guardMemory(PIPE_MEMORY_MIB);
}

/** Asking takes a descriptor, which a process may have none of to spare. */
function measureResident(): number {
  try {
    return process.memoryUsage.rss();
  } catch {
    return 0;
  }
}

function loadReclaim(): () => void {
  const v8 = process.getBuiltinModule('node:v8');
  v8.setFlagsFromString('--expose-gc');
  const collect = process.getBuiltinModule('node:vm').runInNewContext('gc') as (options?: object) => void;
  const trim = loadTrim();
  return () => {
    collect();
    // Buffers are freed on another thread. The next collection, however small, waits for that.
    collect({ type: 'minor' });
    trim?.(0);
  };
}

/** Only glibc has `malloc_trim`. */
function loadTrim(): ((keptBytes: number) => number) | undefined {
  try {
    const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
    return koffi.load(null).func('int malloc_trim(size_t)') as (keptBytes: number) => number;
  } catch {
    return undefined;
  }
}
