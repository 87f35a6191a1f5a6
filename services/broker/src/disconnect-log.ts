import { type Logger, LogQuota } from '@highwater/runtime';
import type { Clock } from '@highwater/runtime/core';
import { formatAddress, type Peer } from '@highwater/transport';

export const LOG_PERIOD_MS = 10_000;
export const MAX_LINES_PER_PERIOD = 100;

/** Logs why connections were closed, at a rate that a flood of them cannot turn into a full disk. */
export function disconnectLog(logger: Logger, clock: Clock): (peer: Peer, error: Error | undefined) => void {
  const quota = new LogQuota(MAX_LINES_PER_PERIOD, LOG_PERIOD_MS, (forMs) =>
    logger.warn({ forMs }, 'further closed connections are not logged'),
  );
  return ({ address }, error) => {
    if (error === undefined || ('code' in error && ['ECONNRESET', 'EPIPE'].includes(String(error.code))))
      return;
    if (quota.take(clock.monotonicMs()))
      logger.warn({ client: formatAddress(address), problem: error.message }, 'closed a connection');
  };
}
