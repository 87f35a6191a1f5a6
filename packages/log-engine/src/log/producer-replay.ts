import { readVersioned } from '../disk/versioned-file.ts';
import { NewerFormatError } from '../errors.ts';
import { hasValidCrc } from '../records/index.ts';
import type { Segment } from '../segment/segment.ts';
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
  if (!state.producers.hasBatchesFrom(state.logEndOffset)) return;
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
    const { sizeBytes, lastAppendMs, damagedOffset } = segment.facts;
    const stoppedAt = await segment.scan(0, sizeBytes, (buffer, at) => {
      if (hasValidCrc(buffer, at)) producers.track(buffer, at, lastAppendMs);
      else producers.markIncomplete();
      return true;
    });
    if (stoppedAt < sizeBytes || damagedOffset !== undefined) producers.markIncomplete();
  }
  state.producers = producers;
}
