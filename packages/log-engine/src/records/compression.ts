import { Mutex, Semaphore } from '@highwater/runtime/core';
import {
  ATTRIBUTES_AT,
  attributes,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  CODEC_MASK,
  compressionOf,
  COMPRESSIONS,
  LENGTH_AT,
  LOG_OVERHEAD_BYTES,
  updateCrc,
  type Compression,
} from './batch-header.ts';
import { SYNC_LIMIT_BYTES, type Chunk, type Codec } from './codecs/codec.ts';
import { gzip } from './codecs/gzip.ts';
import { lz4 } from './codecs/lz4.ts';
import { snappy } from './codecs/snappy.ts';
import { zstd } from './codecs/zstd.ts';
import { DecompressedTooLargeError, DecompressionError } from './errors.ts';
import { CodecUnavailableError } from './system/library.ts';
import { yieldToEventLoop } from './system/yield.ts';

/** Each chunk costs a library call, however small it is. Java's snappy needs 8 for the synchronous limit. */
const MAX_SYNC_CHUNKS = 32;

/**
 * Most batches expand to less than this. A larger one is decompressed again in a separate queue, where it
 * delays only other large ones, so that just one job at a time can take as much as the cap allows.
 */
export const MAX_QUICK_BYTES = 8 * 1024 * 1024;

/**
 * Three at once leave one of Node's four threads to the disk. Each holds at most twice its limit, while its
 * chunks are joined. A waiting job holds only its input, which its caller has already counted.
 */
const quickSlots = new Semaphore(2);
const slowSlot = new Mutex();

/** zstd's highest levels are slow, and take many times their input in memory. */
export const MAX_ANY_LEVEL_BYTES = 4 * 1024 * 1024;
export const MAX_LARGE_ZSTD_LEVEL = 9;

export interface Encoding {
  readonly compression: Compression;
  /** Kafka's level for that codec. Snappy has none. */
  readonly level?: number | undefined;
}

/** Returns a new buffer, or `batch` itself for 'none'. `batch` must stay unchanged until then. */
export async function compressBatch(batch: Buffer, compression: Compression): Promise<Buffer> {
  if (compressionOf(batch) !== 'none') throw new Error('The batch is already compressed');
  if (compression === 'none') return batch;
  return encodeBatch(batch, payloadOf(batch), { compression });
}

/** A new batch with the header of `batch`, so with its producer, sequence and times, and its records in another codec. */
export async function encodeBatch(
  batch: Buffer,
  recordBytes: Buffer,
  { compression, level }: Encoding,
): Promise<Buffer> {
  const isCapped = compression === 'zstd' && level !== undefined && recordBytes.length > MAX_ANY_LEVEL_BYTES;
  const pieces =
    compression === 'none'
      ? [recordBytes]
      : await codecFor(compression).encode(
          recordBytes,
          isCapped ? Math.min(level, MAX_LARGE_ZSTD_LEVEL) : level,
        );
  const encoded = Buffer.concat([batch.subarray(0, BATCH_HEADER_BYTES), ...pieces]);
  encoded.writeInt32BE(encoded.length - LOG_OVERHEAD_BYTES, LENGTH_AT);
  encoded.writeUInt16BE((attributes(batch) & ~CODEC_MASK) | COMPRESSIONS.indexOf(compression), ATTRIBUTES_AT);
  updateCrc(encoded);
  return encoded;
}

/** The batch's records as plain bytes, or undefined when that is too much work for the event loop. */
export function recordBytesSync(batch: Buffer, maxDecompressedBytes: number): Buffer | undefined {
  const compression = compressionOf(batch);
  const payload = payloadOf(batch);
  if (compression === 'none') return payload;
  if (payload.length > SYNC_LIMIT_BYTES) return undefined;
  try {
    const codec = codecFor(compression);
    const output = new Output(Math.min(maxDecompressedBytes, SYNC_LIMIT_BYTES));
    for (const chunk of codec.split(payload)) {
      if (output.chunkCount === MAX_SYNC_CHUNKS || !output.mayHold(chunk)) return undefined;
      if (!output.add(chunk, codec.decodeSync(chunk, output.roomBytes))) return undefined;
    }
    return output.join();
  } catch (error) {
    throw blame(compression, error);
  }
}

/** Decompresses off the event loop, and counts the output against the bound on memory until `use` is done. */
export async function withRecordBytes<T>(
  batch: Buffer,
  maxDecompressedBytes: number,
  use: (recordBytes: Buffer) => T | Promise<T>,
): Promise<T> {
  const upTo = (limitBytes: number) => async (): Promise<{ result: T } | undefined> => {
    await yieldToEventLoop();
    const recordBytes = await decompress(batch, limitBytes);
    return recordBytes && { result: await use(recordBytes) };
  };
  let done = await quickSlots.run(upTo(Math.min(maxDecompressedBytes, MAX_QUICK_BYTES)));
  if (maxDecompressedBytes > MAX_QUICK_BYTES) done ??= await slowSlot.run(upTo(maxDecompressedBytes));
  if (!done) throw new DecompressedTooLargeError(maxDecompressedBytes);
  return done.result;
}

async function decompress(batch: Buffer, limitBytes: number): Promise<Buffer | undefined> {
  const compression = compressionOf(batch);
  if (compression === 'none') return payloadOf(batch);
  try {
    const codec = codecFor(compression);
    const output = new Output(limitBytes);
    for (const chunk of codec.split(payloadOf(batch))) {
      if (!output.mayHold(chunk) || !output.add(chunk, await codec.decode(chunk, output.roomBytes)))
        return undefined;
      // A codec may decode a small chunk without leaving the event loop.
      if (output.chunkCount > 1) await yieldToEventLoop();
    }
    return output.join();
  } catch (error) {
    throw blame(compression, error);
  }
}

/** Gathers decoded chunks up to a limit. */
class Output {
  readonly #decoded: Buffer[] = [];
  roomBytes: number;

  constructor(limitBytes: number) {
    this.roomBytes = limitBytes;
  }

  get chunkCount(): number {
    return this.#decoded.length;
  }

  mayHold(chunk: Chunk): boolean {
    return (chunk.statedBytes ?? 0) <= this.roomBytes;
  }

  /** False when the chunk did not fit. */
  add(chunk: Chunk, decoded: Buffer | undefined): boolean {
    if (!decoded || decoded.length > this.roomBytes) return false;
    if (chunk.statedBytes !== undefined && chunk.statedBytes !== decoded.length) {
      throw new Error(`${chunk.statedBytes} bytes are stated but ${decoded.length} are there`);
    }
    // A small view keeps its whole allocation alive, so many of them could add up to far more than the limit.
    const isSparse = this.chunkCount > 0 && decoded.buffer.byteLength > 2 * decoded.length;
    this.#decoded.push(isSparse ? Buffer.from(decoded) : decoded);
    this.roomBytes -= decoded.length;
    return true;
  }

  join(): Buffer {
    const [first] = this.#decoded;
    return first && this.chunkCount === 1 ? first : Buffer.concat(this.#decoded);
  }
}

function payloadOf(batch: Buffer): Buffer {
  return batch.subarray(BATCH_HEADER_BYTES, batchSizeBytes(batch));
}

function codecFor(compression: Exclude<Compression, 'none'> | undefined): Codec {
  switch (compression) {
    case 'gzip':
      return gzip;
    case 'snappy':
      return snappy;
    case 'lz4':
      return lz4;
    case 'zstd':
      return zstd();
    case undefined:
      throw new Error('its attributes name a codec that Kafka does not have');
  }
}

function blame(compression: Compression | undefined, error: unknown): Error {
  return error instanceof CodecUnavailableError
    ? error
    : new DecompressionError(compression ?? 'compressed data', error);
}
