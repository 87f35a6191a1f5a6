/** The cursors and receipts that the gateway hands out and takes back. */
import { deepEqual, equal } from 'node:assert/strict';
import { crc32 } from 'node:zlib';
import { decodeReceipt, encodeReceipt } from '../../../services/gateway/src/v1/groups/receipt.ts';
import { Problem } from '../../../services/gateway/src/problem.ts';
import { decodeCursor, encodeCursor } from '../../../services/gateway/src/read/cursor.ts';
import type { Dice } from '../../sim/world/dice.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, parsed, REFUSED } from '../target.ts';

const CHECKSUM_BYTES = 4;
const uuid = Buffer.from('sixteen bytes...').toString('base64url');

/** Damages the text, or more often the bytes that it stands for. */
function damage(dice: Dice, text: string, mend = (bytes: Buffer) => bytes): string {
  if (dice.chance(0.2)) return mutate(dice, Buffer.from(text)).toString();
  return mend(mutate(dice, Buffer.from(text, 'base64url'))).toString('base64url');
}

function withRightChecksum(bytes: Buffer): Buffer {
  const end = bytes.length - CHECKSUM_BYTES;
  if (end >= 0) bytes.writeUInt32BE(crc32(bytes.subarray(0, end)), end);
  return bytes;
}

export function cursors(): Attempt {
  const positions = [
    { partition: 0, offset: 0, leaderEpoch: undefined },
    { partition: 2 ** 31 - 1, offset: Number.MAX_SAFE_INTEGER, leaderEpoch: 2 ** 31 - 1 },
    { partition: 200, offset: 2 ** 33, leaderEpoch: 0 },
  ];
  const samples = [1, 2, 3].map((count) =>
    encodeCursor({ topicId: uuid, pinned: count === 2, positions: positions.slice(0, count) }),
  );
  return (dice) => {
    const cursor = parsed(() => decodeCursor(damage(dice, dice.pick(samples), withRightChecksum)), Problem);
    if (cursor === REFUSED) return false;
    deepEqual(decodeCursor(encodeCursor(cursor)), cursor);
    return true;
  };
}

export function receipts(): Attempt {
  const sample = encodeReceipt({ era: uuid, serial: 2 ** 40, token: uuid });
  return (dice) => {
    const text = damage(dice, sample);
    const receipt = parsed(() => decodeReceipt(text), Problem);
    if (receipt === REFUSED) return false;
    equal(encodeReceipt(receipt), text);
    return true;
  };
}
