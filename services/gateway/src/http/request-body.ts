import type { ServerResponse } from 'node:http';
import { promisify } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import { Mutex } from '@highwater/runtime/core';
import type { FastifyReply } from 'fastify';
import { MAX_MEDIUM_BODY_BYTES, MIB } from '../limits.ts';
import { Problem, quote } from '../problem.ts';
import type { Traffic } from './traffic.ts';

const EMPTY = Buffer.alloc(0);
/** A body's buffer grows to this many times what has arrived. The unused part takes no memory until it is written. */
const GROWTH_FACTOR = 16;

const DECOMPRESSORS = new Map([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
]);

/**
 * A body's size is unknown until it has been decompressed, so its memory is bounded by doing one at a time. A body
 * that turns out large starts again in a second queue, where it holds up only other large ones.
 */
const [mediumBodies, largeBodies] = [new Mutex(), new Mutex()];

/** Reads a whole body and undoes its content encoding. `maxBytes` bounds it both before and after. */
export function readBody(reply: FastifyReply, traffic: Traffic, maxBytes: number): Promise<Buffer> {
  const encoding = reply.request.headers['content-encoding']?.toLowerCase() ?? '';
  return encoding === '' || encoding === 'identity'
    ? collect(reply.raw, traffic, maxBytes)
    : collectCompressed(reply.raw, traffic, maxBytes, encoding);
}

async function collectCompressed(
  response: ServerResponse,
  traffic: Traffic,
  maxBytes: number,
  encoding: string,
): Promise<Buffer> {
  const decompress = DECOMPRESSORS.get(encoding);
  if (decompress === undefined) {
    throw new Problem(
      'unsupported_media_type',
      `The content encoding ${quote(encoding)} is not supported. Use gzip, deflate, br or none.`,
    );
  }
  const compressed = await collect(response, traffic, maxBytes);
  /** Gives undefined for a body that is over `maxOutputLength`. */
  const upTo = (maxOutputLength: number) => async (): Promise<Buffer | undefined> => {
    if (response.req.socket.destroyed) throw new Problem('malformed_request', 'The connection was closed.');
    try {
      return await decompress(compressed, { maxOutputLength, chunkSize: 64 * 1024 });
    } catch (error) {
      if (error instanceof RangeError) return undefined;
      throw new Problem(
        'invalid_encoding',
        `The body is not valid ${encoding} (${(error as Error).message}). With curl, send it with --data-binary rather than -d.`,
      );
    }
  };
  // It stays in the queue for decompression even if its client goes.
  traffic.retain(response);
  try {
    const mediumBytes = Math.min(maxBytes, MAX_MEDIUM_BODY_BYTES);
    let body =
      compressed.length > MAX_MEDIUM_BODY_BYTES ? undefined : await mediumBodies.run(upTo(mediumBytes));
    if (body === undefined && mediumBytes < maxBytes) body = await largeBodies.run(upTo(maxBytes));
    if (body === undefined) throw tooLarge(maxBytes, ' once decompressed');
    traffic.hold(response, body.length);
    return body;
  } finally {
    traffic.release(response);
  }
}

/** Copies into one buffer as it goes: a list of chunks would let a sender of tiny ones multiply the cost. */
function collect(response: ServerResponse, traffic: Traffic, maxBytes: number): Promise<Buffer> {
  const request = response.req;
  const declaredBytes = Number(request.headers['content-length'] ?? 0);
  return new Promise((resolve, reject) => {
    if (declaredBytes > maxBytes) throw tooLarge(maxBytes);
    let body: Buffer = EMPTY;
    let size = 0;
    const append = (chunk: Buffer): void => {
      const needed = size + chunk.length;
      if (needed > maxBytes) throw tooLarge(maxBytes);
      traffic.hold(response, needed);
      if (size === 0) body = chunk;
      else {
        if (needed > body.length) {
          const grown = Buffer.allocUnsafe(Math.min(needed * GROWTH_FACTOR, declaredBytes || maxBytes));
          body.copy(grown, 0, 0, size);
          body = grown;
        }
        body.set(chunk, size);
      }
      size = needed;
    };
    const refuse = (error: unknown): void => {
      // The stream keeps flowing, so the rest is discarded and the client gets to read the refusal.
      request.off('data', onData);
      body = EMPTY;
      traffic.setUpload(response, undefined);
      traffic.hold(response, 0);
      reject(error instanceof Error ? error : new Error(String(error)));
    };
    const onData = (chunk: Buffer): void => {
      try {
        append(chunk);
      } catch (error) {
        refuse(error);
      }
    };
    traffic.setUpload(response, { declaredBytes, refuse });
    request.on('data', onData);
    request.on('end', () => {
      traffic.setUpload(response, undefined);
      resolve(size === body.length ? body : body.subarray(0, size));
    });
    request.on('error', () => reject(new Problem('malformed_request', 'The body was cut short.')));
  });
}

function tooLarge(maxBytes: number, when = ''): Problem {
  const detail = `The body is over ${maxBytes / MIB} MiB${when}. Send less in each request.`;
  return new Problem('body_too_large', detail, { maxBytes });
}
