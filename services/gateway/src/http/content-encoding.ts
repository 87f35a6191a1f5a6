import { promisify } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import { Mutex } from '@highwater/runtime/core';
import { MAX_MEDIUM_BODY_BYTES } from '../limits.ts';
import { Problem, quote } from '../problem.ts';

const DECOMPRESSORS = new Map([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
]);

/** Gives undefined for a body that is over `maxBytes`. If the client `isGone` when its body is next, that is dropped. */
export type Decompress = (
  compressed: Buffer,
  maxBytes: number,
  isGone: () => boolean,
) => Promise<Buffer | undefined>;

/**
 * A body's size is unknown until it has been decompressed, so its memory is bounded by doing one at a time. A body
 * that turns out large starts again in a second queue, where it holds up only other large ones.
 */
const [mediumBodies, largeBodies] = [new Mutex(), new Mutex()];

/** Throws a `Problem` for an encoding that is not supported. */
export function decompressorFor(encoding: string): Decompress {
  const decompress = DECOMPRESSORS.get(encoding);
  if (decompress === undefined) {
    throw new Problem(
      'unsupported_media_type',
      `The content encoding ${quote(encoding)} is not supported. Use gzip, deflate, br or none.`,
    );
  }
  return async (compressed, maxBytes, isGone) => {
    const upTo = (maxOutputLength: number) => async (): Promise<Buffer | undefined> => {
      if (isGone()) throw new Problem('malformed_request', 'The connection was closed.');
      try {
        return await decompress(compressed, { maxOutputLength, chunkSize: 64 * 1024 });
      } catch (error) {
        if (error instanceof RangeError) return undefined;
        const reason = error instanceof Error ? error.message : String(error);
        throw new Problem(
          'invalid_encoding',
          `The body is not valid ${encoding} (${reason}). With curl, send it with --data-binary rather than -d.`,
        );
      }
    };
    const mediumBytes = Math.min(maxBytes, MAX_MEDIUM_BODY_BYTES);
    const body =
      compressed.length > MAX_MEDIUM_BODY_BYTES ? undefined : await mediumBodies.run(upTo(mediumBytes));
    return body ?? (mediumBytes < maxBytes ? largeBodies.run(upTo(maxBytes)) : undefined);
  };
}
