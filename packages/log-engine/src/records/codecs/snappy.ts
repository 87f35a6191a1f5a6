/** Snappy comes as one raw block (librdkafka) or in the framing of xerial's snappy-java, which we write. */
import type * as Snappy from 'snappy';
import type { Chunk, Codec } from './codec.ts';
import { lazyLibrary } from '../system/library.ts';

const library = lazyLibrary('snappy') as () => typeof Snappy;

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
/** The magic, then the format's version and the oldest version that reads it. */
const XERIAL_HEADER = Buffer.concat([XERIAL_MAGIC, Buffer.from([0, 0, 0, 1, 0, 0, 0, 1])]);
const XERIAL_BLOCK_BYTES = 32 * 1024;
const LENGTH_BYTES = 4;
/** Snappy's densest element turns 3 bytes into 64. */
const MAX_EXPANSION = 22;

export const snappy: Codec = {
  *split(compressed) {
    if (!hasXerialHeader(compressed, 0)) {
      yield rawBlock(compressed);
      return;
    }
    let position = 0;
    while (position < compressed.length) {
      // Streams may be concatenated. The magic cannot be taken for a length, as it reads negative.
      if (hasXerialHeader(compressed, position)) {
        if (compressed.readInt32BE(position + XERIAL_MAGIC.length) < 1)
          throw new Error('unknown framing version');
        position += XERIAL_HEADER.length;
        continue;
      }
      const start = position + LENGTH_BYTES;
      position = start > compressed.length ? start : start + compressed.readUInt32BE(position);
      if (position > compressed.length) throw new Error('a block is cut short');
      yield rawBlock(compressed.subarray(start, position));
    }
  },

  decodeSync: ({ bytes }) => library().uncompressSync(bytes) as Buffer,

  decode: async ({ bytes }) => (await library().uncompress(bytes)) as Buffer,

  async encode(plain) {
    const pieces: Uint8Array[] = [XERIAL_HEADER];
    for (let start = 0; start < plain.length; start += XERIAL_BLOCK_BYTES) {
      const block = await library().compress(plain.subarray(start, start + XERIAL_BLOCK_BYTES));
      const length = Buffer.allocUnsafe(LENGTH_BYTES);
      length.writeUInt32BE(block.length);
      pieces.push(length, block);
    }
    return pieces;
  },
};

function hasXerialHeader(compressed: Buffer, position: number): boolean {
  return (
    compressed.length - position >= XERIAL_HEADER.length &&
    XERIAL_MAGIC.compare(compressed, position, position + XERIAL_MAGIC.length) === 0
  );
}

/** A raw block opens with its decoded size as an unsigned varint, which is what the library allocates. */
function rawBlock(bytes: Buffer): Chunk {
  let statedBytes = 0;
  for (let index = 0; index < Math.min(bytes.length, 5); index++) {
    const byte = bytes.readUInt8(index);
    statedBytes += (byte & 0x7f) * 128 ** index;
    if (byte >= 0x80) continue;
    if (statedBytes > bytes.length * MAX_EXPANSION)
      throw new Error('a block states a size that it cannot hold');
    return { bytes, statedBytes };
  }
  throw new Error('a block does not state its size');
}
