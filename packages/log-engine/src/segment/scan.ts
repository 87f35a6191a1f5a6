import type { DiskFile } from '../disk/disk.ts';
import { LogDamagedError } from '../errors.ts';
import { BATCH_HEADER_BYTES, batchSizeBytes, CURRENT_MAGIC, lastOffset, magic } from '../records/index.ts';
import type { BatchPlace } from './recent-batches.ts';
import type { SliceSource } from './slice.ts';

const FIRST_CHUNK_BYTES = 16 * 1024;
const MAX_CHUNK_BYTES = 1024 * 1024;
/** At the default index interval, one such read holds every header between two entries. */
const WALK_BYTES = 4096 + BATCH_HEADER_BYTES;
const walkBuffer = Buffer.alloc(WALK_BYTES);

/** Gets the batch at `at` of a lent buffer, and its position in the file. Returns false to stop the scan. */
export type BatchVisitor = (buffer: Buffer, at: number, position: number) => boolean;

/** The size of the batch whose header is at `at`, or undefined if that is no header of a batch that fits. */
export function framedSize(buffer: Buffer, at: number, maxBytes: number): number | undefined {
  if (buffer.length - at < BATCH_HEADER_BYTES || magic(buffer, at) !== CURRENT_MAGIC) return undefined;
  const sizeBytes = batchSizeBytes(buffer, at);
  return sizeBytes >= BATCH_HEADER_BYTES && sizeBytes <= maxBytes ? sizeBytes : undefined;
}

/**
 * Visits the batches between two positions, and returns where it stopped: at `end`, at the batch that the
 * visitor refused, or at bytes that frame no batch. Each chunk is read off the event loop, which thus gets
 * a turn for every MiB.
 */
export async function scanBatches(
  file: Pick<DiskFile, 'read'>,
  start: number,
  end: number,
  visit: BatchVisitor,
): Promise<number> {
  let buffer = Buffer.alloc(0);
  let chunkBytes = FIRST_CHUNK_BYTES;
  let position = start;
  while (position < end) {
    const wantedBytes = Math.min(chunkBytes, end - position);
    if (buffer.length < wantedBytes) buffer = Buffer.allocUnsafe(wantedBytes);
    const chunk = buffer.subarray(0, await file.read(buffer.subarray(0, wantedBytes), position));
    chunkBytes = Math.min(4 * chunkBytes, MAX_CHUNK_BYTES);
    let at = 0;
    do {
      const sizeBytes = framedSize(chunk, at, end - position);
      if (sizeBytes === undefined) return position;
      if (at + sizeBytes > chunk.length) {
        if (chunk.length < wantedBytes) return position;
        chunkBytes = Math.max(chunkBytes, sizeBytes);
        break;
      }
      if (!visit(chunk, at, position)) return position;
      at += sizeBytes;
      position += sizeBytes;
    } while (at + BATCH_HEADER_BYTES <= chunk.length);
  }
  return position;
}

/** As `Segment.seek`, among the batches between two positions. Reads headers only, from the page cache if it can. */
export function seekByHeaders(
  segment: Pick<SliceSource, 'file' | 'isRecent'>,
  start: number,
  end: number,
  offset: number,
  maxEndPosition: number,
): Promise<BatchPlace> {
  return segment.file.whilePinned(async (file) => {
    let position = start;
    while (position < end) {
      let chunk = walkBuffer.subarray(0, Math.min(WALK_BYTES, end - position));
      if (!file.tryRead(chunk, position, segment.isRecent(position))) {
        chunk = Buffer.allocUnsafe(chunk.length);
        chunk = chunk.subarray(0, await file.read(chunk, position));
      }
      let at = 0;
      do {
        const sizeBytes = framedSize(chunk, at, end - position);
        if (sizeBytes === undefined) throw new LogDamagedError(segment.file.path, position);
        const place = { position, endPosition: position + sizeBytes, lastOffset: lastOffset(chunk, at) };
        if (place.lastOffset >= offset || place.endPosition > maxEndPosition) return place;
        at += sizeBytes;
        position += sizeBytes;
      } while (at + BATCH_HEADER_BYTES <= chunk.length);
    }
    throw new LogDamagedError(segment.file.path, start);
  });
}
