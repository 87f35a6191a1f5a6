export { BatchBuilder, batchBytesFor, buildBatch, type BuildOptions } from './batch-builder.ts';
export {
  BATCH_HEADER_BYTES,
  COMPRESSIONS,
  CURRENT_MAGIC,
  baseOffset,
  baseSequence,
  baseTimestamp,
  batchSizeBytes,
  compressionOf,
  hasValidCrc,
  isControl,
  isLogAppendTime,
  isTransactional,
  lastOffset,
  lastOffsetDelta,
  lastSequence,
  magic,
  maxTimestamp,
  partitionLeaderEpoch,
  producerEpoch,
  producerId,
  recordCount,
  restampProducer,
  stampBatch,
  stampLogAppendTime,
  type Compression,
  type ProducerStamp,
} from './batch-header.ts';
export type { LogRecord, RecordData, RecordHeader, RecordHeaderInput, RecordInput } from './record.ts';
export type { BatchFault, BatchRules, RecordError } from './batch-rules.ts';
export { compressBatch, type Encoding } from './compression.ts';
export { CodecUnavailableError, CorruptBatchError } from './errors.ts';
export {
  findTimestamp,
  readCheckedRecords,
  readRecords,
  splitBatches,
  type ReadLimits,
} from './read-records.ts';
export { NEEDS_ASYNC, validateBatch, validateBatchOffLoop } from './validate-batch.ts';
export { RecordCursor } from './record-cursor.ts';
