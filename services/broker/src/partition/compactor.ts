import type { CompactionOptions, Log } from '@highwater/log-engine';
import { sleep } from '@highwater/runtime/core';
import type { BrokerContext } from '../context.ts';
import { ignoreLogError } from './log-errors.ts';
import type { Replica } from './replica.ts';
import type { Replicas } from './replicas.ts';
import type { Scrubber } from './scrubber.ts';

/** After a failure, which is most likely a full disk, a replica sits out this many rounds. */
const ROUNDS_AFTER_FAILURE = 20;

const FULL_DISK_ROUND_MS = 1_000;

/** Waits for the next round of work that frees room. A full disk gets one every second, whatever the interval. */
export async function nextRound(
  { clock, space }: BrokerContext,
  intervalMs: number,
  signal: AbortSignal,
): Promise<void> {
  let leftMs = intervalMs;
  do {
    await sleep(clock, Math.min(leftMs, FULL_DISK_ROUND_MS), signal);
    leftMs -= FULL_DISK_ROUND_MS;
  } while (leftMs > 0 && !space.isFull && !signal.aborted);
}

/** Compacts the broker's replicas until `signal` aborts: one at a time, so that there is one table of keys. */
export async function compactReplicas(
  context: BrokerContext,
  replicas: Replicas,
  scrubber: Scrubber,
  signal: AbortSignal,
): Promise<void> {
  const nextRounds = new WeakMap<Replica, number>();
  for (let round = 0; !signal.aborted; round++) {
    await nextRound(context, context.config.cleanerBackoffMs, signal);
    for (const replica of [...replicas.all()]) {
      // Without a role, the replica's settings may be those of before a restart.
      const log = (replica.leadership ?? replica.following)?.log;
      if (log === undefined || replica.isDamaged || round < (nextRounds.get(replica) ?? 0)) continue;
      raiseTombstoneHorizon(replica);
      if (context.space.isFull) await trim(context, replica, log, round);
      if (!(await compact(context, scrubber, replica, log)))
        nextRounds.set(replica, round + ROUNDS_AFTER_FAILURE);
    }
  }
}

/**
 * A replica that has not compacted past a tombstone may still hold the value that it deletes, and would keep
 * that for good if it never got the tombstone. Without a marker, it would never end its transaction. So every
 * assigned replica counts, in sync or not.
 */
function raiseTombstoneHorizon({ leadership, state }: Replica): void {
  if (leadership === undefined) return;
  const { log, cleanedOffsets } = leadership;
  const offsets = state.replicas.map((id) =>
    id === state.leader ? log.cleanedOffset : (cleanedOffsets.get(id) ?? 0),
  );
  log.setTombstoneHorizon(Math.max(log.tombstoneHorizon, Math.min(...offsets)));
}

/** A failure is tried again in every round, since the operator may have lowered retention, but is seldom logged. */
async function trim(context: BrokerContext, replica: Replica, log: Log, round: number): Promise<void> {
  const { logger, space } = context;
  const result = await log.trim(optionsOf(context), space.compactionBytes).catch(ignoreLogError);
  const partition = replica.name;
  if (result?.kind === 'cleaned' && result.freedBytes > 0) {
    const details = { partition, logStartOffset: log.logStartOffset, freedBytes: result.freedBytes };
    logger.info(details, 'applied retention inside a segment, since the disk is full');
  } else if (result?.kind === 'failed' && round % ROUNDS_AFTER_FAILURE === 0) {
    logger.warn({ partition, err: result.cause }, 'cannot apply retention inside a segment');
  } else if (result?.kind === 'damaged' && round % ROUNDS_AFTER_FAILURE === 0) {
    logger.warn(
      { partition, offset: result.offset },
      'cannot apply retention inside a damaged segment: lower it until the whole segment goes',
    );
  }
}

/** Returns false if trying again soon would not help. */
async function compact(
  context: BrokerContext,
  scrubber: Scrubber,
  replica: Replica,
  log: Log,
): Promise<boolean> {
  const { clock, logger } = context;
  const startMs = clock.monotonicMs();
  const result = await log.compact(optionsOf(context)).catch(ignoreLogError);
  const partition = replica.name;
  switch (result?.kind) {
    case 'cleaned': {
      const { passCount, freedBytes } = result;
      const elapsedMs = Math.round(clock.monotonicMs() - startMs);
      const { cleanedOffset } = log;
      logger.info({ partition, cleanedOffset, freedBytes, passCount, elapsedMs }, 'compacted a log');
      return true;
    }
    case 'damaged':
      logger.error({ partition, offset: result.offset }, 'compaction stopped at a damaged batch');
      scrubber.suspect(replica, result.offset);
      return false;
    case 'failed':
      logger.error({ partition, err: result.cause }, 'compaction failed: it will be tried again later');
      return false;
    default:
      return true;
  }
}

function optionsOf({ clock, config, random }: BrokerContext): CompactionOptions {
  return {
    maxMapBytes: config.cleanerDedupeBufferBytes,
    randomBytes: (length) => Buffer.from(Array.from({ length }, () => Math.floor(256 * random()))),
    pause: () => sleep(clock, 0),
  };
}
