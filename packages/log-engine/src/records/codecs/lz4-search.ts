/**
 * LZ4 at a chosen level, which the library lacks: a search along hash chains, whose depth the level sets.
 * The function's source is sent to a worker thread, so it may use nothing outside itself and holds no other function.
 */
export function compressLz4Frame(plain: Uint8Array, level: number): Uint8Array {
  // The magic, independent blocks of at most 64 KiB, and the checksum of those two choices.
  const header = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
  const blockBytes = 64 * 1024;
  const minMatchBytes = 4;
  // The format keeps matches out of a block's last 5 bytes, and their starts out of its last 12.
  const [lastLiteralsBytes, lastMatchMarginBytes] = [5, 12];
  const hashBits = 15;
  const maxTries = Math.ceil(1.5 ** level);

  const input = new DataView(plain.buffer, plain.byteOffset, plain.length);
  const out = new Uint8Array(plain.length + Math.ceil(plain.length / 128) + 64);
  const output = new DataView(out.buffer);
  /** By hash, the latest position with it; and by position in the block, the one before it with the same hash. */
  const latest = new Int32Array(2 ** hashBits).fill(-1);
  const earlier = new Int32Array(blockBytes);
  out.set(header);
  let at = header.length;

  for (let start = 0; start < plain.length; start += blockBytes) {
    const end = Math.min(start + blockBytes, plain.length);
    const matchEnd = end - lastLiteralsBytes;
    const sizeAt = at;
    at += 4;
    let hashedTo = start;
    for (let literalsAt = start; ;) {
      let [matchAt, matchBytes, distance] = [end, 0, 0];
      for (let position = literalsAt; position <= end - lastMatchMarginBytes; position++) {
        for (; hashedTo <= position; hashedTo++) {
          const hash = Math.imul(input.getUint32(hashedTo, true), 0x9e3779b1) >>> (32 - hashBits);
          earlier[hashedTo - start] = latest[hash] ?? -1;
          latest[hash] = hashedTo;
        }
        let from = earlier[position - start] ?? -1;
        for (let tries = 0; from >= start && tries < maxTries; tries++, from = earlier[from - start] ?? -1) {
          if (position + matchBytes >= matchEnd) break;
          if (plain[from + matchBytes] !== plain[position + matchBytes]) continue;
          let length = 0;
          while (position + length < matchEnd && plain[from + length] === plain[position + length]) length++;
          if (length < minMatchBytes || length <= matchBytes) continue;
          matchAt = position;
          matchBytes = length;
          distance = position - from;
        }
        // A match is taken once the next position has no longer one.
        if (matchAt < position) break;
      }

      const literalBytes = matchAt - literalsAt;
      const extraBytes = Math.max(matchBytes - minMatchBytes, 0);
      out[at++] = (Math.min(literalBytes, 15) << 4) | Math.min(extraBytes, 15);
      for (let left = literalBytes - 15; left >= 0; left -= 255) out[at++] = Math.min(left, 255);
      while (literalsAt < matchAt) out[at++] = plain[literalsAt++] ?? 0;
      if (matchBytes === 0) break;
      output.setUint16(at, distance, true);
      at += 2;
      for (let left = extraBytes - 15; left >= 0; left -= 255) out[at++] = Math.min(left, 255);
      literalsAt += matchBytes;
    }

    // A block that did not shrink is stored as it is, which the top bit of its size says.
    const isStored = at - sizeAt - 4 >= end - start;
    if (isStored) {
      out.set(plain.subarray(start, end), sizeAt + 4);
      at = sizeAt + 4 + end - start;
    }
    output.setUint32(sizeAt, at - sizeAt - 4 + (isStored ? 2 ** 31 : 0), true);
  }
  output.setUint32(at, 0);
  return out.slice(0, at + 4);
}
