import type { Dice } from '../sim/world/dice.ts';

const MAX_EDITS = 4;
const MAX_STRETCH_BYTES = 64;

/** Bytes that mean something to a length, a count or a varint. */
const EXTREMES = [
  '00',
  '01',
  '7f',
  '80',
  'ff',
  '7fff',
  'ffff',
  '00000000',
  '7fffffff',
  '80000000',
  'ffffffff',
  'ffffffff07',
  'feffffff0f',
  '0020000000000000',
  '7fffffffffffffff',
  'ffffffffffffffffff01',
].map((hex) => Buffer.from(hex, 'hex'));

/** A damaged copy of `bytes`. `words` are further pieces that mean something to the parser. */
export function mutate(dice: Dice, bytes: Buffer, words: readonly Buffer[] = []): Buffer {
  let result = bytes;
  for (let left = Math.floor(dice.scale(1, MAX_EDITS + 1)); left > 0; left--)
    result = edit(dice, result, words);
  return result;
}

function edit(dice: Dice, bytes: Buffer, words: readonly Buffer[]): Buffer {
  const at = dice.int(0, bytes.length);
  const stretchBytes = Math.floor(dice.scale(1, MAX_STRETCH_BYTES));
  const splice = (removedBytes: number, piece: Uint8Array): Buffer =>
    Buffer.concat([bytes.subarray(0, at), piece, bytes.subarray(at + removedBytes)]);
  const anyPiece = (): Uint8Array => {
    if (words.length > 0 && dice.chance(0.6)) return dice.pick(words);
    if (dice.chance(0.6)) return dice.pick(EXTREMES);
    if (dice.chance(0.5)) return Uint8Array.from({ length: stretchBytes }, () => dice.int(0, 255));
    return bytes.subarray(dice.int(0, bytes.length)).subarray(0, stretchBytes);
  };

  // Most edits keep the length, since the others seldom get past the first size check.
  const roll = dice.random();
  if (roll < 0.3) return splice(1, Uint8Array.of((bytes[at] ?? 0) ^ (1 << dice.int(0, 7))));
  if (roll < 0.45) return splice(1, Uint8Array.of((bytes[at] ?? 0) + dice.pick([-2, -1, 1, 2])));
  if (roll < 0.75) {
    const piece = anyPiece();
    return splice(piece.length, piece);
  }
  if (roll < 0.85) return splice(0, anyPiece());
  return splice(roll < 0.95 ? stretchBytes : bytes.length, Buffer.alloc(0));
}
