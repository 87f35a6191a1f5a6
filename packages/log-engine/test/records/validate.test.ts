import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  buildBatch,
  compressBatch,
  COMPRESSIONS,
  CorruptBatchError,
  hasValidCrc,
  isLogAppendTime,
  maxTimestamp,
  readRecords,
  recordCount,
  stampLogAppendTime,
  validateBatchOffLoop,
} from '../../src/records/index.ts';
import { edited, limits, rules, verdict } from './fixtures.ts';

const timed = (...times: number[]) => buildBatch(times.map((timestampMs) => ({ timestampMs, key: 'k' })));
const range = { minTimestampMs: 10, maxTimestampMs: 20 };

test.each(COMPRESSIONS)('an unset max timestamp is repaired in a %s batch', async (compression) => {
  const sound = await compressBatch(timed(5, 9, 7), compression);
  const unset = edited(sound, (copy) => copy.writeBigInt64BE(-1n, 35));
  expect(await verdict(unset)).toBeUndefined();
  expect(unset).toEqual(sound);
});

test("a producer's claim of log append time is cleared, or refused where the broker sets the time", async () => {
  const batch = timed(5);
  stampLogAppendTime(batch, 5);
  expect(await verdict(batch, { logAppendTime: true })).toMatchObject({ error: 'INVALID_TIMESTAMP' });
  expect(await verdict(batch)).toBeUndefined();
  expect([isLogAppendTime(batch), maxTimestamp(batch), hasValidCrc(batch)]).toEqual([false, 5, true]);
});

test("such a claim hides no record's own time", async () => {
  const [inRange, late] = [timed(12, 18), timed(12, 99)];
  for (const batch of [inRange, late]) stampLogAppendTime(batch, 15);
  expect([await verdict(inRange, range), maxTimestamp(inRange)]).toEqual([undefined, 18]);
  expect(await verdict(late, range)).toMatchObject({
    error: 'INVALID_TIMESTAMP',
    recordErrors: [{ batchIndex: 1 }],
  });
});

test('the timestamp range includes its ends, and the fault names the first record outside it', async () => {
  expect(await verdict(timed(10, 20, -1), range)).toBeUndefined();
  expect(await verdict(timed(10, 21, 9), range)).toMatchObject({
    error: 'INVALID_TIMESTAMP',
    recordErrors: [{ batchIndex: 1 }],
  });
  expect(await verdict(timed(9), range)).toMatchObject({
    error: 'INVALID_TIMESTAMP',
    recordErrors: [{ batchIndex: 0 }],
  });
  expect(await verdict(timed(9), { ...range, logAppendTime: true })).toBeUndefined();
});

test('bad records are listed up to the bound, and a bad timestamp beyond it still decides the error', async () => {
  const keyless = Array(5).fill({ timestampMs: 15 });
  const batch = buildBatch([{ key: 'k', timestampMs: 15 }, ...keyless, { key: 'k', timestampMs: 99 }]);
  expect(await verdict(batch, { ...range, requireKeys: true, maxRecordErrors: 3 })).toMatchObject({
    error: 'INVALID_TIMESTAMP',
    message: expect.stringContaining('Record 6'),
    recordErrors: [1, 2, 3].map((batchIndex) => ({ batchIndex })),
  });
});

test('a timestamp beyond 2^53 is refused whatever the range', async () => {
  const batch = edited(timed(0, 5), (copy) => copy.writeBigInt64BE(2n ** 53n - 2n, 27));
  expect(await verdict(batch)).toMatchObject({
    recordErrors: [{ batchIndex: 1 }],
    message: expect.stringContaining('2^53'),
  });
});

test('a walk in slices reaches the last record and lets the event loop turn', async () => {
  const value = Buffer.alloc(1000);
  const batch = buildBatch([...Array(5000).fill({ key: 'k', value }), { value }]);
  let turns = 0;
  let ticker = setImmediate(function tick() {
    turns++;
    ticker = setImmediate(tick);
  });
  const fault = await validateBatchOffLoop(batch, {
    ...rules,
    maxBatchBytes: batch.length,
    requireKeys: true,
  });
  clearImmediate(ticker);
  expect(fault).toMatchObject({ error: 'INVALID_RECORD', recordErrors: [{ batchIndex: 5000 }] });
  expect(turns).toBeGreaterThanOrEqual(4);
});

test('arbitrary bytes get a fault', async () => {
  const property = fc.asyncProperty(fc.uint8Array({ maxLength: 150, size: 'max' }), async (bytes) => {
    return (await verdict(Buffer.from(bytes))) !== undefined;
  });
  await fc.assert(property, { seed: 3, numRuns: 1000 });
});

test.each(COMPRESSIONS)(
  'a damaged %s batch gets a fault or can be read, and never throws',
  async (compression) => {
    const record = {
      timestampMs: 1e12,
      key: 'key',
      value: 'tide '.repeat(20),
      headers: [{ key: 'h', value: null }],
    };
    const sound = await compressBatch(buildBatch([record, {}, record]), compression);
    const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff));
    const damage = fc.array(fc.tuple(fc.noBias(fc.integer({ min: 21, max: sound.length - 1 })), byte), {
      minLength: 1,
      maxLength: 3,
    });
    const outcomes = new Set<boolean>();
    const property = fc.asyncProperty(damage, async (changes) => {
      const batch = edited(sound, (copy) => changes.forEach(([at, value]) => (copy[at] = value)));
      const fault = await verdict(batch);
      outcomes.add(fault === undefined);
      expect(await validateBatchOffLoop(batch, rules).then((again) => again?.error)).toBe(fault?.error);
      const read = await readRecords(batch, limits).catch((error: unknown) => error);
      if (fault === undefined) expect(read).toHaveLength(recordCount(batch));
      else expect(Array.isArray(read) || read instanceof CorruptBatchError).toBe(true);
    });
    await fc.assert(property, { seed: 4, numRuns: 1000 });
    expect(outcomes.size).toBe(2);
  },
);
