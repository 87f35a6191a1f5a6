/** The checks that need no records. Their order is Kafka's, which decides the error when several fail. */
import {
  baseOffset,
  baseSequence,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  compressionOf,
  CURRENT_MAGIC,
  hasValidCrc,
  isControl,
  isTransactional,
  lastOffsetDelta,
  LOG_OVERHEAD_BYTES,
  magic,
  MAGIC_AT,
  producerId,
  recordCount,
} from './batch-header.ts';
import type { BatchFault, BatchRules } from './batch-rules.ts';

/** The smallest message of any format. */
const MIN_MESSAGE_BYTES = LOG_OVERHEAD_BYTES + 14;

export function checkHeader(records: Buffer, rules: BatchRules): BatchFault | undefined {
  return checkRecordSet(records, rules) ?? checkIntegrity(records, rules) ?? checkFields(records);
}

function checkRecordSet(records: Buffer, rules: BatchRules): BatchFault | undefined {
  const framingFault = checkFraming(records, 0);
  if (framingFault) return framingFault;
  if (!holdsBatch(records, 0)) return invalid('The partition has no whole record batch');
  if (magic(records) !== CURRENT_MAGIC) {
    return invalid(
      `The batch has message format ${magic(records)}; only format ${CURRENT_MAGIC} is accepted`,
    );
  }
  const sizeBytes = batchSizeBytes(records);
  if (sizeBytes < BATCH_HEADER_BYTES) {
    return { error: 'UNKNOWN_SERVER_ERROR', message: 'The batch is shorter than its header' };
  }
  if (isTransactional(records) && rules.allowTransactional !== true) {
    const message = 'A transactional batch needs a transactional id that the client may write with';
    return { error: 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED', message };
  }
  if (!rules.allowZstd && compressionOf(records) === 'zstd') {
    return { error: 'UNSUPPORTED_COMPRESSION_TYPE', message: 'zstd needs Produce version 7 or later' };
  }
  if (sizeBytes === records.length) return undefined;
  return (
    checkFraming(records, sizeBytes) ??
    invalid('The partition must have exactly one record batch, and nothing after it')
  );
}

/** Judges as much of a size and a format as is there. */
function checkFraming(records: Buffer, position: number): BatchFault | undefined {
  const leftBytes = records.length - position;
  if (leftBytes >= LOG_OVERHEAD_BYTES && batchSizeBytes(records, position) < MIN_MESSAGE_BYTES) {
    return corrupt(`A batch declares a size of ${batchSizeBytes(records, position)} bytes`);
  }
  if (leftBytes > MAGIC_AT && (magic(records, position) < 0 || magic(records, position) > CURRENT_MAGIC)) {
    return corrupt(`A batch has the unknown message format ${magic(records, position)}`);
  }
  return undefined;
}

function holdsBatch(records: Buffer, position: number): boolean {
  const leftBytes = records.length - position;
  return leftBytes >= LOG_OVERHEAD_BYTES && batchSizeBytes(records, position) <= leftBytes;
}

function checkIntegrity(batch: Buffer, rules: BatchRules): BatchFault | undefined {
  if (baseOffset(batch) !== 0) return invalid(`The batch's base offset must be 0, not ${baseOffset(batch)}`);
  const sizeBytes = batchSizeBytes(batch);
  if (sizeBytes > rules.maxBatchBytes) {
    return {
      error: 'MESSAGE_TOO_LARGE',
      message: `The batch has ${sizeBytes} bytes; max.message.bytes is ${rules.maxBatchBytes}`,
    };
  }
  if (!hasValidCrc(batch)) return corrupt('The batch fails its CRC check');
  if (compressionOf(batch) === undefined) {
    return { error: 'UNKNOWN_SERVER_ERROR', message: 'The batch names a codec that Kafka does not have' };
  }
  return undefined;
}

function checkFields(batch: Buffer): BatchFault | undefined {
  const count = recordCount(batch);
  const offsetCount = lastOffsetDelta(batch) + 1;
  if (count <= 0) return invalid(`The batch declares ${count} records`);
  if (offsetCount !== count)
    return invalid(`The batch declares ${count} records but spans ${offsetCount} offsets`);
  if (isControl(batch)) return invalid('Clients may not write control batches');
  const id = producerId(batch);
  if (id < 0 && isTransactional(batch)) return invalid('A transactional batch needs a producer id');
  if (id >= 0 && baseSequence(batch) < 0) {
    return invalid(`The batch of producer ${id} has the negative sequence ${baseSequence(batch)}`);
  }
  if (id > Number.MAX_SAFE_INTEGER) return invalid('Producer ids of 2^53 and above are not supported');
  return undefined;
}

function invalid(message: string): BatchFault {
  return { error: 'INVALID_RECORD', message };
}

function corrupt(message: string): BatchFault {
  return { error: 'CORRUPT_MESSAGE', message };
}
