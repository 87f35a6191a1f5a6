/** Checks of stored batches' CRCs that cost little for the smallest batches, and little memory for the largest. */
import { crc32c } from '@node-rs/crc32';
import type { DiskFile } from '../disk/disk.ts';
import { ATTRIBUTES_AT, batchSizeBytes, LENGTH_AT, LOG_OVERHEAD_BYTES } from '../records/batch-header.ts';

/** The CRC is the last field before the attributes, where what it covers begins. */
const CRC_AT = ATTRIBUTES_AT - 4;
/** CRC-32C's register starts as all ones. Read as four little-endian bytes, this takes it there from zero. */
const ZERO_TO_START = 0x641f6454;

/**
 * Whether every one of these whole batches passes its CRC check. It overwrites their first 21 bytes.
 *
 * A native call costs as much as checksumming 2 KiB, so there is one for all the batches. After a sound batch the
 * register is the complement of its stored CRC. The uncovered bytes of the next batch become that value, which
 * cancels it, and then bytes that take a register of zero to its starting value. So the last batch's CRC comes out
 * as stored only if all of them do, but for the usual chance of one in 2^32.
 */
export function consumeValidCrcs(batches: Buffer): boolean {
  if (batches.length === 0) return true;
  const view = new DataView(batches.buffer, batches.byteOffset, batches.length);
  let storedCrc = view.getUint32(CRC_AT);
  for (let at = batchSizeBytes(batches); at < batches.length;) {
    const sizeBytes = LOG_OVERHEAD_BYTES + view.getInt32(at + LENGTH_AT);
    view.setInt32(at, ~storedCrc, true);
    storedCrc = view.getUint32(at + CRC_AT);
    view.setFloat64(at + 4, 0);
    view.setFloat64(at + CRC_AT - 8, 0);
    view.setUint32(at + CRC_AT, ZERO_TO_START, true);
    at += sizeBytes;
  }
  return crc32c(batches.subarray(ATTRIBUTES_AT)) === storedCrc;
}

/**
 * As `hasValidCrc`, for the batch at `position` of a file, of which `buffer` holds the start. The rest is read
 * through that buffer, since a damaged length can claim a whole segment.
 */
export async function hasValidCrcInFile(
  file: Pick<DiskFile, 'read'>,
  position: number,
  buffer: Buffer,
): Promise<boolean> {
  const sizeBytes = batchSizeBytes(buffer);
  const storedCrc = buffer.readUInt32BE(CRC_AT);
  let crc = crc32c(buffer.subarray(ATTRIBUTES_AT, sizeBytes));
  for (let at = buffer.length; at < sizeBytes; at += buffer.length) {
    const chunk = buffer.subarray(0, sizeBytes - at);
    if ((await file.read(chunk, position + at)) < chunk.length) return false;
    crc = crc32c(chunk, crc);
  }
  return crc === storedCrc;
}
