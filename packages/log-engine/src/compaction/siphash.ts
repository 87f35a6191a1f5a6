/** Each 64-bit word of the state is two int32s, low half first. */
const state = new Int32Array(8);

export const SIPHASH_KEY_BYTES = 16;

/**
 * SipHash-2-4 with 128 bits of output. Nobody who lacks the secret can choose inputs that collide.
 * Node's own hashes cost a native call and a buffer for each input, which is ten times the time.
 */
export class SipHash {
  /** The latest digest, as four little-endian words. */
  readonly digest = new Int32Array(4);
  readonly #initial: Int32Array;

  constructor(secret: Buffer) {
    const constants = [
      0x70736575,
      0x736f6d65,
      0x6e646f6d ^ 0xee,
      0x646f7261,
      0x6e657261,
      0x6c796765,
      0x79746573,
      0x74656462,
    ];
    this.#initial = Int32Array.from(constants, (word, i) => word ^ secret.readInt32LE(4 * (i % 4)));
  }

  hash(bytes: Buffer, start: number, length: number): void {
    const { digest } = this;
    const end = start + length;
    for (let i = 0; i < 8; i++) state[i] = this.#initial[i] ?? 0;
    let at = start;
    for (; at + 8 <= end; at += 8) mix(bytes.readInt32LE(at), bytes.readInt32LE(at + 4), 2);
    mix(partialWord(bytes, at, end), partialWord(bytes, at + 4, end) | (length << 24), 2);
    state[4] = word(4) ^ 0xee;
    squeeze(digest, 0);
    state[2] = word(2) ^ 0xdd;
    squeeze(digest, 2);
  }
}

function word(index: number): number {
  return state[index] ?? 0;
}

function partialWord(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = Math.min(start + 4, end) - 1; at >= start; at--) value = (value << 8) | (bytes[at] ?? 0);
  return value;
}

function squeeze(digest: Int32Array, at: number): void {
  mix(0, 0, 4);
  digest[at] = word(0) ^ word(2) ^ word(4) ^ word(6);
  digest[at + 1] = word(1) ^ word(3) ^ word(5) ^ word(7);
}

/** The carry out of `a + b`, whose low 32 bits are `sum`. */
function carry(a: number, b: number, sum: number): number {
  return ((a & b) | ((a | b) & ~sum)) >>> 31;
}

/** Takes in one word of the message. A round is two like halves, between which v0 and v2 change places. */
function mix(low: number, high: number, rounds: number): void {
  let low0 = word(0);
  let high0 = word(1);
  let low1 = word(2);
  let high1 = word(3);
  let low2 = word(4);
  let high2 = word(5);
  let low3 = word(6) ^ low;
  let high3 = word(7) ^ high;
  for (let half = 0; half < 2 * rounds; half++) {
    const rotation1 = half & 1 ? 17 : 13;
    const rotation3 = half & 1 ? 21 : 16;
    const lowA = (low0 + low1) | 0;
    const highA = (high0 + high1 + carry(low0, low1, lowA)) | 0;
    const lowB = (low2 + low3) | 0;
    const highB = (high2 + high3 + carry(low2, low3, lowB)) | 0;
    const rotatedLow1 = (low1 << rotation1) | (high1 >>> (32 - rotation1));
    high1 = ((high1 << rotation1) | (low1 >>> (32 - rotation1))) ^ highA;
    low1 = rotatedLow1 ^ lowA;
    const rotatedLow3 = (low3 << rotation3) | (high3 >>> (32 - rotation3));
    high3 = ((high3 << rotation3) | (low3 >>> (32 - rotation3))) ^ highB;
    low3 = rotatedLow3 ^ lowB;
    low0 = lowB;
    high0 = highB;
    low2 = highA;
    high2 = lowA;
  }
  state[0] = low0 ^ low;
  state[1] = high0 ^ high;
  state[2] = low1;
  state[3] = high1;
  state[4] = low2;
  state[5] = high2;
  state[6] = low3;
  state[7] = high3;
}
