import { readVersioned } from '../disk/versioned-file.ts';
import { NewerFormatError } from '../errors.ts';
import {
  baseOffset,
  hasValidCrc,
  lastOffset,
  lastOffsetDelta,
  partitionLeaderEpoch,
} from '../records/index.ts';
import type { Segment } from '../segment/segment.ts';
import { EpochCheck } from './batch-checks.ts';
import type { LogState } from './log-state.ts';
import { Producers, type ProducerSnapshot } from './producers.ts';

/** The producers as of a segment's base offset, unless that snapshot is missing or unreadable. */
export async function producersBefore(state: LogState, segment: Segment): Promise<Producers | undefined> {
  const unsaved = state.unsavedSnapshots.get(segment);
  if (unsaved) return new Producers(unsaved);
  const loaded = await readVersioned<ProducerSnapshot>(
    state.context.disk,
    segment.path('producers'),
    'producers',
  ).catch((error: unknown) => {
    // The checkpoint guards against a newer release. In a file that can be made again, this is more likely damage.
    if (error instanceof NewerFormatError) return undefined;
    throw error;
  });
  return loaded?.state === 'intact' ? new Producers(loaded.value) : undefined;
}

/**
 * Takes the producers back to the log end: from the newest usable snapshot, by replaying the batches after
 * it. The snapshots that proved unusable are made again on the way.
 */
export async function rewindProducers(state: LogState): Promise<void> {
  if (!state.producers.transactions && !state.producers.hasBatchesFrom(state.logEndOffset)) return;
  const replayed: Segment[] = [];
  let found: Producers | undefined;
  for (const segment of state.segments.toReversed()) {
    replayed.unshift(segment);
    found = await producersBefore(state, segment);
    if (found) break;
  }
  const producers = found ?? Producers.startingAt(replayed[0]?.baseOffset ?? 0);
  for (const segment of replayed) {
    if (segment !== replayed[0]) state.unsavedSnapshots.set(segment, producers.snapshot());
    await replay(state, segment, producers);
  }
  state.producers = producers;
}

/** A damaged batch is left out, since a retry of it would be answered with a wrong offset. Later ones still count. */
async function replay(state: LogState, segment: Segment, producers: Producers): Promise<void> {
  const { sizeBytes, lastAppendMs, damagedOffset } = segment.facts;
  const epochs = new EpochCheck(state);
  // The next batch's offset is both counted from the deltas and read from the last header. A damaged header spoils
  // only one of the two, so the batch after it is still recognised.
  let countedOffset = segment.baseOffset;
  let claimedOffset = segment.baseOffset;
  let soundOffset = segment.baseOffset;
  const skip = (): void => {
    producers.markIncomplete();
    state.reportDamage(segment, soundOffset);
  };
  const stoppedAt = await segment.scan(0, sizeBytes, (buffer, at, position) => {
    const firstOffset = baseOffset(buffer, at);
    const startsEarly =
      position === 0 && firstOffset < countedOffset && countedOffset <= state.logStartOffset;
    const isPlaced = firstOffset === countedOffset || firstOffset === claimedOffset || startsEarly;
    claimedOffset = lastOffset(buffer, at) + 1;
    countedOffset = isPlaced ? claimedOffset : countedOffset + lastOffsetDelta(buffer, at) + 1;
    if (
      isPlaced &&
      hasValidCrc(buffer, at) &&
      epochs.allows(partitionLeaderEpoch(buffer, at), claimedOffset - 1)
    ) {
      producers.track(buffer, at, lastAppendMs, state.highWatermark);
      soundOffset = claimedOffset;
    } else skip();
    return true;
  });
  if (stoppedAt < sizeBytes) skip();
  if (damagedOffset !== undefined) producers.markIncomplete();
}
