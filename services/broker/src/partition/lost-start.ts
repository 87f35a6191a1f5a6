import type { BrokerContext } from '../context.ts';
import { ignoreLogError } from './log-errors.ts';
import type { Replica } from './replica.ts';

/**
 * Moves a leader's log start past segments whose files are gone, once every follower has said that it lacks them
 * too. Followers take the leader's start, so moving it any sooner would delete the last copy.
 */
export function skipLostStart({ logger, onFailure }: BrokerContext, { name, leadership }: Replica): void {
  if (leadership === undefined) return;
  const { log, tracker } = leadership;
  const { logStartOffset } = log;
  let offset = Math.min(log.firstStoredOffset, log.highWatermark);
  for (const follower of tracker.followers.values()) {
    const holdsNothing = follower.logEndOffset !== undefined && follower.logEndOffset <= logStartOffset;
    if (!holdsNothing) offset = Math.min(offset, follower.logStartOffset ?? logStartOffset);
  }
  if (offset <= logStartOffset) return;
  logger.error(
    { partition: name, firstLostOffset: logStartOffset, logStartOffset: offset },
    'the oldest records are gone from every replica, so the log now starts later',
  );
  log.advanceLogStartOffset(offset).catch(ignoreLogError).catch(onFailure);
}
