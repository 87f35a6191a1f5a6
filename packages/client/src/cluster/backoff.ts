import type { Random } from '@highwater/runtime/core';

const FIRST_BACKOFF_MS = 20;
/** Short, because it adds to every failover. */
const MAX_BACKOFF_MS = 250;

/** The pause before something that was denied is tried again. A login costs a broker far more than a request. */
export const DENIAL_PAUSE_MS = 500;

/** The pause after `failures` failures in a row. Jitter keeps clients that failed together apart. */
export function backoffMs(failures: number, random: Random): number {
  const ceilingMs = Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), MAX_BACKOFF_MS);
  return ceilingMs * (0.5 + random() / 2);
}
