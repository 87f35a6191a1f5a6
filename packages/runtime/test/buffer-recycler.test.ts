import { BufferRecycler } from '@highwater/runtime/core';
import { expect, test } from 'vitest';

const MIB = 1024 * 1024;

test('idle buffers are bounded, and the oldest go first', () => {
  const recycler = new BufferRecycler(2 * MIB);
  const taken = [0, 1, 2].map(() => recycler.take(MIB));
  for (const buffer of taken) recycler.give(buffer);
  expect(taken.map(() => taken.indexOf(recycler.take(MIB - 1)))).toEqual([2, 1, -1]);
});

test('a size that is no longer used makes way for one that is', () => {
  const recycler = new BufferRecycler(1000);
  const taken = [100, 900, 100].map((sizeBytes) => recycler.takeExact(sizeBytes));
  for (const buffer of taken) recycler.give(buffer);
  expect([100, 100, 900].map((size) => taken.indexOf(recycler.takeExact(size)))).toEqual([2, 0, -1]);
});

test('large buffers that are not kept are discarded', () => {
  const discardedSizes: number[] = [];
  const recycler = new BufferRecycler(8 * MIB, ({ length }) => discardedSizes.push(length));
  for (const sizeBytes of [MIB, 4 * MIB, 16 * MIB]) recycler.give(recycler.take(sizeBytes));
  expect(discardedSizes).toEqual([16 * MIB]);
  recycler.trim(0);
  expect(discardedSizes).toEqual([16 * MIB, 4 * MIB]);
});
