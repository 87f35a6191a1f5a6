/** A disk on which an open file can be neither replaced nor removed, and keeps its folder from being renamed. */
import { describe, expect, test } from 'vitest';
import type { Log } from '../src/index.ts';
import { assertSound, contents, newRig, OPTIONS, write } from './compaction/fixtures.ts';
import { bytesAt, fileOf, FOLDER, type Rig, settle, sliceAt } from './fixtures.ts';

const RECORDS = ['a=1', 'b=1', 'c=1', 'a=2', 'b=2', 'd=1', 'e=1'];
const COMPACTED = '2:c=1 3:a=2 4:b=2 5:d=1 6:e=1';

async function filledLog() {
  const rig = newRig();
  rig.disk.lockOpenFiles();
  const log = await rig.open();
  write(log, ...RECORDS);
  await log.flush();
  await settle();
  return { rig, log };
}

/** Each takes away the file that holds `offset`, and checks that it did. */
const CHANGES: Record<string, { offset: number; run: (rig: Rig, log: Log) => Promise<void> }> = {
  'compaction of one segment': {
    offset: 0,
    async run(_rig, log) {
      expect((await log.compact(OPTIONS)).kind).toBe('cleaned');
      expect(await contents(log)).toBe(COMPACTED);
    },
  },
  'compaction that joins two': {
    offset: 3,
    async run(rig, log) {
      log.reconfigure({ ...rig.config, segmentBytes: 460 });
      await log.compact(OPTIONS);
      expect([await contents(log), await rig.disk.sizeOf(fileOf(3))]).toEqual([COMPACTED, undefined]);
    },
  },
  retention: {
    offset: 0,
    async run(rig, log) {
      await log.advanceLogStartOffset(3);
      await log.applyRetention();
      expect(await rig.disk.sizeOf(fileOf(0))).toBeUndefined();
    },
  },
  truncation: {
    offset: 3,
    async run(_rig, log) {
      await log.truncateTo(2);
      write(log, 'x=1', 'y=1');
      expect(await contents(log)).toBe('0:a=1 1:b=1 2:x=1 3:y=1');
    },
  },
  deletion: {
    offset: 0,
    async run(rig, log) {
      await log.delete();
      expect([await rig.disk.list(FOLDER), await rig.disk.list('/data')]).toEqual([undefined, []]);
    },
  },
};

describe.each(Object.entries(CHANGES))('%s', (_name, { offset, run }) => {
  test('goes ahead under a reader that has stalled, whose fetch is cut off', async () => {
    const { rig, log } = await filledLog();
    const slice = await sliceAt(log, offset);
    await run(rig, log);
    expect(slice.isTruncated()).toBe(true);
    await expect(slice.readInto(Buffer.alloc(1), 0)).rejects.toMatchObject({ code: 'LOG_TRUNCATED' });
    slice.release();
    await rig.store.close();
    expect([rig.failures, rig.disk.counts.openFiles, rig.store.openFileCount]).toEqual([[], 0, 0]);
  });

  test('waits for a read that is under way', async () => {
    const { rig, log } = await filledLog();
    const slice = await sliceAt(log, offset);
    rig.holds = () => rig.held.length === 0;
    const read = Promise.allSettled([slice.readInto(Buffer.alloc(1), 0)]);
    await settle();
    const changed = run(rig, log);
    await settle();
    await rig.release();
    await changed;
    expect(await read).toMatchObject([{ reason: { code: 'LOG_TRUNCATED' } }]);
    expect(rig.failures).toEqual([]);
  });
});

test('a read that starts at any step of a compaction gets whole batches, and fails nothing', async () => {
  for (let step = 0, isStopped = true; isStopped; step++) {
    const { rig, log } = await filledLog();
    let callCount = 0;
    rig.holds = () => callCount++ === step;
    const compacted = log.compact(OPTIONS);
    await settle();
    isStopped = rig.held.length > 0;
    const read = bytesAt(log, 2, 0);
    await settle();
    await rig.release();
    expect(String(await read)).toContain('c');
    expect((await compacted).kind).toBe('cleaned');
    await assertSound(log);
  }
});
