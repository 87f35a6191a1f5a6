import type { ZlibOptions } from 'node:zlib';
import type { Chunk, Codec } from './codec.ts';
import {
  decodeWithZlib,
  decodeWithZlibSync,
  runZlib,
  zlib,
  type ZlibCall,
  type ZlibSyncCall,
} from './zlib.ts';
import { zstdFrames } from './zstd-frames.ts';
import { wasmZstd } from './zstd-wasm.ts';

/** What `node:zlib` gained in Node 22.15. */
interface NativeZstd {
  zstdCompress: ZlibCall;
  zstdDecompress: ZlibCall;
  zstdDecompressSync: ZlibSyncCall;
}

const TYPICAL_RATIO = 4;
/** ZSTD_c_compressionLevel, for which 0 means the default. */
const LEVEL_PARAMETER = 100;

let chosen: Codec | undefined;

/** Node's own zstd where there is one, and a WebAssembly build otherwise. */
export function zstd(): Codec {
  return (chosen ??= 'zstdCompress' in zlib() ? nativeZstd(zlib() as unknown as NativeZstd) : wasmZstd);
}

function nativeZstd(native: NativeZstd): Codec {
  const expectedBytes = (chunk: Chunk): number => chunk.statedBytes ?? chunk.bytes.length * TYPICAL_RATIO;
  return {
    split: zstdFrames,
    decodeSync: (chunk, limitBytes) =>
      decodeWithZlibSync(native.zstdDecompressSync, chunk.bytes, expectedBytes(chunk), limitBytes),
    decode: (chunk, limitBytes) =>
      decodeWithZlib(native.zstdDecompress, chunk.bytes, expectedBytes(chunk), limitBytes),
    async encode(plain, level = 0) {
      // Told the size, zstd takes memory in proportion to it. Node reads a parameter of -1 as unset.
      const options = {
        pledgedSrcSize: plain.length,
        params: { [LEVEL_PARAMETER]: level === -1 ? -2 : level },
      };
      return [await runZlib(native.zstdCompress, plain, options as ZlibOptions)];
    },
  };
}
