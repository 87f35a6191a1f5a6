import { crc32 } from 'node:zlib';
import type { PartitionPosition } from '@highwater/client';
import { MAX_INT32, MAX_READ_PARTITIONS } from '../limits.ts';
import { Problem } from '../problem.ts';

/** All that a read needs to go on where another stopped. */
export interface Cursor {
  /** 16 bytes in base64url. */
  readonly topicId: string;
  /** Whether the reader chose its partitions. If not, the cursor takes in those that are added later. */
  readonly pinned: boolean;
  /** In the order in which the next read serves them. */
  readonly positions: readonly PartitionPosition[];
}

/*
 * The text is base64url of:
 *
 *   version (1 byte), flags (1), topic id (16),
 *   for each position: partition, offset, leader epoch + 1 or 0 if it is unknown (unsigned LEB128 each),
 *   CRC-32 of all the above (4)
 *
 * The checksum catches a cursor that was cut or mangled. It is no signature: a cursor grants nothing.
 * Every version keeps the head and the checksum, by which a newer cursor is told from a damaged one.
 */
const VERSION = 1;
const PINNED = 1;
const HEAD_BYTES = 18;
const CHECKSUM_BYTES = 4;
const MAX_POSITION_BYTES = 5 + 8 + 5;
const MAX_CHARS = Math.ceil(
  ((HEAD_BYTES + MAX_READ_PARTITIONS * MAX_POSITION_BYTES + CHECKSUM_BYTES) * 4) / 3,
);

export function encodeCursor({ topicId, pinned, positions }: Cursor): string {
  const bytes = Buffer.alloc(HEAD_BYTES + positions.length * MAX_POSITION_BYTES + CHECKSUM_BYTES);
  bytes[0] = VERSION;
  bytes[1] = pinned ? PINNED : 0;
  bytes.write(topicId, 2, 'base64url');
  let size = HEAD_BYTES;
  const write = (value: number): void => {
    // Arithmetic, because offsets outgrow the 32 bits that shifts work on.
    for (; value >= 0x80; value = Math.floor(value / 0x80)) bytes[size++] = 0x80 + (value % 0x80);
    bytes[size++] = value;
  };
  for (const { partition, offset, leaderEpoch } of positions) {
    write(partition);
    write(offset);
    write(leaderEpoch === undefined ? 0 : leaderEpoch + 1);
  }
  bytes.writeUInt32BE(crc32(bytes.subarray(0, size)), size);
  return bytes.toString('base64url', 0, size + CHECKSUM_BYTES);
}

export function decodeCursor(text: string): Cursor {
  if (text === '') throw invalid('is empty. Leave it out of a first read');
  if (text.length > MAX_CHARS) throw damaged();
  const bytes = Buffer.from(text, 'base64url');
  const end = bytes.length - CHECKSUM_BYTES;
  if (end <= HEAD_BYTES || bytes.toString('base64url') !== text) throw damaged();
  if (bytes.readUInt32BE(end) !== crc32(bytes.subarray(0, end))) throw damaged();
  const version = bytes.readUInt8(0);
  if (version !== VERSION) {
    throw invalid(
      `has format version ${version}, and this gateway reads version ${VERSION}. Send it to the gateway that issued it`,
    );
  }
  return {
    topicId: bytes.toString('base64url', 2, HEAD_BYTES),
    pinned: bytes[1] === PINNED,
    positions: decodePositions(bytes.subarray(HEAD_BYTES, end)),
  };
}

function decodePositions(bytes: Buffer): PartitionPosition[] {
  let at = 0;
  const read = (max: number): number => {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const byte = bytes[at++];
      if (byte === undefined || scale > max) throw damaged();
      value += (byte % 0x80) * scale;
      if (value > max) throw damaged();
      if (byte < 0x80) return value;
    }
  };
  const positions = new Map<number, PartitionPosition>();
  while (at < bytes.length) {
    const partition = read(MAX_INT32);
    const offset = read(Number.MAX_SAFE_INTEGER);
    const epoch = read(MAX_INT32 + 1);
    if (positions.has(partition) || positions.size === MAX_READ_PARTITIONS) throw damaged();
    positions.set(partition, { partition, offset, leaderEpoch: epoch === 0 ? undefined : epoch - 1 });
  }
  return [...positions.values()];
}

function damaged(): Problem {
  return invalid('is damaged or cut short. Pass back the "cursor" of the last read exactly as it came');
}

function invalid(reason: string): Problem {
  return new Problem('invalid_cursor', `The cursor ${reason}.`);
}
