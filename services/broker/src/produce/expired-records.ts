import { maxTimestamp, recordCount } from '@highwater/log-engine';
import type { TopicState } from '@highwater/metadata';
import type { BrokerContext } from '../context.ts';
import type { Leadership } from '../partition/leadership.ts';

/** Read as seconds these are the years 2001 to 2286, and as milliseconds they all lie in 1970. */
const SECONDS_RANGE = { min: 1e9, max: 1e10 };

/**
 * Counts and logs a stored batch that retention may delete at its very next check. Kafka's protocol has to accept
 * one, as a mirror of old records sends them on purpose, but more often a producer has given its times in seconds.
 */
export function noteIfExpired(
  { clock, logger, stats }: BrokerContext,
  topic: TopicState | undefined,
  { config, traffic }: Leadership,
  batch: Buffer,
): void {
  const timestampMs = maxTimestamp(batch);
  const { retentionMs, cleanupPolicy } = config;
  // Without a timestamp, retention goes by the time of the append.
  if (timestampMs < 0 || clock.nowMs() - timestampMs <= retentionMs || !cleanupPolicy.includes('delete'))
    return;
  traffic.expiredOnArrivalRecords += recordCount(batch);
  if (!stats.expiredLogQuota.take(clock.monotonicMs(), topic?.name)) return;
  const advice =
    timestampMs >= SECONDS_RANGE.min && timestampMs < SECONDS_RANGE.max
      ? 'their timestamps look like seconds, and must be milliseconds'
      : 'raise retention.ms, or set message.timestamp.type=LogAppendTime';
  logger.warn(
    { topic: topic?.name, timestampMs, retentionMs },
    `records arrived already older than retention.ms, and may be deleted at once: ${advice}`,
  );
}
