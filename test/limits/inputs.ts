/** Bytes that no well-behaved client sends. */
import { gzipSync } from 'node:zlib';
import { type Api, encodeRequest, type RequestInit } from '@highwater/protocol';
import {
  ATTRIBUTES_AT,
  BATCH_HEADER_BYTES,
  type Compression,
  COMPRESSIONS,
  LENGTH_AT,
  LOG_OVERHEAD_BYTES,
  updateCrc,
} from '../../packages/log-engine/src/records/batch-header.ts';
import { batchOf } from '../broker/support.ts';
import { MIB } from './capped.ts';

export const GIB = 1024 * MIB;
export const zeros = Buffer.alloc(100 * MIB);

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const times = (count: number, piece: Buffer) => Buffer.alloc(count * piece.length, piece);

export function prefix(sizeBytes: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(sizeBytes);
  return bytes;
}

export function frameOf<A extends Api>(api: A, version: number, body: RequestInit<A>): Buffer {
  return Buffer.concat(
    encodeRequest(api, version, { correlationId: 1, clientId: 'crowd' }, body) as Buffer[],
  );
}

/** Valid streams of zeros, each made of one piece repeated. */
export const INFLATING = {
  gzip: (sizeBytes: number) => times(sizeBytes / (16 * MIB), gzipSync(zeros.subarray(0, 16 * MIB))),
  zstd(sizeBytes: number) {
    const [run, lastRun] = [hex('020010 00'), hex('030010 00')];
    return Buffer.concat([hex('28b52ffd 00 58'), times(sizeBytes / (128 * 1024) - 1, run), lastRun]);
  },
  lz4(sizeBytes: number) {
    // One literal, a match that fills the block of 4 MiB but for twelve bytes, and those as literals.
    const matchBytes = 4 * MIB - 13 - 19;
    const length = Buffer.concat([
      Buffer.alloc(Math.floor(matchBytes / 255), 255),
      Buffer.of(matchBytes % 255),
    ]);
    const block = Buffer.concat([hex('1f 00 0100'), length, hex('c0'), Buffer.alloc(12)]);
    const sized = Buffer.concat([prefix(block.length).reverse(), block]);
    return Buffer.concat([hex('04224d18 60 70 73'), times(sizeBytes / (4 * MIB), sized), Buffer.alloc(4)]);
  },
  snappy(sizeBytes: number) {
    // A block of 1 MiB: 64 literals, and copies of 64 bytes.
    const block = Buffer.concat([hex('808040 f03f'), Buffer.alloc(64), times(MIB / 64 - 1, hex('fe0100'))]);
    const sized = Buffer.concat([prefix(block.length), block]);
    return Buffer.concat([hex('82534e4150505900 00000001 00000001'), times(sizeBytes / MIB, sized)]);
  },
};

/** A batch with a sound header and checksum, whose records inflate to `sizeBytes`. */
export function inflatingBatch(codec: Exclude<Compression, 'none'>, sizeBytes: number): Buffer {
  const batch = Buffer.concat([batchOf('x').subarray(0, BATCH_HEADER_BYTES), INFLATING[codec](sizeBytes)]);
  batch.writeInt32BE(batch.length - LOG_OVERHEAD_BYTES, LENGTH_AT);
  batch.writeUInt16BE(COMPRESSIONS.indexOf(codec), ATTRIBUTES_AT);
  updateCrc(batch);
  return batch;
}

export function httpHead(
  method: string,
  path: string,
  headers: Record<string, string | number> = {},
): string {
  const lines = Object.entries({ host: 'localhost', ...headers }).map(
    ([name, value]) => `${name}: ${value}\r\n`,
  );
  return `${method} ${path} HTTP/1.1\r\n${lines.join('')}\r\n`;
}

export function postHead(topic: string, sizeBytes: number, headers: Record<string, string> = {}): string {
  const all = { 'content-type': 'application/json', 'content-length': sizeBytes, ...headers };
  return httpHead('POST', `/v1/topics/${topic}/records`, all);
}
