/**
 * Decides whether a produced batch may enter the log, with the error that Apache Kafka gives for the same bytes.
 *
 * It refuses five things that Kafka accepts:
 * - producer ids and timestamps beyond 2^53, which a number cannot hold;
 * - a time out of range behind a producer's claim of log append time;
 * - a batch that decompresses to more than the cap;
 * - compressed records with a wrong length, which Kafka stores and no consumer can read;
 * - stray bytes after the batch, which Kafka trims, so that an accepted buffer is exactly one batch.
 */
import { Mutex } from '@highwater/runtime/core';
import { compressionOf } from './batch-header.ts';
import type { BatchFault, BatchRules } from './batch-rules.ts';
import { checkHeader } from './check-header.ts';
import { RecordsCheck } from './check-records.ts';
import { encodeBatch, type Encoding, recordBytesSync, withRecordBytes } from './compression.ts';
import { CorruptBatchError, DecompressedTooLargeError, DecompressionError } from './errors.ts';
import { yieldToEventLoop } from './system/yield.ts';

/** There is no verdict yet: copy the batch if it is only lent, and call `validateBatchOffLoop`. */
export const NEEDS_ASYNC = Symbol('NEEDS_ASYNC');

/** A few milliseconds of the smallest records. */
const SLICE_BYTES = 1024 * 1024;
/** A conversion holds its slot for decompression while it encodes. One at a time leaves a slot for other topics. */
const conversions = new Mutex();

/**
 * Validates the `records` of one partition of a Produce request; undefined means accepted. A wrong or unset
 * max timestamp is corrected in place, with the CRC. Keeps no reference to the buffer, and throws only
 * `CodecUnavailableError`.
 */
export function validateBatch(batch: Buffer, rules: BatchRules): BatchFault | undefined | typeof NEEDS_ASYNC {
  const fault = checkHeader(batch, rules);
  if (fault) return fault;
  if (conversionOf(batch, rules) !== undefined) return NEEDS_ASYNC;
  try {
    const recordBytes = recordBytesSync(batch, rules.maxDecompressedBytes);
    if (!recordBytes) return NEEDS_ASYNC;
    const check = new RecordsCheck(batch, recordBytes, rules);
    check.advance(recordBytes.length);
    return check.finish();
  } catch (error) {
    return faultFor(error);
  }
}

/**
 * The same verdict for any batch, without holding up the event loop, or the batch to store in its place if the
 * topic has another codec. The caller must own the buffer until then. Calls may finish out of order.
 */
export async function validateBatchOffLoop(
  batch: Buffer,
  rules: BatchRules,
): Promise<BatchFault | Buffer | undefined> {
  const fault = checkHeader(batch, rules);
  if (fault) return fault;
  const encoding = conversionOf(batch, rules);
  const validate = (): Promise<BatchFault | Buffer | undefined> =>
    withRecordBytes(batch, rules.maxDecompressedBytes, async (recordBytes) => {
      const check = new RecordsCheck(batch, recordBytes, rules);
      while (!check.advance(SLICE_BYTES)) await yieldToEventLoop();
      return check.finish() ?? (encoding && (await convert(batch, recordBytes, encoding, rules)));
    });
  try {
    return await (encoding === undefined ? validate() : conversions.run(validate));
  } catch (error) {
    return faultFor(error);
  }
}

/** As in Kafka, a batch that has the topic's codec stays as it is, whatever its level. */
function conversionOf(batch: Buffer, { encoding }: BatchRules): Encoding | undefined {
  return encoding === undefined || encoding.compression === compressionOf(batch) ? undefined : encoding;
}

async function convert(
  batch: Buffer,
  recordBytes: Buffer,
  encoding: Encoding,
  { maxBatchBytes, maxDecompressedBytes }: BatchRules,
): Promise<Buffer | BatchFault> {
  // A plain batch has escaped this cap so far. Compressed, it could not be read back within it.
  if (recordBytes.length > maxDecompressedBytes) throw new DecompressedTooLargeError(maxDecompressedBytes);
  const converted = await encodeBatch(batch, recordBytes, encoding);
  if (converted.length <= maxBatchBytes) return converted;
  return {
    error: 'MESSAGE_TOO_LARGE',
    message: `In the topic's compression.type the batch has ${converted.length} bytes; max.message.bytes is ${maxBatchBytes}`,
  };
}

function faultFor(error: unknown): BatchFault {
  if (error instanceof DecompressedTooLargeError)
    return { error: 'MESSAGE_TOO_LARGE', message: error.message };
  if (error instanceof DecompressionError) return { error: 'UNKNOWN_SERVER_ERROR', message: error.message };
  if (error instanceof CorruptBatchError) return { error: 'INVALID_RECORD', message: error.message };
  throw error;
}
