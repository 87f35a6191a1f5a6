import { gzipSync } from 'node:zlib';
import { compressFrameSync } from 'lz4-napi';
import { compressSync as rawSnappy } from 'snappy';
import { describe, expect, test } from 'vitest';
import {
  buildBatch,
  compressBatch,
  NEEDS_ASYNC,
  readRecords,
  validateBatch,
  validateBatchOffLoop,
  type Compression,
} from '../../src/records/index.ts';
import { CODECS, limits, MIB, payloadOf, rules, verdict, withPayload } from './fixtures.ts';

const small = buildBatch([{ key: 'a', value: 'wave '.repeat(50) }, { value: 'b' }]);
const plain = payloadOf(small);
const large = buildBatch(
  Array.from({ length: 3000 }, (_, index) => ({ value: `${index}`.padEnd(1000, '~') })),
);

async function encoded(compression: Compression, bytes: Buffer) {
  return payloadOf(await compressBatch(withPayload(small, 'none', bytes), compression));
}

async function expectSameRecords(batch: Buffer) {
  expect(await verdict(batch)).toBeUndefined();
  expect(await readRecords(batch, limits)).toEqual(await readRecords(small, limits));
}

/** A zstd frame that states no size, of blocks that each repeat one byte 128 Ki times. */
function zstdRun(blockCount: number, header = [0x00, 0x58]) {
  const blocks = Array.from({ length: blockCount }, (_, index) => [
    index === blockCount - 1 ? 3 : 2,
    0,
    0x10,
    0,
  ]);
  return [0x28, 0xb5, 0x2f, 0xfd, ...header, ...blocks.flat()];
}

describe.each(CODECS)('%s', (compression) => {
  test('is validated at once only when it decompresses to little', async () => {
    expect(validateBatch(await compressBatch(small, compression), rules)).toBeUndefined();
    const batch = await compressBatch(large, compression);
    expect(batch.length).toBeLessThan(256 * 1024);
    expect(validateBatch(batch, rules)).toBe(NEEDS_ASYNC);
    const verdicts = await Promise.all([1, 2, 3, 4].map(() => validateBatchOffLoop(batch, rules)));
    expect(verdicts).toEqual([undefined, undefined, undefined, undefined]);
    expect((await readRecords(batch, limits)).at(-1)?.value?.toString()).toBe('2999'.padEnd(1000, '~'));
  });

  test.each([
    ['small', small],
    ['large', large],
  ])('holds a %s batch to the cap, to the byte', async (_, uncompressed) => {
    const batch = await compressBatch(uncompressed, compression);
    const sizeBytes = payloadOf(uncompressed).length;
    expect(await verdict(batch, { maxDecompressedBytes: sizeBytes })).toBeUndefined();
    const tight = { maxDecompressedBytes: sizeBytes - 1 };
    expect(await verdict(batch, tight)).toMatchObject({ error: 'MESSAGE_TOO_LARGE' });
    await expect(readRecords(batch, tight)).rejects.toMatchObject({ code: 'BATCH_TOO_LARGE' });
  });

  test('is refused when cut at any byte', async () => {
    const payload = await encoded(compression, plain);
    for (let length = 0; length < payload.length; length++) {
      expect(
        await verdict(withPayload(small, compression, payload.subarray(0, length))),
        `${length}`,
      ).toBeDefined();
    }
  });
});

describe('the shapes that other clients write', () => {
  test.each(['gzip', 'snappy', 'zstd'] as const)('concatenated %s streams', async (compression) => {
    const halves = [plain.subarray(0, 100), plain.subarray(100)];
    await expectSameRecords(
      withPayload(
        small,
        compression,
        ...(await Promise.all(halves.map((half) => encoded(compression, half)))),
      ),
    );
  });

  test('more zstd frames than are decoded at once, after a skippable one', async () => {
    const frames = await Promise.all([...plain].map((byte) => encoded('zstd', Buffer.of(byte))));
    const batch = withPayload(small, 'zstd', [0x53, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9], ...frames);
    expect(validateBatch(batch, rules)).toBe(NEEDS_ASYNC);
    await expectSameRecords(batch);
  });

  test('raw snappy', () => expectSameRecords(withPayload(small, 'snappy', rawSnappy(plain))));

  test('lz4 with checksums', () =>
    expectSameRecords(
      withPayload(small, 'lz4', compressFrameSync(plain, { blockChecksums: true, contentChecksum: true })),
    ));
});

test('snappy is written with the header of snappy-java', async () => {
  expect((await encoded('snappy', plain)).toString('hex', 0, 16)).toBe('82534e41505059000000000100000001');
});

test('an lz4 block that ends in a match, which Java cannot read, is refused', async () => {
  const header = compressFrameSync(plain).subarray(0, 7);
  const batch = withPayload(small, 'lz4', header, [5, 0, 0, 0], [0x1a, 0x61, 1, 0, 0x00], [0, 0, 0, 0]);
  expect((await verdict(batch))?.message).toMatch(/does not end as the format requires/);
});

describe('a few bytes that claim or hold gigabytes', () => {
  const lz4Run = Buffer.concat([
    Buffer.of(0x1f, 0, 1, 0),
    Buffer.alloc(16_000, 255),
    Buffer.of(0, 0x50, 0, 0, 0, 0, 0),
  ]);
  const lz4Block = Buffer.concat([Buffer.of(lz4Run.length & 255, lz4Run.length >> 8, 0, 0), lz4Run]);
  const lz4Header = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x70, 0x73];
  const gzipMember = gzipSync(Buffer.alloc(4 * MIB));

  test.each<[string, Compression, (Uint8Array | number[])[], RegExp]>([
    [
      'gzip members with a small last one',
      'gzip',
      [...Array(250).fill(gzipMember), gzipSync('a')],
      /more than the limit/,
    ],
    ['snappy that states 4 GiB', 'snappy', [[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0]], /cannot hold/],
    ['lz4 blocks', 'lz4', [lz4Header, ...Array(250).fill(lz4Block), [0, 0, 0, 0]], /more than the limit/],
    ['zstd that states no size', 'zstd', [zstdRun(20_000)], /more than the limit/],
    ['zstd frames that each fit', 'zstd', Array(1000).fill(zstdRun(8)), /more than the limit/],
    [
      'zstd that states 1 TiB',
      'zstd',
      [zstdRun(1, [0xc0, 0x58, 0, 0, 0, 0, 0, 1, 0, 0])],
      /more than the limit/,
    ],
    [
      'zstd that states too little',
      'zstd',
      [zstdRun(20_000, [0x40, 0x58, 0, 0])],
      /not valid zstd|more than the limit/,
    ],
    ['zstd with a 2 GiB window', 'zstd', [zstdRun(1, [0x00, 0xa8])], /window/],
  ])('%s', async (_, compression, payload, message) => {
    const peakKibBefore = process.resourceUsage().maxRSS;
    const fault = await verdict(withPayload(small, compression, ...payload), {
      maxBatchBytes: 8 * MIB,
      maxDecompressedBytes: 8 * MIB,
    });
    expect(fault?.message).toMatch(message);
    expect(process.resourceUsage().maxRSS - peakKibBefore).toBeLessThan(200 * 1024);
  });
});
