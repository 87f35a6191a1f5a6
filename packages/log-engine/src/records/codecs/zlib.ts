import { promisify } from 'node:util';
import type * as Zlib from 'node:zlib';
import { lazyLibrary } from '../system/library.ts';

type Callback = (error: Error | null, output: Buffer) => void;
export type ZlibCall = (input: Buffer, options: Zlib.ZlibOptions, callback: Callback) => void;
export type ZlibSyncCall = (input: Buffer, options: Zlib.ZlibOptions) => Buffer;

export const zlib = lazyLibrary('node:zlib') as () => typeof Zlib;

const MIN_CHUNK_BYTES = 16 * 1024;
const MAX_CHUNK_BYTES = 1024 * 1024;

export function runZlib(call: ZlibCall, input: Buffer, options: Zlib.ZlibOptions): Promise<Buffer> {
  return promisify(call)(input, options);
}

/** `expectedBytes` only saves copies and trips to the thread pool; it need not be true. */
export function decodeWithZlibSync(
  call: ZlibSyncCall,
  input: Buffer,
  expectedBytes: number,
  limitBytes: number,
): Buffer | undefined {
  try {
    return call(input, decodeOptions(expectedBytes, limitBytes));
  } catch (error) {
    if (isOverLimit(error)) return undefined;
    throw error;
  }
}

export function decodeWithZlib(
  call: ZlibCall,
  input: Buffer,
  expectedBytes: number,
  limitBytes: number,
): Promise<Buffer | undefined> {
  return runZlib(call, input, decodeOptions(expectedBytes, limitBytes)).catch((error: unknown) => {
    if (isOverLimit(error)) return undefined;
    throw error;
  });
}

/** Node allocates output a step at a time and checks the limit after each. A spare byte lets one step finish. */
function decodeOptions(expectedBytes: number, limitBytes: number): Zlib.ZlibOptions {
  const chunkBytes = Math.min(expectedBytes, limitBytes, MAX_CHUNK_BYTES) + 1;
  return { maxOutputLength: Math.max(limitBytes, 1), chunkSize: Math.max(chunkBytes, MIN_CHUNK_BYTES) };
}

function isOverLimit(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE';
}
