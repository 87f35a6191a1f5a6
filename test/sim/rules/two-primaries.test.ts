/** A store with two primaries: a promoted replica beside the old primary, or an unrelated server. */
import { FetchMetadata, ForceRecovery } from '@highwater/metadata';
import { describe, expect, test } from 'vitest';
import type { ControllerNode } from '../index.ts';
import { SECOND_PRIMARY } from '../world/store.ts';
import { scenario, series, type Stage } from './stage.ts';

const TWO = { controllers: 2 };
const RECORDS = series('m', 100);

async function standbyOf({ sim, cluster, controller }: Stage): Promise<ControllerNode> {
  await sim.sleep(1_000);
  return cluster.controllers.find((other) => other !== controller) ?? expect.unreachable();
}

describe('One store decides', () => {
  test.each(['first', 'second'] as const)(
    'a replica that is promoted behind a partition decides nothing, and the %s primary can stay',
    (kept) =>
      scenario(TWO, async (stage) => {
        const { sim, cluster, controller, a, b, c, write, expectEverywhere } = stage;
        const standby = await standbyOf(stage);
        for (const far of [SECOND_PRIMARY, standby, c])
          sim.network.isolate(far, [cluster.store, controller, a, b]);
        cluster.store.addPrimary([standby]);
        await sim.sleep(15_000);
        await write(a, RECORDS);
        expect(standby.service?.whyNotReady()).toMatch(/brokers 1, 2 and controllers \d to report.* a copy/);

        sim.network.heal();
        await expectEverywhere(RECORDS);
        cluster.store.keepPrimary(kept);
        await sim.sleep(5_000);
        await cluster.createTopic('later');
        await expectEverywhere(RECORDS);
      })(),
  );

  test(
    'a copy waits for a controller that may be active elsewhere, though every broker reports, until it is forced',
    scenario(TWO, async (stage) => {
      const { sim, cluster, controller, a, write, expectEverywhere } = stage;
      const standby = await standbyOf(stage);
      controller.kill();
      cluster.store.addPrimary([standby]);
      cluster.store.keepPrimary('second');
      await sim.sleep(15_000);
      expect(standby.isActive).toBe(false);
      expect(standby.service?.whyNotReady()).toMatch(`waiting for controllers ${controller.id} to report`);
      await write(a, RECORDS);

      await sim.client.request(standby, ForceRecovery, {});
      await sim.until(() => standby.isActive);
      // The store is the original from now on.
      standby.kill();
      standby.start();
      await sim.until(() => standby.isActive);
      await expectEverywhere(RECORDS);
    }),
  );

  test(
    'a controller with another store says so and sends brokers on, until the other controller is gone',
    scenario(TWO, async (stage) => {
      const { sim, cluster, controller, a, c, write, expectEverywhere } = stage;
      const standby = await standbyOf(stage);
      cluster.store.addPrimary([standby], []);
      // For a while, broker C finds only the wrong controller.
      sim.network.isolate(c, [controller]);
      await sim.sleep(5_000);
      sim.network.heal();
      await write(a, RECORDS);
      await expectEverywhere(RECORDS);
      expect(standby.service?.whyNotReady()).toMatch(`controller ${controller.id} holds a lease too`);

      controller.kill();
      await sim.until(() => standby.isActive);
      controller.start();
      await sim.sleep(10_000);
      expect(controller.service?.whyNotReady()).toMatch(`controller ${standby.id} holds a lease too`);
      await expectEverywhere(RECORDS);
    }),
  );

  test(
    'reports that a partition held back, and delivers as it heals, do not count',
    scenario(TWO, async (stage) => {
      const { sim, cluster, controller, a, write, expectEverywhere } = stage;
      const standby = await standbyOf(stage);
      sim.network.isolate(standby, [controller]);
      cluster.store.addPrimary([standby], []);
      const held = sim.network.hold({ to: standby, api: FetchMetadata, kind: 'request' });
      sim.network.isolate(controller, cluster.brokers);
      await sim.sleep(6_000);
      for (const broker of cluster.brokers) sim.network.heal(broker);
      await sim.sleep(6_000);
      held.release();
      await sim.sleep(6_000);
      expect(sim.logs.matching(/now the active controller/, standby)).toEqual([]);
      await write(cluster.leader('t') ?? a, RECORDS);
      await expectEverywhere(RECORDS);
    }),
  );

  test(
    'brokers that reported one after another, and went back to the other controller, do not count',
    scenario(TWO, async (stage) => {
      const { sim, cluster, controller, a, write, expectEverywhere } = stage;
      const standby = await standbyOf(stage);
      sim.network.isolate(standby, [controller]);
      cluster.store.addPrimary([standby], []);
      for (const visitor of cluster.brokers) {
        sim.network.isolate(visitor, [controller]);
        await sim.sleep(6_000);
        sim.network.heal(visitor);
        sim.network.isolate(visitor, [standby]);
        await sim.sleep(6_000);
      }
      expect(sim.logs.matching(/now the active controller/, standby)).toEqual([]);
      await write(cluster.leader('t') ?? a, RECORDS);
      await expectEverywhere(RECORDS);
    }),
  );
});
