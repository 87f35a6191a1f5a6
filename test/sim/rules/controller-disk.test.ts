import { expect, test } from 'vitest';
import { scenario } from './stage.ts';

test(
  'a controller whose disk hangs leaves the lease to the standby, and follows it once the disk answers',
  scenario(
    { controllers: 2 },
    async ({ sim, cluster, controller, a, b, write, untilLeader, expectEverywhere }) => {
      await sim.sleep(1_000);
      const hung = controller.holdDisk({ operation: 'sync', path: /metadata/ });
      a.kill();
      await untilLeader(b);
      await write(b, ['m']);
      expect(controller.service?.whyNotReady()).toContain('its disk does not answer');

      hung.release();
      a.start();
      await expectEverywhere(['m']);
      await sim.until(() => controller.service?.whyNotReady() === undefined);
      expect(cluster.activeController).not.toBe(controller);
    },
  ),
);
