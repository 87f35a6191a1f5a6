import { randomBytes } from 'node:crypto';
import { BufferRecycler } from '@highwater/runtime/core';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader, FrameSizeError } from '../src/net/frame-reader.ts';

const MIB = 1024 * 1024;
const maxFrameBytes = 3 * MIB;
const noise = randomBytes(maxFrameBytes + 100);

function prefix(sizeBytes: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(sizeBytes);
  return bytes;
}

const frameSize = fc.oneof(
  { weight: 6, arbitrary: fc.integer({ min: 1, max: 20 }) },
  { weight: 3, arbitrary: fc.integer({ min: 1, max: 100_000 }) },
  { weight: 1, arbitrary: fc.constantFrom(2 * MIB, 2 * MIB + 1, maxFrameBytes) },
);
const readSize = fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 300_000 }));

test('gives back the frames however the stream is cut into reads', () => {
  const scenario = fc.record({
    sizes: fc.array(frameSize, { maxLength: 12 }),
    reads: fc.array(fc.tuple(readSize, fc.boolean()), { maxLength: 40 }),
    lendFrames: fc.boolean(),
  });
  const property = fc.property(scenario, ({ sizes, reads, lendFrames }) => {
    const frames = sizes.map((sizeBytes, index) => noise.subarray(index, index + sizeBytes));
    const stream = Buffer.concat(frames.flatMap((frame) => [prefix(frame.length), frame]));
    const received: Buffer[] = [];
    const onFrame = (frame: Buffer) => received.push(lendFrames ? Buffer.from(frame) : frame);
    const reader = new FrameReader({ maxFrameBytes, lendFrames }, new BufferRecycler(8 * MIB), onFrame);

    for (let position = 0, turn = 0; position < stream.length; turn++) {
      const [readBytes, prefersDirect] = reads[turn] ?? [MIB, turn % 2 === 0];
      const direct = prefersDirect ? reader.directTarget() : undefined;
      const target = direct ?? Buffer.alloc(readBytes + 5);
      const sizeBytes = stream.copy(target, 0, position, position + readBytes);
      position += sizeBytes;
      if (direct) {
        reader.commit(sizeBytes);
      } else {
        reader.consume(target, sizeBytes);
        target.fill(0);
      }
    }
    expect(received.map((frame, index) => frame.equals(frames[index]))).toEqual(frames.map(() => true));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test.each([0, -1, -(2 ** 31), maxFrameBytes + 1])(
  'refuses a size of %i, after the frame before it',
  (sizeBytes) => {
    const received: string[] = [];
    const onFrame = (frame: Buffer) => received.push(String(frame));
    const reader = new FrameReader({ maxFrameBytes, lendFrames: true }, new BufferRecycler(0), onFrame);
    expect(() => reader.consume(Buffer.concat([prefix(1), Buffer.from('a'), prefix(sizeBytes)]))).toThrow(
      FrameSizeError,
    );
    expect(received).toEqual(['a']);
  },
);

test('makes room for a large frame only once some of it has come', () => {
  const reader = new FrameReader({ maxFrameBytes, lendFrames: true }, new BufferRecycler(0), () => {});
  reader.consume(prefix(maxFrameBytes));
  expect(reader.directTarget()?.buffer.byteLength).toBeLessThan(MIB);
  reader.consume(noise, MIB);
  expect(reader.directTarget()).toHaveLength(maxFrameBytes - MIB);
});
