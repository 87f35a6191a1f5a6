import { crc32 } from 'node:zlib';
import { type ConsumerRecord, KafkaError, type PartitionRead } from '@highwater/client';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MAX_READ_PARTITIONS } from '../src/limits.ts';
import { type Cursor, decodeCursor, encodeCursor } from '../src/read/cursor.ts';
import { toPage } from '../src/read/page.ts';
import { parseStart } from '../src/read/read-start.ts';
import { refusalOf, seeded } from './support.ts';

const topicId = Buffer.alloc(16, 7).toString('base64url');
const cursorAt = (...offsets: number[]): Cursor => ({
  topicId,
  pinned: false,
  positions: offsets.map((offset, partition) => ({ partition, offset, leaderEpoch: 1 })),
});

describe('a cursor', () => {
  const position = fc.record({
    partition: fc.nat(),
    offset: fc.maxSafeNat(),
    leaderEpoch: fc.option(fc.nat(), { nil: undefined }),
  });
  const cursors = fc.record({
    topicId: fc
      .uint8Array({ minLength: 16, maxLength: 16 })
      .map((id) => Buffer.from(id).toString('base64url')),
    pinned: fc.boolean(),
    positions: fc.uniqueArray(position, { minLength: 1, selector: ({ partition }) => partition }),
  });
  const signed = (...bytes: number[]) => {
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(Buffer.from(bytes)));
    return Buffer.from([...bytes, ...checksum]).toString('base64url');
  };
  const head = [1, 0, ...Array(16).fill(7)];

  test('survives its text form', () => {
    fc.assert(
      fc.property(cursors, (cursor) => {
        expect(decodeCursor(encodeCursor(cursor))).toEqual(cursor);
      }),
      seeded,
    );
  });

  test('keeps its layout, since users store cursors', () => {
    expect(encodeCursor(cursorAt(300))).toBe(signed(...head, 0, 0xac, 0x02, 2));
  });

  test('is refused once any character is changed or it is cut', () => {
    fc.assert(
      fc.property(cursors, fc.nat(), fc.constantFrom(...'Aa0_-= '), (cursor, place, char) => {
        const text = encodeCursor(cursor);
        const at = place % text.length;
        fc.pre(text[at] !== char);
        for (const damaged of [text.slice(0, at), text.slice(0, at) + char + text.slice(at + 1)]) {
          expect(refusalOf(() => decodeCursor(damaged)).code).toBe('invalid_cursor');
        }
      }),
      seeded,
    );
  });

  test.each([
    ['a later version', [2, ...head.slice(1), 0, 0, 0]],
    ['no positions', head],
    ['half a position', [...head, 0, 0]],
    ['a repeated partition', [...head, 0, 0, 0, 0, 1, 0]],
    ['an offset past 2^53', [...head, 0, ...Array(8).fill(0xff), 1, 0]],
    ['an endless number', [...head, ...Array(500).fill(0x80), 0, 0, 0]],
  ])('with a good checksum and %s is refused', (_name, bytes) => {
    expect(refusalOf(() => decodeCursor(signed(...bytes))).code).toBe('invalid_cursor');
  });

  test('is compact and bounded', () => {
    const busy = (count: number) => encodeCursor(cursorAt(...Array(count).fill(1e9)));
    expect(busy(3).length).toBeLessThan(64);
    expect(decodeCursor(busy(MAX_READ_PARTITIONS)).positions).toHaveLength(MAX_READ_PARTITIONS);
    expect(refusalOf(() => decodeCursor(busy(MAX_READ_PARTITIONS + 1))).code).toBe('invalid_cursor');
  });
});

describe('where a read starts', () => {
  const cursor = encodeCursor(cursorAt(5, 6));

  test.each([
    [undefined, 'earliest'],
    ['latest', 'latest'],
    ['2024-01-01T02:00:00 02:00', { timestamp: Date.UTC(2024, 0) }],
    ['2024-01-01 00:00Z', { timestamp: Date.UTC(2024, 0) }],
    [Date.UTC(2024, 0), { timestamp: Date.UTC(2024, 0) }],
  ])('from=%s', (from, query) => {
    expect(parseStart({ from })).toEqual({ kind: 'lookup', query });
  });

  test('a cursor may come with its own partitions', () => {
    expect(parseStart({ cursor, partitions: [1, 0] })).toMatchObject({ cursor: { pinned: true } });
  });

  test.each([
    { from: 'latest', cursor },
    { from: 'beginning' },
    { from: '42' },
    { from: '2024-01-01 10:00' },
    { offset: 1 },
    { partition: 0, offset: 1, cursor },
    { partition: 0, partitions: [0] },
    { cursor, partitions: [0] },
  ])('%j is refused', (parameters) => {
    expect(refusalOf(() => parseStart(parameters)).code).toBe('invalid_parameter');
  });
});

describe('a page', () => {
  const ok = (partition: number, nextOffset: number, count: number): PartitionRead => ({
    ...{ partition, status: 'ok', nextOffset, nextLeaderEpoch: 2, readableOffset: 99 },
    records: Array(count).fill({ partition } as ConsumerRecord),
  });
  const error = new KafkaError('TIMED_OUT', 'No leader', { retriable: true });
  const failing: PartitionRead = { partition: 1, status: 'error', error };

  test('sends the partitions just served to the back, and keeps the place of a failing one', () => {
    const page = toPage('t', cursorAt(5, 6, 7), [ok(0, 8, 3), failing, ok(2, 7, 0)]);
    expect(page.records).toHaveLength(3);
    expect(page.cursor.positions).toEqual([
      { partition: 1, offset: 6, leaderEpoch: 1 },
      { partition: 2, offset: 7, leaderEpoch: 2 },
      { partition: 0, offset: 8, leaderEpoch: 2 },
    ]);
  });

  test('is never empty while a partition is failing', () => {
    expect(() => toPage('t', cursorAt(5, 6), [ok(0, 5, 0), failing])).toThrow(error);
  });

  test.each<[string, PartitionRead, number]>([
    [
      'position_expired',
      { partition: 1, status: 'out-of-range', logStartOffset: 9, highWatermark: 20, readableOffset: 20 },
      9,
    ],
    [
      'log_truncated',
      { partition: 1, status: 'out-of-range', logStartOffset: 0, highWatermark: 4, readableOffset: 4 },
      4,
    ],
    ['log_truncated', { partition: 1, status: 'diverged', endOffset: 3, leaderEpoch: 0 }, 3],
  ])('%s offers a cursor that moves only the lost position', (code, lost, resumeOffset) => {
    const refusal = refusalOf(() => toPage('t', cursorAt(5, 6), [ok(0, 8, 3), lost]));
    expect(refusal).toMatchObject({ code, partition: 1, offset: 6, resumeOffset });
    expect(decodeCursor(String(refusal.resumeCursor)).positions.map(({ offset }) => offset)).toEqual([
      5,
      resumeOffset,
    ]);
  });
});
