import { expect, test, vi } from 'vitest';
import { ProducerTally } from '../src/producer/producer-tally.ts';

test('pools that draw on a common one keep to both bounds, share its buffers, and wake each other', () => {
  const tally = new ProducerTally({ capacityBytes: 300, batchBytes: 100 });
  const [onRoom, onRoomOfIdle] = [vi.fn(), vi.fn()];
  const [first, second] = [tally.openPool(200, 100, vi.fn()), tally.openPool(200, 100, onRoom)];
  tally.openPool(200, 100, onRoomOfIdle);
  const lease = first.tryLease(1)!;
  expect([first, first, second, second].map((pool) => pool.tryLease(1) !== undefined)).toEqual([
    true,
    false,
    true,
    false,
  ]);
  expect([tally.poolUsedBytes, tally.poolSizeBytes]).toEqual([300, 300]);

  lease.release();
  expect([onRoom.mock.calls.length, onRoomOfIdle.mock.calls.length]).toEqual([1, 0]);
  expect(second.tryLease(1)?.buffer).toBe(lease.buffer);
});
