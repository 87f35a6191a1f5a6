/** zstd for versions of Node that have none. WebAssembly blocks its thread, so large jobs go to a worker. */
import { CodecUnavailableError, lazyLibrary, libraryPath, LibraryWorker } from '../system/library.ts';
import { SYNC_LIMIT_BYTES, type Chunk, type Codec } from './codec.ts';
import { zstdFrames } from './zstd-frames.ts';

interface Library {
  init(): Promise<void>;
  compress(plain: Uint8Array, level: number): Uint8Array;
  /** Allocates the size that the frame states, or else `defaultHeapSize`, and writes no more. */
  decompress(frame: Uint8Array, options: { defaultHeapSize: number }): Uint8Array;
}

const LIBRARY = '@bokuweb/zstd-wasm';
/** Kafka's default. */
const LEVEL = 3;
/** Keeps every allocation well inside the module's 2 GiB, as the library does not check that one succeeded. */
const MAX_OUTPUT_BYTES = 2 ** 30;

const library = lazyLibrary(LIBRARY) as () => Library;
let starting: Promise<void> | undefined;
let isReady = false;
let worker: LibraryWorker | undefined;

export const wasmZstd: Codec = {
  split: zstdFrames,
  decodeSync,

  async decode(chunk, limitBytes) {
    // Starting the library here is what lets later small batches be decoded at once.
    await start();
    const defaultHeapSize = Math.min(limitBytes, MAX_OUTPUT_BYTES);
    if ((chunk.statedBytes ?? 0) > defaultHeapSize) return undefined;
    const small =
      chunk.bytes.length <= SYNC_LIMIT_BYTES && (chunk.statedBytes ?? 0) <= SYNC_LIMIT_BYTES
        ? decodeSync(chunk, Math.min(limitBytes, SYNC_LIMIT_BYTES))
        : undefined;
    if (small) return small;
    try {
      return await inWorker('decompress', chunk.bytes, { defaultHeapSize });
    } catch (error) {
      if (isOverLimit(error, chunk)) return undefined;
      throw error;
    }
  },

  async encode(plain, level) {
    if (level !== undefined) return [await inWorker('compress', plain, level)];
    await start();
    return [
      plain.length <= SYNC_LIMIT_BYTES
        ? library().compress(plain, LEVEL)
        : await inWorker('compress', plain, LEVEL),
    ];
  },
};

function decodeSync(chunk: Chunk, limitBytes: number): Buffer | undefined {
  if (!isReady) return undefined;
  try {
    return asBuffer(library().decompress(chunk.bytes, { defaultHeapSize: limitBytes }));
  } catch (error) {
    if (isOverLimit(error, chunk)) return undefined;
    throw error;
  }
}

function start(): Promise<void> {
  return (starting ??= library()
    .init()
    .then(
      () => {
        isReady = true;
      },
      (error: unknown) => {
        starting = undefined;
        throw new CodecUnavailableError(LIBRARY, error);
      },
    ));
}

async function inWorker(
  method: 'compress' | 'decompress',
  input: Buffer,
  argument: unknown,
): Promise<Buffer> {
  worker ??= new LibraryWorker(LIBRARY, `require(${JSON.stringify(libraryPath(LIBRARY))})`);
  return asBuffer(await worker.call(method, input, argument));
}

/** The library gives zstd's code only as text; -70 is "destination too small". Against a stated size, that is a lie. */
function isOverLimit(error: unknown, chunk: Chunk): boolean {
  return chunk.statedBytes === undefined && error instanceof Error && error.message.endsWith('code -70');
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
