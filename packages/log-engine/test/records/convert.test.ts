import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { decompressFrameSync } from 'lz4-napi';
import { expect, test } from 'vitest';
import { compressLz4Frame } from '../../src/records/codecs/lz4-search.ts';
import { lz4 } from '../../src/records/codecs/lz4.ts';
import {
  buildBatch,
  compressBatch,
  COMPRESSIONS,
  compressionOf,
  maxTimestamp,
  NEEDS_ASYNC,
  readRecords,
  validateBatch,
} from '../../src/records/index.ts';
import { edited, limits, MIB, rules, verdict } from './fixtures.ts';

const prose = readFileSync(new URL('../../../../LICENSE', import.meta.url), 'utf8').split('\n');
const records = prose.map((value, index) => ({ value, timestampMs: 1000 + (index % 9) }));
const plain = buildBatch(records, { producerId: 5, producerEpoch: 1, baseSequence: 70 });

test.each(COMPRESSIONS)(
  'a batch in any other codec is converted to %s, and keeps its header',
  async (compression) => {
    for (const source of COMPRESSIONS) {
      const batch = await compressBatch(plain, source);
      const converted = await verdict(batch, { encoding: { compression } });
      if (source === compression) {
        expect(converted).toBeUndefined();
        continue;
      }
      expect(compressionOf(converted)).toBe(compression);
      expect(converted.subarray(23, 61)).toEqual(plain.subarray(23, 61));
      expect(await readRecords(converted, limits)).toEqual(await readRecords(plain, limits));
    }
  },
);

test('only a batch that has to be converted leaves the synchronous path', async () => {
  const toGzip = { ...rules, encoding: { compression: 'gzip', level: 9 } } as const;
  expect(validateBatch(await compressBatch(plain, 'gzip'), toGzip)).toBeUndefined();
  expect(validateBatch(plain, toGzip)).toBe(NEEDS_ASYNC);
});

test.each([
  ['gzip', [1, 9]],
  ['lz4', [9, 1, 17]],
  ['zstd', [-3, 1, 19]],
] as const)('%s gets smaller through the levels %j', async (compression, levels) => {
  let lastBytes = plain.length;
  for (const level of levels) {
    const converted = await verdict(plain, { encoding: { compression, level } });
    expect(converted.length).toBeLessThan(lastBytes);
    expect(await readRecords(converted, limits)).toHaveLength(records.length);
    lastBytes = converted.length;
  }
});

test('a converted batch is held to the rules, and gets its max timestamp repaired', async () => {
  const encoding = { compression: 'lz4' } as const;
  const unset = edited(plain, (copy) => copy.writeBigInt64BE(-1n, 35));
  expect(maxTimestamp(await verdict(unset, { encoding }))).toBe(1008);
  expect(await verdict(plain, { encoding, requireKeys: true })).toMatchObject({ error: 'INVALID_RECORD' });

  const tooLarge = { error: 'MESSAGE_TOO_LARGE' };
  expect(await verdict(plain, { encoding, maxDecompressedBytes: 1024 })).toMatchObject(tooLarge);
  const dense = await compressBatch(buildBatch([{ value: Buffer.alloc(2 * MIB) }]), 'gzip');
  expect(await verdict(dense, { encoding: { compression: 'none' } })).toMatchObject(tooLarge);
});

test("the searching LZ4 compressor writes frames that the library decodes, and that keep the format's margins", () => {
  const noise = createHash('shake256', { outputLength: 70_000 }).digest();
  const piece = fc.oneof(
    fc.tuple(fc.nat(600), fc.nat(2)).map(([length, byte]) => Buffer.alloc(length, byte)),
    fc.tuple(fc.nat(20), fc.nat(600)).map(([start, length]) => noise.subarray(start, start + length)),
    fc.constantFrom(noise, noise.subarray(0, 65_530), Buffer.alloc(65_536), Buffer.from(prose.join())),
  );
  const property = fc.property(
    fc.array(piece, { maxLength: 6 }),
    fc.constantFrom(1, 6, 17),
    (pieces, level) => {
      const input = Buffer.concat([Buffer.of(1), ...pieces]);
      const frame = Buffer.from(compressLz4Frame(input, level));
      expect([...lz4.split(frame)][0].statedBytes).toBe(input.length);
      expect(decompressFrameSync(frame).equals(input)).toBe(true);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 150 });
});
