/** A plan is carried out in rounds, each with the next batch of every share that has one left. */
import type { BatchOutcome, KafkaError, StampedBatch } from '@highwater/client';
import type { Entry } from './entry.ts';
import type { PartitionBatches } from './layout.ts';
import { mostSevereOf } from './outcome.ts';

export function fits(shares: readonly PartitionBatches[], { offsets }: Entry): boolean {
  return (
    offsets.length === shares.length &&
    shares.every(({ batches }, share) => (offsets[share]?.length ?? 0) <= batches.length)
  );
}

export function isComplete(shares: readonly PartitionBatches[], { offsets }: Entry): boolean {
  return shares.every(({ batches }, share) => offsets[share]?.length === batches.length);
}

export function nextRound(shares: readonly PartitionBatches[], { plan, offsets }: Entry): StampedBatch[] {
  const { producerId, producerEpoch } = plan;
  return shares.flatMap(({ partition, batches }, share) => {
    const batch = batches[offsets[share]?.length ?? 0];
    if (batch === undefined) return [];
    const { baseSequence, records } = batch;
    return { partition, records, stamp: { producerId, producerEpoch, baseSequence } };
  });
}

/** `outcomes` are those of the entry's next round. */
export function withOutcomes(
  shares: readonly PartitionBatches[],
  entry: Entry,
  outcomes: readonly BatchOutcome[],
): Entry {
  let next = 0;
  const offsets = entry.offsets.map((known, share) => {
    const outcome = known.length === shares[share]?.batches.length ? undefined : outcomes[next++];
    return outcome?.status === 'stored' ? [...known, outcome.baseOffset] : known;
  });
  return { ...entry, offsets };
}

/**
 * The error that stops a request after a round. That of a batch which `entry`
 * has since passed does not count: it is how a broker answers a repeat that has fallen behind another.
 */
export function firstFailure(
  shares: readonly PartitionBatches[],
  entry: Entry,
  round: readonly StampedBatch[],
  outcomes: readonly BatchOutcome[],
): KafkaError | undefined {
  const due = new Map(
    nextRound(shares, entry).map(({ partition, stamp }) => [partition, stamp.baseSequence]),
  );
  const errors = round.flatMap(({ partition, stamp }, index) => {
    const outcome = outcomes[index];
    const isDue = due.get(partition) === stamp.baseSequence;
    return isDue && outcome !== undefined && outcome.status !== 'stored' ? outcome.error : [];
  });
  return mostSevereOf(errors);
}
