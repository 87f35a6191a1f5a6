import { expect, test } from 'vitest';
import { KeyMap } from '../../src/compaction/key-map.ts';
import { CleanerProgress } from '../../src/log/cleaner-progress.ts';
import { SipHash } from '../../src/compaction/siphash.ts';

const SECRET = Buffer.from('000102030405060708090a0b0c0d0e0f', 'hex');

test.each([
  [0, 'a3817f04ba25a8e66df67214c7550293'],
  [1, '82dc94d86f80390a99b0675c5a2af08b'],
  [7, 'af7a4cef1bdfc3463a982ff312e9d8a3'],
  [8, '8e3f12846490f86f8dcdd486865559af'],
  [13, 'b413f58a21e3de31884d11c0bf849d30'],
  [63, '71d2d9e9880c3d07faf9b749d7f8f439'],
  [300, 'd046af7c9f365ac0310db1b7f8d06358'],
])('SipHash of %i bytes is what `openssl mac SIPHASH` gives', (length, expected) => {
  const message = Array.from({ length }, (_, i) => i * 37 + 200);
  const hash = new SipHash(SECRET);
  hash.hash(Buffer.from([1, 2, 3, ...message, 4, 5, 6]), 3, length);
  const digest = Buffer.alloc(16);
  hash.digest.forEach((word, i) => digest.writeInt32LE(word, 4 * i));
  expect(digest.toString('hex')).toBe(expected);
});

test('a key map holds a key for every 25 bytes, and still takes known keys when full', () => {
  const map = new KeyMap(SECRET, Infinity, 2500);
  const args = (key: number, offset: number) => [Buffer.from(`${key}`), 0, `${key}`.length, offset] as const;
  const first = 2 ** 40;
  for (let key = 0; key < 100; key++) expect(map.put(...args(key, first + key))).toBe(true);
  expect(map.put(...args(100, first + 100))).toBe(false);
  expect(map.put(...args(7, first + 101))).toBe(true);
  expect(map.put(...args(7, first + 2 ** 31))).toBe(false);

  expect([100, 101].map((delta) => map.hasLater(...args(7, first + delta)))).toEqual([true, false]);
  expect([0, 100].map((key) => map.hasLater(...args(key, 5)))).toEqual([true, false]);
  map.clear();
  expect(map.hasLater(...args(7, 0))).toBe(false);
});

test('however many passes met tombstones, few are remembered and none expires early', () => {
  const progress = new CleanerProgress();
  progress.tombstoneHorizon = 1000;
  for (let i = 0; i < 1000; i++)
    progress.advance(i + 1, 0, { firstOffset: i, endOffset: i + 1, cleanedMs: i });
  expect(progress.snapshot()?.tombstoneRuns).toHaveLength(64);
  for (let i = 0; i < 1000; i++) {
    expect(progress.expiredOffset(i, Infinity)).toBeLessThanOrEqual(i + 1);
    expect(progress.expiredOffset(i, Infinity)).toBeGreaterThan(i - 64);
  }
});
