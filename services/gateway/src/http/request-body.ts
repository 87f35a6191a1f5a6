import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { MIB } from '../limits.ts';
import { Problem } from '../problem.ts';
import { type Decompress, decompressorFor } from './content-encoding.ts';
import type { Traffic } from './traffic.ts';

const EMPTY = Buffer.alloc(0);
/** A body's buffer grows to this many times what has arrived. The unused part takes no memory until it is written. */
const GROWTH_FACTOR = 16;

/** Reads a whole body and undoes its content encoding. `maxBytes` bounds it both before and after. */
export function readBody(reply: FastifyReply, traffic: Traffic, maxBytes: number): Promise<Buffer> {
  const encoding = reply.request.headers['content-encoding']?.toLowerCase() ?? '';
  return encoding === '' || encoding === 'identity'
    ? collect(reply.raw, traffic, maxBytes)
    : collectCompressed(reply.raw, traffic, maxBytes, decompressorFor(encoding));
}

async function collectCompressed(
  response: ServerResponse,
  traffic: Traffic,
  maxBytes: number,
  decompress: Decompress,
): Promise<Buffer> {
  const compressed = await collect(response, traffic, maxBytes);
  // It stays in the queue for decompression even if its client goes.
  traffic.retain(response);
  try {
    const body = await decompress(compressed, maxBytes, () => response.req.socket.destroyed);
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
  return new Problem(
    'body_too_large',
    `The body is over ${maxBytes / MIB} MiB${when}. Send less in each request.`,
    {
      maxBytes,
    },
  );
}
