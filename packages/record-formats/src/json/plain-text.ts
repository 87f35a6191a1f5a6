const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * The position of the first byte from `start` that a JSON string cannot hold as it is, or `end`.
 * Most of what the gateway reads and writes passes through this loop, so it tests four bytes at a time.
 */
export function skipPlainText(view: DataView, start: number, end: number): number {
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true);
    // Subtracting sets the top bit of a byte that was below a space, or that the XOR made zero.
    // `~word` then rules out the bytes of non-ASCII text, whose top bit was set already.
    const borrows =
      (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
    if ((borrows & ~word & 0x80808080) !== 0) break;
  }
  for (; at < end; at++) {
    const byte = view.getUint8(at);
    if (byte === QUOTE || byte === BACKSLASH || byte < SPACE) break;
  }
  return at;
}
