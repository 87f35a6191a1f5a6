import { expect, test } from 'vitest';
import type { Log } from '../src/index.ts';
import { bytesAt, fileOf, fill, Rig, settle } from './fixtures.ts';

/** An entry for each batch: a little over five pages of offsets, and nearly eight of times. */
const BATCH_COUNT = 2000;
const INDEX_BYTES = 20 * (BATCH_COUNT - 1);

function checkpoint(rig: Rig) {
  rig.clock.advance(60_000);
  return settle();
}

/** Saves the index in pieces that end inside pages, some of them before a restart. */
async function longLog() {
  const rig = new Rig({ indexIntervalBytes: 0 });
  const batches = fill(await rig.open(), 500);
  const log = await rig.restart();
  await bytesAt(log, 7, 1);
  for (const count of [1, 269, BATCH_COUNT - 770]) {
    batches.push(...fill(log, count));
    await checkpoint(rig);
  }
  return { rig, log, batches };
}

async function expectFound(log: Log, batches: Buffer[]) {
  const wrong = [];
  // Those around every edge of a page, in an order that leaves the page each time.
  for (let step = 0; step < batches.length; step++) {
    const offset = (step * 787) % batches.length;
    if ((offset + 2) % 128 > 5) continue;
    const byTime = await log.offsetForTimestamp(1_000_000 + offset);
    const bytes = await bytesAt(log, offset, 1);
    if (byTime?.offset !== offset || !bytes || !batches[offset]?.equals(bytes)) wrong.push(offset);
  }
  expect(wrong).toEqual([]);
}

test('saved entries are found, from disk too, while memory holds a page of each index', async () => {
  const { rig, log, batches } = await longLog();
  batches.push(...fill(log, 300));
  rig.disk.makeCold(fileOf(0, 'timeindex'));
  await expectFound(log, batches);

  const reopened = await rig.restart();
  await reopened.offsetForTimestamp(1_000_900);
  expect(rig.store.cachedIndexBytes).toBeLessThan(INDEX_BYTES / 5);
  expect(rig.disk.counts.openFiles).toBe(1);
});

test.each(['damaged', 'removed'])('an index that is %s while in use is rebuilt', async (fault) => {
  const { rig, log, batches } = await longLog();
  const path = fileOf(0, 'index');
  const intact = await rig.disk.readFile(path);
  // The position in the entry for offset 1,000.
  if (fault === 'damaged') rig.disk.flipBit(path, 8 * 999 + 7);
  else await rig.disk.remove(path);
  const found = await Promise.all([1000, 1001].map((offset) => bytesAt(log, offset, 1)));
  expect(found).toEqual(batches.slice(1000, 1002));
  await checkpoint(rig);
  expect(await rig.disk.readFile(path)).toEqual(intact);
});
