import { join } from 'node:path';
import { Admin, Producer } from '@highwater/client';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith, eventually, startHighwater } from '../support/index.ts';
import { mountExt4, requireMounts } from '../support/volume.ts';
import { numbers, PATIENT, readPartition } from './support.ts';

const PARTITIONS = [0, 1];
/** Enough for each partition to roll a segment. */
const VALUES = numbers(100, 24 * 1024);

describeWith(['kcat'], 'A loss of power under highwater dev', () => {
  requireMounts();

  test.each([1, 3])('loses no acknowledged record or commit, with brokers: %i', async (brokers) => {
    const volume = await mountExt4(64 * 2 ** 20);
    const options = { brokers, settings: { 'offsets.topic.num.partitions': 1 } };
    const before = await startHighwater({ ...options, dataDir: join(volume.path, 'data') });
    onTestFinished(() => before.kill());
    const admin = new Admin({ bootstrap: before.bootstrap });
    const producer = new Producer({ bootstrap: before.bootstrap });
    await admin.createTopic({ name: 'orders', partitions: PARTITIONS.length });
    for (const value of VALUES)
      await Promise.all(PARTITIONS.map((partition) => producer.send('orders', { partition, value })));
    await admin.alterGroupOffsets('billing', [{ topic: 'orders', to: { offset: 42 } }]);
    // The last thing before the cut is the first record of a new topic, whose folder and file are new too.
    const posted = await fetch(`${before.httpUrl}/v1/topics/fresh/records`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ records: [{ partition: 0, value: 7 }] }),
    });
    expect(posted.status).toBe(200);
    await before.kill();
    const restored = await volume.afterPowerCut();
    await Promise.all([admin.close(), producer.close()]);

    const after = await startHighwater({ ...options, dataDir: join(restored.path, 'data') });
    onTestFinished(() => after.kill());
    const reader = new Admin({ bootstrap: after.bootstrap });
    onTestFinished(() => reader.close());
    await eventually(async () => {
      const ends = [
        ...(await reader.listOffsets('orders', 'latest')),
        ...(await reader.listOffsets('fresh', 'latest', { partitions: [0] })),
      ];
      expect(ends.map(({ offset }) => offset)).toEqual([VALUES.length, VALUES.length, 1]);
    }, PATIENT);
    for (const partition of PARTITIONS)
      expect((await readPartition(after.bootstrap, 'orders', partition)).join() === VALUES.join()).toBe(true);
    expect(await readPartition(after.bootstrap, 'fresh')).toEqual(['7']);
    expect(await reader.listGroupOffsets('billing')).toMatchObject([{ offset: 42 }, { offset: 42 }]);
  });
});
