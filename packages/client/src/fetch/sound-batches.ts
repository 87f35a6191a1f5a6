/**
 * Checks fetched batches before anything is taken from them. A CRC covers neither a batch's base offset, length nor
 * leader epoch, and a reader that believed a wrong offset would skip records without a word.
 */
import {
  baseOffset,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  CURRENT_MAGIC,
  hasValidCrc,
  lastOffset,
  magic,
  partitionLeaderEpoch,
} from '@highwater/log-engine/records';

/** Every message format has its magic byte here. */
const MAGIC_AT = 16;

export interface FetchedRecords {
  readonly records: Buffer | null;
  readonly highWatermark: number;
  /** Its base offset is negative unless the broker vouches for it, and for having left no offset out. */
  readonly firstBatch: { readonly baseOffset: number; readonly leaderEpoch: number };
}

/**
 * The batches before any damage, or what is wrong if there are none. A fetch from the end of these meets the damage
 * first. `leaderEpoch` is the one that the fetch named, which no batch can exceed.
 */
export function soundBatches(
  { records, highWatermark, firstBatch }: FetchedRecords,
  fetchOffset: number,
  leaderEpoch = Infinity,
): Buffer[] | string {
  if (records === null) return [];
  const isGapless = firstBatch.baseOffset >= 0;
  const batches: Buffer[] = [];
  let nextOffset = isGapless ? firstBatch.baseOffset : fetchOffset;
  let minEpoch = firstBatch.leaderEpoch;
  /** Whether the last batch lies past a gap, which Kafka's compaction leaves and a raised offset does too. */
  let isPastGap = false;
  let problem: string | undefined;
  for (let position = 0; position < records.length;) {
    const leftBytes = records.length - position;
    if (leftBytes > MAGIC_AT && magic(records, position) !== CURRENT_MAGIC) {
      problem = `The batch has message format ${magic(records, position)}; only format ${CURRENT_MAGIC} can be read`;
      break;
    }
    const sizeBytes = leftBytes < BATCH_HEADER_BYTES ? Infinity : batchSizeBytes(records, position);
    // Kafka may cut its last batch off.
    if (sizeBytes > leftBytes && !isGapless) break;
    if (!hasValidCrc(records, position)) {
      problem = 'The batch there fails its CRC check';
      break;
    }
    const first = baseOffset(records, position);
    const last = lastOffset(records, position);
    const epoch = partitionLeaderEpoch(records, position);
    if (isGapless && first !== nextOffset) {
      problem = `The batch there claims the offsets ${first} to ${last}`;
      break;
    }
    if ((position === 0 ? last : first) < nextOffset) {
      problem = `The batch that claims the offsets ${first} to ${last} overlaps what comes before it`;
      // If this one's offset was lowered, a broker that allows gaps would step over it in the next fetch.
      if (!isPastGap) return problem;
      batches.pop();
      isPastGap = false;
      break;
    }
    if (first > nextOffset && last >= highWatermark) {
      problem = `The batch there claims the offsets ${first} to ${last}, past the partition's end`;
      break;
    }
    if (isGapless && (epoch < minEpoch || epoch > (position === 0 ? minEpoch : leaderEpoch))) {
      problem = `The batch there claims the leader epoch ${epoch}`;
      break;
    }
    batches.push(records.subarray(position, position + sizeBytes));
    isPastGap = first > nextOffset;
    nextOffset = last + 1;
    minEpoch = epoch;
    position += sizeBytes;
  }
  // Only the batch that follows can confirm such a one, so it is left for a fetch that has room for both.
  if (isPastGap && batches.length > 1 && nextOffset < highWatermark) batches.pop();
  return batches.length === 0 && problem !== undefined ? problem : batches;
}
