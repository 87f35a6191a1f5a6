/** Keeps markers, and the records of aborted transactions, from readers. */
import {
  attributes,
  ATTRIBUTES_AT,
  BATCH_HEADER_BYTES,
  committedBatchFilter,
  CONTROL_FLAG,
} from '@highwater/log-engine/records';

/**
 * Replaces each run of markers and aborted batches by a placeholder: the header of its last batch, flagged as a
 * control batch. A reader's position then passes the run like any batch, and its bytes are not kept.
 */
export function hideUncommitted(
  batches: readonly Buffer[],
  aborted: Parameters<typeof committedBatchFilter>[0],
): readonly Buffer[] {
  const isShown = batches.map(committedBatchFilter(aborted));
  if (!isShown.includes(false)) return batches;
  return batches.flatMap((batch, index) => {
    if (isShown[index] === true) return [batch];
    if (isShown[index + 1] === false) return [];
    const placeholder = Buffer.from(batch.subarray(0, BATCH_HEADER_BYTES));
    placeholder.writeUInt16BE(attributes(batch) | CONTROL_FLAG, ATTRIBUTES_AT);
    return [placeholder];
  });
}
