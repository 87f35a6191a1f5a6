/** Controllers that pause or die, and a store that stops, goes back in time or is emptied. */
import { ForceRecovery } from '@highwater/metadata';
import { describe, expect, test } from 'vitest';
import type { SimCluster } from '../index.ts';
import { ackedAt, scenario, series, SHORT_LAG, type Stage } from './stage.ts';

const METADATA_SYNC = { operation: 'sync', path: /metadata/ } as const;
const RESTORED = /restored the store/;

describe('Paused controllers are harmless', () => {
  /** Lets a script catch the next change on its way from a controller to the store. */
  const wire: { intercept?: (deliver: () => void) => void } = {};
  function tapStore({ store }: SimCluster) {
    const connect = store.connect.bind(store);
    store.connect = (process) => {
      const connection = connect(process);
      const append = async (...args: Parameters<typeof connection.append>) => {
        const { intercept } = wire;
        wire.intercept = undefined;
        if (intercept) await new Promise<void>(intercept);
        return connection.append(...args);
      };
      return { ...connection, append };
    };
  }

  test(
    'a decision that reaches the store after another controller took over has no effect',
    scenario(
      { controllers: 2, beforeStart: tapStore },
      async ({ sim, cluster, controller, a, b, write, untilLeader, expectEverywhere }) => {
        await sim.sleep(1_000);
        let deliver;
        wire.intercept = (held) => (deliver = held);
        a.kill();
        await sim.until(() => deliver);
        controller.pause();
        await untilLeader(b);
        await write(b, ['m']);
        await sim.until(() => cluster.partition('t').hasRecords);
        const stored = await cluster.store.position();

        deliver();
        controller.resume();
        await sim.sleep(1_000);
        expect(await cluster.store.position()).toEqual(stored);
        a.start();
        await expectEverywhere(['m']);
      },
    ),
  );

  test(
    'one that wakes to a store rolled back to where it paused does not fork the history',
    scenario(
      { controllers: 2 },
      async ({ sim, cluster, controller, a, b, write, untilLeader, expectEverywhere }) => {
        await sim.sleep(1_000);
        controller.pause();
        const backup = cluster.store.snapshot();
        a.kill();
        await untilLeader(b);
        await write(b, ['m']);
        await cluster.createTopic('later', { replicas: [[b.id]] });
        cluster.activeController.kill();
        cluster.store.rollback(backup);

        controller.resume();
        await sim.sleep(1_000);
        a.start();
        await expectEverywhere(['m']);
        expect(cluster.leader('t')?.id).toBe(b.id);
        expect(controller.service.metadata.cluster.topicsByName.has('later')).toBe(true);
      },
    ),
  );
});

describe('Serve without a controller', () => {
  const outage = (begin: (stage: Stage) => void, end: (stage: Stage) => void) =>
    scenario(SHORT_LAG, async (stage) => {
      const { sim, a, c, partition, send, write, read, expectEverywhere } = stage;
      const before = partition();
      begin(stage);
      await sim.sleep(10_000);
      await write(a, ['during']);

      c.kill();
      const waiting = send(a, ['waiting']);
      await sim.sleep(10_000);
      expect(partition()).toEqual(before);
      expect(waiting.reply).toBeUndefined();
      expect(await read(a)).toEqual(['during']);

      end(stage);
      expect(await waiting.done).toEqual(ackedAt(1));
      c.start();
      await expectEverywhere(['during', 'waiting']);
    });

  test(
    'while the store is down, writes go on until a member fails, and nothing is decided',
    outage(
      ({ cluster }) => cluster.store.stop(),
      ({ cluster }) => cluster.store.start(),
    ),
  );
  test(
    'the same holds while every controller is down',
    outage(
      ({ controller }) => controller.kill(),
      ({ controller }) => controller.start(),
    ),
  );
});

describe('Sync before acting', () => {
  test(
    'a controller tells nobody of a change that is not on its own disk',
    scenario(async ({ sim, controller, a, b, partition, untilLeader }) => {
      await sim.sleep(1_000);
      const syncs = controller.holdDisk(METADATA_SYNC);
      a.kill();
      await sim.until(() => syncs.count > 0);
      await sim.sleep(1_000);
      expect(partition().leader).toBe(a.id);
      syncs.release();
      await untilLeader(b);
    }),
  );

  test(
    'a leader counts a removal only once that is on its own disk',
    scenario(SHORT_LAG, async ({ sim, a, c, partition, send, stall }) => {
      const syncs = a.holdDisk(METADATA_SYNC);
      stall(c);
      const m = send(a, ['m']);
      await sim.until(() => !partition().isr.includes(c.id));
      await sim.sleep(2_000);
      expect(m.reply).toBeUndefined();
      syncs.release();
      expect(await m.done).toEqual(ackedAt(0));
    }),
  );

  test(
    'a standby keeps a copy on its own disk',
    scenario({ controllers: 2 }, async ({ sim, cluster, controller }) => {
      const standby = cluster.controllers.find((other) => other !== controller);
      await sim.sleep(1_000);
      cluster.store.stop();
      controller.kill();
      standby.powerCut();
      standby.start();
      await sim.until(() => standby.service);
      expect(standby.service.metadata.cluster.topicsByName.has('t')).toBe(true);
    }),
  );
});

describe('Rollbacks are noticed', () => {
  /** C is next in line and lacks records. The store and the controller forget that it left the ISR, and A dies. */
  async function forgetThatCLeft({ sim, cluster, controller, a, b, c, write, untilIsr }: Stage) {
    await sim.sleep(1_000);
    const backup = cluster.store.snapshot();
    sim.network.isolate(c);
    await untilIsr(a, b);
    await write(a, series('m', 100));
    controller.wipe();
    a.kill();
    cluster.store.rollback(backup);
    sim.network.heal();
    controller.start();
    await sim.sleep(15_000);
    expect(controller.isActive).toBe(false);
    expect(sim.logs.matching(/waiting for brokers 1 to report/)).toHaveLength(1);
  }

  test(
    'nothing is decided until every broker has reported, and the newest copy is restored',
    scenario({ replicas: [1, 3, 2] }, async (stage) => {
      await forgetThatCLeft(stage);
      stage.a.start();
      await stage.expectEverywhere(series('m', 100));
      expect(stage.sim.logs.matching(RESTORED)).toHaveLength(1);
    }),
  );

  test(
    'an operator can end the wait, and leader epochs then jump',
    scenario({ replicas: [1, 3, 2] }, async (stage) => {
      const { sim, controller, a, b, partition, untilLeader, expectEverywhere } = stage;
      await forgetThatCLeft(stage);
      expect(await sim.client.request(controller, ForceRecovery, {})).toMatchObject({
        silentBrokerIds: [a.id],
      });
      await untilLeader(b);
      expect(partition().leaderEpoch).toBeGreaterThan(1_000);
      a.start();
      await expectEverywhere(series('m', 100));
    }),
  );
});

describe('Copies before logs', () => {
  test(
    'a committed record survives an emptied store, though another log ranks higher',
    scenario(
      async ({
        sim,
        cluster,
        controller,
        a,
        b,
        c,
        write,
        stall,
        handTo,
        untilLeader,
        untilHighWatermark,
        expectEverywhere,
      }) => {
        const stalled = stall(a, b, c);
        await write(a, ['x'], { acks: 1 });
        await handTo(b);
        await write(b, ['y'], { acks: 1 });
        b.kill();
        await untilLeader(a);
        stalled.release();
        await untilHighWatermark(1, a, c);

        controller.wipe();
        cluster.store.flush();
        const returning = stall(b);
        await cluster.start();
        await sim.sleep(2_000);
        expect(b.log('t').lastBatchEpoch).toBeGreaterThan(a.log('t').lastBatchEpoch);
        expect(cluster.leader('t')?.id).toBe(a.id);
        returning.release();
        await expectEverywhere(['x']);
      },
    ),
  );
});

describe('Empty is not new', () => {
  const emptyingUnderLoad = (alsoLose: (stage: Stage) => void) =>
    scenario(async (stage) => {
      const { sim, cluster, a, partition, load, expectEverywhere } = stage;
      const [{ clusterId }, before] = [cluster.metadata, partition()];
      const writes = await load(a, 20);
      await sim.until(() => writes.acked.length > 10);
      cluster.store.flush();
      alsoLose(stage);
      await sim.until(() => sim.logs.matching(RESTORED).length > 0, 10_000);
      await cluster.createTopic('later');
      expect(await writes.stop()).toEqual(writes.acked);
      expect([cluster.metadata.clusterId, partition()]).toEqual([
        clusterId,
        { ...before, hasRecords: expect.any(Boolean) },
      ]);
      await expectEverywhere(writes.acked);
    });

  test(
    'a store that is emptied under load is restored, and no write fails',
    emptyingUnderLoad(() => undefined),
  );

  test(
    "a blank controller on an empty store adopts the brokers' cluster",
    emptyingUnderLoad(({ controller }) => {
      controller.wipe();
      controller.start();
    }),
  );

  test(
    'a broker keeps the records of a topic that the metadata has lost',
    scenario(async ({ sim, cluster, controller, a, b, c }) => {
      await Promise.all([b.stop(), c.stop()]);
      const backup = cluster.store.snapshot();
      await cluster.createTopic('lost', { replicas: [[a.id]] });
      await sim.client.produce(a, 'lost', ['m']);
      const [segment] = await a.segments('lost');
      await a.stop();

      cluster.invariants.allow();
      controller.wipe();
      cluster.store.rollback(backup);
      for (const node of [controller, b, c]) node.start();
      await sim.until(() => b.isReady && c.isReady);
      await cluster.start();
      await sim.sleep(1_000);
      expect(a.service.metadata.cluster.topicsByName.has('lost')).toBe(false);
      expect((await a.inspect((disk) => disk.sizeOf(segment))) ?? 0).toBeGreaterThan(0);
    }),
  );
});
