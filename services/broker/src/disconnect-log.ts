import { type Clock, formatAddress, type Peer } from '@highwater/protocol';
import type { Logger } from '@highwater/runtime';

export const WINDOW_MS = 10_000;
export const MAX_LINES_PER_WINDOW = 100;

/** Logs why connections were closed, at a rate that a flood of them cannot turn into a full disk. */
export function disconnectLog(logger: Logger, clock: Clock): (peer: Peer, error: Error | undefined) => void {
  let windowEndMs = -Infinity;
  let lineCount = 0;
  return ({ address }, error) => {
    if (error === undefined || ('code' in error && ['ECONNRESET', 'EPIPE'].includes(String(error.code))))
      return;
    const nowMs = clock.monotonicMs();
    if (nowMs >= windowEndMs) [windowEndMs, lineCount] = [nowMs + WINDOW_MS, 0];
    if (++lineCount <= MAX_LINES_PER_WINDOW)
      logger.warn({ client: formatAddress(address), problem: error.message }, 'closed a connection');
    else if (lineCount === MAX_LINES_PER_WINDOW + 1)
      logger.warn({ forMs: Math.round(windowEndMs - nowMs) }, 'further closed connections are not logged');
  };
}
