import { expect, test, vi } from 'vitest';
import { ProducerTally } from '../src/cluster/buffer-pool.ts';

test('pools that draw on a common one keep to both bounds, share its buffers, and wake each other', () => {
  const tally = new ProducerTally({ capacityBytes: 300, batchBytes: 100 });
  const [onRoom, onRoomOfIdle] = [vi.fn(), vi.fn()];
  const [first, second] = [tally.openPool(200, 100, vi.fn()), tally.openPool(200, 100, onRoom)];
  tally.openPool(200, 100, onRoomOfIdle);
  const pooled = first.tryAllocate(1)!;
  expect([first, first, second, second].map((pool) => pool.tryAllocate(1) !== undefined)).toEqual([
    true,
    false,
    true,
    false,
  ]);
  expect([tally.poolUsedBytes, tally.poolSizeBytes]).toEqual([300, 300]);

  pooled.release();
  expect([onRoom.mock.calls.length, onRoomOfIdle.mock.calls.length]).toEqual([1, 0]);
  expect(second.tryAllocate(1)?.buffer).toBe(pooled.buffer);
});
