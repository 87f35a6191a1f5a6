/** With default settings, an acknowledgement at acks=all outlasts the loss of power of any one machine. */
import { describe, expect, test } from 'vitest';
import type { SimCluster } from '../index.ts';
import { NEVER_SYNCED, scenario, type Stage } from './stage.ts';

const sharedBy = (...ids: number[]) => ({
  beforeStart: (cluster: SimCluster) => ids.forEach((id) => (cluster.broker(id).machineId = 'shared')),
});

const flushedOffsets = ({ cluster }: Stage) => cluster.brokers.map((broker) => broker.log('t').flushedOffset);

describe('One machine syncs', () => {
  test(
    'replicas that share a machine lose nothing with its power',
    scenario(sharedBy(1, 2, 3), async ({ cluster, a, write, expectEverywhere }) => {
      await write(a, ['m']);
      for (const broker of cluster.brokers) broker.powerCut();
      await cluster.start();
      await expectEverywhere(['m']);
    }),
  );

  test(
    'a write that waits for the last replica elsewhere waits for the sync once that has left',
    scenario(sharedBy(1, 2), async ({ sim, a, b, c, send, untilIsr }) => {
      const syncs = [a, b].map((broker) => broker.holdDisk({ operation: 'sync', path: /partitions/ }));
      c.kill();
      const sending = send(a, ['m']);
      await untilIsr(a, b);
      await sim.sleep(1_000);
      expect(sending.reply).toBeUndefined();
      for (const hold of syncs) hold.release();
      expect(await sending.done).toMatchObject({ errorCode: 0 });
    }),
  );

  test(
    'with one replica, a record can be read as soon as it is acknowledged at acks=1',
    scenario({ replicas: [1] }, async ({ a, write }) => {
      a.diskLatencyMs = 50;
      await write(a, ['m'], { acks: 1 });
      expect(a.log('t').highWatermark).toBe(1);
    }),
  );

  test.each([
    ['one of them is on another machine', sharedBy(1, 2)],
    ['flush.messages is set', { ...sharedBy(1, 2, 3), ...NEVER_SYNCED }],
  ])('nothing is synced while %s', (_, setup) =>
    scenario(setup, async (stage) => {
      await stage.write(stage.a, ['m']);
      expect(flushedOffsets(stage)).toEqual([0, 0, 0]);
    })(),
  );
});
