/**
 * The LZ4 frame format. The library checks the checksums and decodes, but takes no limit and accepts frames
 * that Java's consumers cannot read, so the frame is measured and screened here first.
 */
import type * as Lz4 from 'lz4-napi';
import { lazyLibrary, LibraryWorker } from '../system/library.ts';
import type { Chunk, Codec } from './codec.ts';
import { compressLz4Frame } from './lz4-search.ts';

const library = lazyLibrary('lz4-napi') as () => typeof Lz4;

const FRAME_MAGIC = 0x184d2204;
const MIN_HEADER_BYTES = 7;
const INDEPENDENT_BLOCKS = 0x20;
const HAS_BLOCK_CHECKSUMS = 0x10;
const HAS_CONTENT_SIZE = 0x08;
const HAS_CONTENT_CHECKSUM = 0x04;
const HAS_DICTIONARY = 0x01;
const STORED_BLOCK = 0x80000000;
const MIN_MATCH_BYTES = 4;
/** Decoders copy in wide strides, so the format keeps matches away from the end of a block. */
const LAST_LITERALS_BYTES = 5;
const LAST_MATCH_MARGIN_BYTES = 12;
/** At its default level Kafka uses the fast compressor, and at every other the one that searches. */
const FAST_LEVEL = 9;

let worker: LibraryWorker | undefined;

export const lz4: Codec = {
  split: (compressed) => [firstFrame(compressed)],
  decodeSync: ({ bytes }) => library().decompressFrameSync(bytes),
  decode: ({ bytes }) => library().decompressFrame(bytes),
  async encode(plain, level = FAST_LEVEL) {
    if (level === FAST_LEVEL) return [await library().compressFrame(plain)];
    worker ??= new LibraryWorker('lz4', `{ compress: ${compressLz4Frame.toString()} }`);
    return [await worker.call('compress', plain, level)];
  },
};

/** Like Java, ignores whatever follows the first frame. */
function firstFrame(compressed: Buffer): Chunk {
  if (compressed.length < MIN_HEADER_BYTES || compressed.readUInt32LE(0) !== FRAME_MAGIC) {
    throw new Error('the frame header is missing');
  }
  const flags = compressed.readUInt8(4);
  if ((flags & INDEPENDENT_BLOCKS) === 0) throw new Error('Kafka does not support dependent blocks');
  if (flags & HAS_DICTIONARY) throw new Error('Kafka does not support dictionaries');
  const maxBlockBytes = 1 << (8 + 2 * ((compressed.readUInt8(5) >> 4) & 7));

  let position = MIN_HEADER_BYTES + (flags & HAS_CONTENT_SIZE ? 8 : 0);
  const advance = (sizeBytes: number): number => {
    if (position + sizeBytes > compressed.length) throw new Error('the frame is cut short');
    position += sizeBytes;
    return position - sizeBytes;
  };
  let statedBytes = 0;
  for (let word; (word = compressed.readUInt32LE(advance(4))) !== 0;) {
    const start = advance(word & ~STORED_BLOCK);
    const blockBytes =
      word & STORED_BLOCK ? position - start : decodedSize(compressed, start, position, maxBlockBytes);
    if (blockBytes === 0 || blockBytes > maxBlockBytes) throw new Error(`a block holds ${blockBytes} bytes`);
    statedBytes += blockBytes;
    if (flags & HAS_BLOCK_CHECKSUMS) advance(4);
  }
  if (flags & HAS_CONTENT_CHECKSUM) advance(4);
  return { bytes: compressed.subarray(0, position), statedBytes };
}

/** Adds up a block's runs of literals and matches without copying any. */
function decodedSize(input: Buffer, start: number, end: number, maxBlockBytes: number): number {
  let position = start;
  let sizeBytes = 0;
  while (position < end) {
    const token = input[position++] ?? 0;
    let literalBytes = token >> 4;
    for (let more = literalBytes === 15 ? 255 : 0; more === 255; literalBytes += more)
      more = input[position++] ?? 0;
    position += literalBytes;
    sizeBytes += literalBytes;
    if (position === end && (sizeBytes === literalBytes || literalBytes >= LAST_LITERALS_BYTES))
      return sizeBytes;
    if (position >= end || sizeBytes > maxBlockBytes - LAST_MATCH_MARGIN_BYTES) break;

    const distanceBytes = 2;
    position += distanceBytes;
    let matchBytes = token & 15;
    for (let more = matchBytes === 15 ? 255 : 0; more === 255; matchBytes += more)
      more = input[position++] ?? 0;
    sizeBytes += matchBytes + MIN_MATCH_BYTES;
  }
  throw new Error('a block does not end as the format requires');
}
