import { expect, test } from 'vitest';
import { BufferPool } from '../src/cluster/buffer-pool.ts';

test('a buffer is reused only after its last reference is released', () => {
  const pool = new BufferPool(100, 100, () => undefined);
  const pooled = pool.tryAllocate(1)!.retain();
  pooled.release();
  expect(pool.tryAllocate(1)).toBeUndefined();
  pooled.release();
  expect(pool.tryAllocate(1)?.buffer).toBe(pooled.buffer);
  expect(() => pooled.release()).toThrow('twice');
});

test('a large buffer counts in full, and displaces free ones', () => {
  const pool = new BufferPool(300, 100, () => undefined);
  const small = pool.tryAllocate(1)!;
  expect(pool.tryAllocate(250)).toBeUndefined();
  small.release();
  const large = pool.tryAllocate(250)!;
  expect(large.buffer.length).toBe(250);
  expect(pool.tryAllocate(1)).toBeUndefined();
  large.release();
  expect(pool.tryAllocate(1)?.buffer).not.toBe(small.buffer);
});
