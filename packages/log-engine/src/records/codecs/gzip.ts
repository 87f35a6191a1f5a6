import type { Codec } from './codec.ts';
import { decodeWithZlib, decodeWithZlibSync, runZlib, zlib } from './zlib.ts';

const HEADER_AND_TRAILER_BYTES = 18;

export const gzip: Codec = {
  split(compressed) {
    if (compressed.length < HEADER_AND_TRAILER_BYTES) throw new Error('the stream is cut short');
    return [{ bytes: compressed }];
  },

  decodeSync({ bytes }, limitBytes) {
    const expectedBytes = trailerSize(bytes);
    if (expectedBytes > limitBytes) return undefined;
    return decodeWithZlibSync(zlib().gunzipSync, bytes, expectedBytes, limitBytes);
  },

  decode: ({ bytes }, limitBytes) => decodeWithZlib(zlib().gunzip, bytes, trailerSize(bytes), limitBytes),

  encode: async (plain, level) => [await runZlib(zlib().gzip, plain, { level })],
};

/** Only a hint: it covers the last member alone, and is checked after decoding. */
function trailerSize(compressed: Buffer): number {
  return compressed.readUInt32LE(compressed.length - 4);
}
