/**
 * Batches without records, which compaction leaves so that a log's batches still cover every offset.
 * One that names no producer is a filler: it stands for any number of removed batches of one leader epoch.
 */
import {
  baseOffset,
  baseSequence,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  hasValidCrc,
  lastOffset,
  NO_PRODUCER,
  partitionLeaderEpoch,
  producerEpoch,
  producerId,
  restampProducer,
  stampBatch,
  writeHeader,
} from './batch-header.ts';
import { NO_TIMESTAMP } from './record.ts';

export function isFiller(buffer: Buffer, position = 0): boolean {
  return batchSizeBytes(buffer, position) === BATCH_HEADER_BYTES && producerId(buffer, position) < 0;
}

/** It has no timestamp, so that no lookup by time is led to it. */
export function buildFiller(firstOffset: number, endOffset: number, leaderEpoch: number): Buffer {
  const batch = Buffer.alloc(BATCH_HEADER_BYTES);
  stampBatch(batch, 0, firstOffset, leaderEpoch);
  const times = { baseTimestampMs: NO_TIMESTAMP, maxTimestampMs: NO_TIMESTAMP };
  writeHeader(batch, { offsetCount: endOffset - firstOffset, recordCount: 0, ...times }, NO_PRODUCER);
  return batch;
}

/** What a replica needs of a batch to know its producer's sequence. */
export function withoutRecords(batch: Buffer): Buffer {
  const empty = buildFiller(baseOffset(batch), lastOffset(batch) + 1, partitionLeaderEpoch(batch));
  restampProducer(empty, {
    producerId: producerId(batch),
    producerEpoch: producerEpoch(batch),
    baseSequence: baseSequence(batch),
  });
  return empty;
}

/** If `offset` lies inside an intact filler that begins the record set, a copy that starts at `offset`. */
export function trimLeadingFiller(recordSet: Buffer, offset: number): Buffer {
  if (recordSet.length < BATCH_HEADER_BYTES || !isFiller(recordSet)) return recordSet;
  const endOffset = lastOffset(recordSet) + 1;
  if (offset <= baseOffset(recordSet) || offset >= endOffset || !hasValidCrc(recordSet)) return recordSet;
  const filler = buildFiller(offset, endOffset, partitionLeaderEpoch(recordSet));
  return Buffer.concat([filler, recordSet.subarray(BATCH_HEADER_BYTES)]);
}
