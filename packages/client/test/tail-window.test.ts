import { buildBatch, stampBatch } from '@highwater/log-engine/records';
import { expect, test } from 'vitest';
import { TailMemory, TailWindow } from '../src/reader/tail-window.ts';

const at = { topic: 't', partition: 0 };

/** Two records of 5,000 bytes. */
function batchAt(offset: number, leaderEpoch: number): Buffer {
  const record = { timestampMs: 0, key: null, value: Buffer.alloc(5000), headers: [] };
  const batch = buildBatch([record, record]);
  stampBatch(batch, 0, offset, leaderEpoch);
  return batch;
}

/** Offsets 10 to 15, of which the last two are from a new leader. Batch `i` was fetched at time `i`. */
function filled(maxBytes = Infinity) {
  const memory = new TailMemory(maxBytes);
  const window = new TailWindow(at, { offset: 10, leaderEpoch: 1 });
  const batches = [batchAt(10, 1), batchAt(12, 1), batchAt(14, 2)];
  batches.forEach((batch, index) => memory.append(window, batch, index));
  const served = (offset: number, leaderEpoch?: number, bytes = Infinity) =>
    window.batchesFrom({ offset, leaderEpoch }, bytes)?.map((batch) => batches.indexOf(batch));
  return { memory, batches, served };
}

test.each([
  [9, 1, undefined],
  [10, 0, undefined],
  [10, 1, [0, 1, 2]],
  [13, undefined, [1, 2]],
  [14, 1, [2]],
  [15, 1, undefined],
  [15, 2, [2]],
  [16, 1, undefined],
  [16, 2, []],
  [17, 2, undefined],
])('offset %i after epoch %s is served batches %j', (offset, leaderEpoch, expected) => {
  expect(filled().served(offset, leaderEpoch)).toEqual(expected);
});

test('a small read is not handed the whole window', () => {
  expect(filled().served(10, 1, 1)).toEqual([0, 1]);
});

test('the oldest batches go when they are old or the memory is full, decoded records counted', async () => {
  const aged = filled();
  aged.memory.dropOlderThan(1);
  expect([aged.served(10), aged.served(12)]).toEqual([undefined, [1, 2]]);

  const { memory, batches, served } = filled(25_000);
  expect([served(10), served(12)]).toEqual([undefined, [1, 2]]);
  expect(await memory.decode(batches[2], { ...at, offset: 15 })).toMatchObject([{ offset: 15 }]);
  expect([served(12), served(14)]).toEqual([undefined, [2]]);
});
