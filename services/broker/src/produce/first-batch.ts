import { baseSequence, producerEpoch, producerId } from '@highwater/log-engine';
import type { Leadership } from '../partition/leadership.ts';

/** Beyond this many, the oldest is refused once more. A partition's log remembers as many producers. */
export const MAX_REFUSED_PRODUCERS = 10_000;

interface Refused {
  readonly epoch: number;
  readonly sequence: number;
}

/** By producer id, the batch that was last turned away. It is forgotten with the leader's epoch. */
const refusedBatches = new WeakMap<Leadership, Map<number, Refused>>();

/**
 * False for a batch that would be its producer's first in this partition, and may have overtaken an earlier one.
 * Call it once for each batch, in the order of arrival, and answer false with an error that clients retry.
 *
 * A new producer starts above sequence 0 for one of two reasons. Its earlier batches were refused or lost, and
 * could never be stored behind this one. Or they went to a topic of this name that has since been deleted, and an
 * OUT_OF_ORDER_SEQUENCE_NUMBER would end a librdkafka producer for good. The batch does not tell which, but the
 * retry does: producers retry their oldest unacknowledged batch first. So once the sequence stops rising, nothing
 * earlier is still to come.
 */
export function mayBeFirst(leadership: Leadership, batch: Buffer): boolean {
  const id = producerId(batch);
  if (id < 0 || !leadership.log.isNewProducer(id)) return true;
  const [epoch, sequence] = [producerEpoch(batch), baseSequence(batch)];
  let refused = refusedBatches.get(leadership);
  const last = refused?.get(id);
  refused?.delete(id);
  // A negative sequence is left for the validation to refuse.
  if (sequence <= 0 || (last?.epoch === epoch && sequence <= last.sequence)) return true;

  if (refused === undefined) refusedBatches.set(leadership, (refused = new Map<number, Refused>()));
  refused.set(id, { epoch, sequence });
  for (const oldestId of refused.keys()) {
    if (refused.size <= MAX_REFUSED_PRODUCERS) break;
    refused.delete(oldestId);
  }
  return false;
}
