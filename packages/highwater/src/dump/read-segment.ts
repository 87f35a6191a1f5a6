/** Reads a segment's file without the log engine's store, which would lock it and repair it. */
import type { FileHandle } from 'node:fs/promises';
import { BATCH_HEADER_BYTES, batchSizeBytes, hasValidCrc, magic, scanBatches } from '@highwater/log-engine';
import { sleep, systemClock } from '@highwater/runtime/core';

/** Batches are gathered up to this size, or until one has passed it. */
const PAGE_BYTES = 1024 * 1024;
/** Above the largest request that a broker takes by default. It bounds what a damaged length can make us read. */
const MAX_BATCH_BYTES = 128 * 1024 * 1024;
/** A broker that is in the middle of a write has ended it by then. */
const WRITE_GRACE_MS = 100;

/** `position` is in bytes from the file's start. Nothing follows an `unreadable`, which says why. */
export type Piece = { readonly position: number } & (
  { readonly batch: Buffer } | { readonly unreadable: string }
);

/** The batches in the first `sizeBytes` of the file, unchecked but for their framing. */
export async function* readSegment(handle: FileHandle, sizeBytes: number): AsyncGenerator<Piece> {
  const file = {
    read: async (target: Buffer, position: number): Promise<number> =>
      (await handle.read(target, 0, target.length, position)).bytesRead,
  };
  let position = 0;
  while (position < sizeBytes) {
    const start = position;
    const page: Piece[] = [];
    position = await scanBatches(
      file,
      start,
      Math.min(sizeBytes, start + MAX_BATCH_BYTES),
      (buffer, at, found) => {
        if (found - start >= PAGE_BYTES) return false;
        page.push({
          position: found,
          batch: Buffer.from(buffer.subarray(at, at + batchSizeBytes(buffer, at))),
        });
        return true;
      },
    );
    if (page.length === 0) break;
    yield* page;
  }
  if (position === sizeBytes) return;

  const header = Buffer.alloc(Math.min(BATCH_HEADER_BYTES, sizeBytes - position));
  await file.read(header, position);
  const leftBytes = sizeBytes - position;
  const fault = headerFault(header);
  await sleep(systemClock, WRITE_GRACE_MS);
  const { size: nowBytes } = await handle.stat();
  const isBeingChanged =
    nowBytes < sizeBytes ||
    (fault === undefined && nowBytes > sizeBytes && (await isWhole(handle, position)));
  if (isBeingChanged) return;
  yield {
    position,
    unreadable: `${fault ?? 'The file ends within a batch'}. The last ${leftBytes} bytes cannot be read`,
  };
}

/** Undefined if the batch may only be cut short. */
function headerFault(header: Buffer): string | undefined {
  if (header.length < BATCH_HEADER_BYTES) return undefined;
  if (magic(header) !== 2) return 'No batch of format 2 starts here';
  const sizeBytes = batchSizeBytes(header);
  return sizeBytes < BATCH_HEADER_BYTES || sizeBytes > MAX_BATCH_BYTES
    ? `A batch declares a size of ${sizeBytes} bytes`
    : undefined;
}

/** Whether the file has by now grown to hold a sound batch at `position`. */
async function isWhole(handle: FileHandle, position: number): Promise<boolean> {
  const header = Buffer.alloc(BATCH_HEADER_BYTES);
  await handle.read(header, 0, header.length, position);
  if (headerFault(header) !== undefined) return false;
  const batch = Buffer.alloc(batchSizeBytes(header));
  await handle.read(batch, 0, batch.length, position);
  return hasValidCrc(batch);
}
