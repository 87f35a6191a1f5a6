/** Checks of stored batches' CRCs that cost little for the smallest batches, and little memory for the largest. */
import { crc32c } from '@node-rs/crc32';
import type { DiskFile } from '../disk/disk.ts';
import { ATTRIBUTES_AT, batchSizeBytes, CRC_AT } from '../records/batch-header.ts';

/** CRC-32C's register starts as all ones. Read as four little-endian bytes, this takes it there from zero. */
const ZERO_TO_START = 0x641f6454;

/**
 * Overwrites the 21 bytes that the CRC of the batch at `at` does not cover, so that one CRC can run on from the
 * batch before it, whose stored CRC is `previousCrc`. A native call costs as much as checksumming 2 KiB.
 *
 * After a sound batch the register is the complement of its stored CRC. The first four bytes become that value,
 * which cancels it, and the rest take a register of zero to its starting value. So the CRC of a whole chain comes
 * out as its last batch's stored one only if every batch is sound, but for the usual chance of one in 2^32.
 */
export function chainCrc(view: DataView, at: number, previousCrc: number): void {
  view.setInt32(at, ~previousCrc, true);
  view.setFloat64(at + 4, 0);
  view.setFloat64(at + CRC_AT - 8, 0);
  view.setUint32(at + CRC_AT, ZERO_TO_START, true);
}

/**
 * As `hasValidCrc`, for the batch or chain of batches at `position` of a file, of which `start` holds the first
 * bytes. The rest is read through `buffer`, since a damaged length can claim a whole segment.
 */
export async function hasValidCrcInFile(
  file: Pick<DiskFile, 'read'>,
  position: number,
  start: Buffer,
  { sizeBytes, storedCrc, buffer } = {
    sizeBytes: batchSizeBytes(start),
    storedCrc: start.readInt32BE(CRC_AT),
    buffer: start,
  },
): Promise<boolean> {
  let crc = crc32c(start.subarray(ATTRIBUTES_AT, sizeBytes));
  for (let at = start.length; at < sizeBytes; at += buffer.length) {
    const chunk = buffer.subarray(0, sizeBytes - at);
    if ((await file.read(chunk, position + at)) < chunk.length) return false;
    crc = crc32c(chunk, crc);
  }
  return crc === storedCrc >>> 0;
}
