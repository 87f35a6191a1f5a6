/** Tells from headers alone which batches hold records for a reader, so that no other is ever decompressed. */
import { isControl, isTransactional, lastOffset, producerId } from './batch-header.ts';
import { readMarker } from './marker.ts';

/**
 * Returns a test that is false for markers and for aborted batches. Call it for each batch of one read, in order.
 * `aborted` lists the aborted transactions that overlap the read. The test throws `CorruptBatchError`.
 */
export function committedBatchFilter(
  aborted: readonly { readonly producerId: number; readonly firstOffset: number }[],
): (batch: Buffer) => boolean {
  if (aborted.length === 0) return (batch) => !isControl(batch);
  const ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const abortedProducers = new Set<number>();
  return (batch) => {
    if (!isTransactional(batch)) return !isControl(batch);
    for (let next = ahead.at(-1); next && next.firstOffset <= lastOffset(batch); next = ahead.at(-1)) {
      abortedProducers.add(next.producerId);
      ahead.pop();
    }
    if (!isControl(batch)) return !abortedProducers.has(producerId(batch));
    if (readMarker(batch)?.isCommit === false) abortedProducers.delete(producerId(batch));
    return false;
  };
}
