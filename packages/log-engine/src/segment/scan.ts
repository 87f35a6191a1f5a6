import type { DiskFile } from '../disk/disk.ts';
import { LogDamagedError } from '../errors.ts';
import {
  baseOffset,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  CURRENT_MAGIC,
  lastOffsetDelta,
  magic,
} from '../records/index.ts';
import { hasValidCrcInFile } from './checksums.ts';
import type { BatchLocation } from './recent-batches.ts';
import type { PooledFile } from './open-files.ts';
import type { SegmentFacts } from './segment-index.ts';

const FIRST_CHUNK_BYTES = 16 * 1024;
const MAX_CHUNK_BYTES = 1024 * 1024;
/** Memory is taken for a larger batch only once it has passed its CRC check, since its length may be damaged. */
export const MAX_UNCHECKED_BATCH_BYTES = 16 * 1024 * 1024;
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
 * visitor refused, or at bytes that frame no batch. It reads about a MiB at a time, between which
 * other work on the event loop can run.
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
        if (sizeBytes <= MAX_UNCHECKED_BATCH_BYTES) chunkBytes = Math.max(chunkBytes, sizeBytes);
        else if (at > 0 || chunk.length < MAX_CHUNK_BYTES) chunkBytes = MAX_CHUNK_BYTES;
        else if (await hasValidCrcInFile(file, position, chunk)) chunkBytes = sizeBytes;
        else return position;
        break;
      }
      if (!visit(chunk, at, position)) return position;
      at += sizeBytes;
      position += sizeBytes;
    } while (at + BATCH_HEADER_BYTES <= chunk.length);
  }
  return position;
}

/** What a seek needs of a `Segment`. */
interface SeekableSegment {
  readonly baseOffset: number;
  readonly facts: Readonly<SegmentFacts>;
  readonly file: PooledFile;
  isRecent(position: number): boolean;
  read(file: DiskFile, target: Buffer, position: number): Promise<Buffer>;
  distrust(): void;
}

/**
 * As `Segment.seek`, from an indexed batch or else from the segment's start. Reads headers only, from the page cache
 * if it can. It counts offsets on from there, and so is not misled by a base offset that is damaged.
 */
export function seekByHeaders(
  segment: SeekableSegment,
  indexed: { readonly position: number; readonly lastOffset: number } | undefined,
  offset: number,
  maxEndPosition: number,
): Promise<BatchLocation> {
  const { sizeBytes: end, nextOffset: endOffset } = segment.facts;
  return segment.file.whilePinned(async (file) => {
    let position = indexed?.position ?? 0;
    let nextOffset: number | undefined;
    const damage = (): Error => {
      const damagedOffset = Math.min(nextOffset ?? indexed?.lastOffset ?? segment.baseOffset, offset);
      return new LogDamagedError(segment.file.path, position, damagedOffset);
    };
    while (position < end) {
      let chunk: Buffer = walkBuffer.subarray(0, Math.min(WALK_BYTES, end - position));
      if (!file.tryRead(chunk, position, segment.isRecent(position)))
        chunk = await segment.read(file, Buffer.allocUnsafe(chunk.length), position);
      let at = 0;
      do {
        const sizeBytes = framedSize(chunk, at, end - position);
        if (sizeBytes === undefined) throw damage();
        const delta = lastOffsetDelta(chunk, at);
        let firstOffset = nextOffset ?? (indexed ? indexed.lastOffset - delta : segment.baseOffset);
        if (position === 0 && baseOffset(chunk) < firstOffset) {
          // A first batch may start below its segment. That is no damage if the next batch follows it.
          const claimedOffset = baseOffset(chunk);
          chunk = Buffer.alloc(0);
          const header = await segment.read(file, Buffer.allocUnsafe(BATCH_HEADER_BYTES), sizeBytes);
          const laterOffset = sizeBytes < end && header.length >= 8 ? baseOffset(header) : endOffset;
          if (claimedOffset + delta + 1 === laterOffset) firstOffset = claimedOffset;
        }
        const batch = {
          position,
          firstOffset,
          endPosition: position + sizeBytes,
          lastOffset: firstOffset + delta,
        };
        // The count may have gone wrong at a damaged batch, and a trusted one would then be served in its place.
        if (chunk.length > 0 && baseOffset(chunk, at) !== firstOffset) segment.distrust();
        if (batch.lastOffset >= offset || batch.endPosition > maxEndPosition) return batch;
        nextOffset = batch.lastOffset + 1;
        at += sizeBytes;
        position += sizeBytes;
      } while (at + BATCH_HEADER_BYTES <= chunk.length);
    }
    throw damage();
  });
}
