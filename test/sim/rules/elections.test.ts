/** Who leads after a failure, and who may not. */
import { NO_LEADER } from '@highwater/metadata';
import { describe, expect, test } from 'vitest';
import { NEVER_SYNCED, scenario, series, type Stage } from './stage.ts';

const POSSIBLE_LOSS = /possible loss/;

/** C stops and misses `m`, then B stops. A leads alone, and B is the other complete replica. */
async function leaveAAlone({ a, b, c, write, untilIsr }: Stage) {
  await c.stop();
  await write(a, ['m']);
  await b.stop();
  await untilIsr(a);
}

/** After it, a power cut leaves a shorter log, which looks sound, and not a missing one, which does not. */
async function writeSynced({ cluster, a, write }: Stage) {
  await write(a, ['synced']);
  await Promise.all(cluster.brokers.map((broker) => broker.log('t').flush()));
}

async function expectNoLeader({ sim, controller }: Stage) {
  await sim.sleep(4_000);
  expect(controller.service.metadata.cluster.topicsByName.get('t').partitions[0].leader).toBe(NO_LEADER);
}

describe('Complete leaders only', () => {
  test(
    'the next member in the assignment takes over, under a new epoch',
    scenario({ replicas: [1, 3, 2] }, async ({ sim, a, b, c, partition }) => {
      a.kill();
      await sim.until(() => partition().leader !== a.id, 1_000);
      expect(partition()).toMatchObject({ leader: c.id, leaderEpoch: 1, isr: [c.id, b.id] });
    }),
  );

  test(
    'a partition stays offline rather than follow a replica that lacks records',
    scenario(async (stage) => {
      const { a, b, c, untilLeader, expectEverywhere } = stage;
      await leaveAAlone(stage);
      await a.stop();
      c.start();
      await expectNoLeader(stage);
      b.start();
      await untilLeader(b);
      a.start();
      await expectEverywhere(['m']);
    }),
  );

  test(
    'an unclean election is opt-in, and the winner alone decides what the log holds',
    scenario({ topicSettings: { 'unclean.leader.election.enable': 'true' } }, async (stage) => {
      const { sim, cluster, a, c, partition, untilLeader, expectEverywhere } = stage;
      cluster.invariants.allow();
      await leaveAAlone(stage);
      await a.stop();
      c.start();
      await untilLeader(c);
      expect(partition()).toMatchObject({ isr: [c.id], elr: [] });
      expect(sim.logs.matching(POSSIBLE_LOSS)).toHaveLength(1);
      await cluster.start();
      await expectEverywhere([]);
    }),
  );
});

describe('New process, new epoch', () => {
  test(
    'a leader that is back from a power cut within its session does not resume',
    scenario(async ({ sim, cluster, a, b, write, untilLeader, expectEverywhere }) => {
      const { brokerEpoch } = cluster.metadata.brokers.get(a.id);
      await write(a, ['m']);
      a.powerCut();
      a.start();
      await sim.until(() => a.replica('t')?.leadership ?? a.replica('t')?.following);
      expect(a.replica('t').leadership).toBeUndefined();
      expect(cluster.metadata.brokers.get(a.id).brokerEpoch).toBeGreaterThan(brokerEpoch);
      await untilLeader(b);
      await expectEverywhere(['m']);
    }),
  );

  test(
    'a second broker with the id of a running one is refused by name',
    scenario(async ({ sim, cluster, a, partition, write }) => {
      const before = partition();
      const twin = cluster.addBroker(a.id);
      twin.start();
      await sim.until(() => twin.failure ?? twin.isReady);
      expect(twin.failure?.message).toBe('Broker id 1 is taken by the running broker at b1:9092');
      expect(partition()).toEqual(before);
      await write(a, ['m']);
    }),
  );

  test(
    "a broker with another cluster's data is refused by name, and keeps it",
    scenario(async ({ sim, cluster, controller, a, b, c, write }) => {
      const { clusterId } = cluster.metadata;
      await write(a, ['m']);
      const [segment] = await a.segments('t');
      await a.stop();
      cluster.invariants.allow();
      for (const node of [controller, b, c]) node.wipe();
      cluster.store.flush();
      for (const node of [controller, b]) node.start();
      await sim.until(() => b.isReady);
      await cluster.createTopic('other', { replicas: [[b.id]] });

      a.start();
      await sim.until(() => a.failure ?? a.isReady);
      expect(a.failure?.message).toContain(`belongs to cluster ${clusterId}`);
      expect((await a.inspect((disk) => disk.sizeOf(segment))) ?? 0).toBeGreaterThan(0);
    }),
  );
});

describe('Eligible replicas', () => {
  test(
    'the last replica standing loses power, and the one that left before it leads',
    scenario(async ({ sim, a, b, c, partition, write, untilIsr, untilLeader, expectEverywhere }) => {
      sim.network.isolate(c);
      await untilIsr(a, b);
      await write(a, ['m']);
      sim.network.isolate(b);
      await untilIsr(a);
      a.powerCut();
      expect(await a.values('t')).toEqual([]);
      a.start();
      await sim.until(() => a.isReady);
      expect(partition()).toMatchObject({ leader: NO_LEADER, elr: [b.id] });

      sim.network.heal();
      await untilLeader(b);
      await expectEverywhere(['m']);
      expect(sim.logs.matching(POSSIBLE_LOSS)).toEqual([]);
    }),
  );

  test(
    'a replica stops being eligible once records can be committed without it',
    scenario(async (stage) => {
      const { a, b, c, partition, write, untilIsr } = stage;
      await leaveAAlone(stage);
      expect(partition().elr).toEqual([b.id]);
      c.start();
      await untilIsr(a, c);
      await write(a, ['without B']);
      expect(partition().elr).toEqual([]);
    }),
  );
});

describe('Clean-shutdown marker', () => {
  /** A is the last to go, in the way that `end` says, and the first to return. It must wait for B. */
  const returningIncomplete = (end: (stage: Stage) => Promise<void> | void) =>
    scenario(NEVER_SYNCED, async (stage) => {
      const { sim, a, b, c, untilLeader, expectEverywhere } = stage;
      await writeSynced(stage);
      await leaveAAlone(stage);
      await end(stage);
      expect(await a.values('t')).not.toContain('m');
      a.start();
      await sim.until(() => a.isReady);
      await expectNoLeader(stage);
      b.start();
      c.start();
      await untilLeader(b);
      await expectEverywhere(['synced', 'm']);
    });

  test(
    'a broker that stopped cleanly leads again by itself',
    scenario(async (stage) => {
      const { a, untilLeader } = stage;
      await leaveAAlone(stage);
      await a.stop();
      a.powerCut();
      a.start();
      await untilLeader(a);
      expect(await a.values('t')).toEqual(['m']);
    }),
  );

  test(
    'one that lost power does not',
    returningIncomplete(({ a }) => a.powerCut()),
  );

  test(
    'nor one that lost power while it was syncing its logs to stop',
    returningIncomplete(async ({ sim, a }) => {
      const syncs = a.holdDisk({ operation: 'sync', path: /partitions/ });
      const stopped = a.stop();
      await sim.until(() => syncs.count > 0);
      await sim.sleep(1_000);
      a.powerCut();
      syncs.release();
      await stopped;
    }),
  );

  test(
    'nor one with a new disk',
    returningIncomplete(async ({ a }) => {
      await a.stop();
      a.wipe();
    }),
  );

  test(
    "nor one whose partition's folder is gone",
    returningIncomplete(async ({ a }) => {
      await a.stop();
      await a.disk.remove(a.folder('t'));
    }),
  );
});

describe('Longest log last', () => {
  // With this minimum, every replica is a candidate whichever is fenced first.
  const ALL_NEEDED = { topicSettings: { 'min.insync.replicas': '3' } };

  test('after all lose power, the one that kept its log leads, in whatever order they return', async () => {
    for (const order of ['abc', 'acb', 'bac', 'bca', 'cab', 'cba']) {
      await scenario(ALL_NEEDED, async (stage) => {
        const { sim, a, b, c, write, untilLeader, expectEverywhere } = stage;
        await writeSynced(stage);
        await write(a, ['m']);
        a.powerCut();
        b.powerCut();
        c.powerCut('none');
        for (const name of order) {
          await expectNoLeader(stage);
          stage[name].start();
        }
        await untilLeader(c);
        await expectEverywhere(['synced', 'm']);
        expect(sim.logs.matching(POSSIBLE_LOSS)).toHaveLength(1);
      })();
    }
  });

  test(
    'a later epoch outranks a longer log',
    scenario(ALL_NEEDED, async (stage) => {
      const { cluster, a, b, c, write, stall, handTo, expectEverywhere } = stage;
      const stalled = stall(a, b, c);
      await write(a, series('old', 5), { acks: 1 });
      await handTo(b);
      await write(b, ['new'], { acks: 1 });
      for (const broker of cluster.brokers) broker.kill();
      await expectNoLeader(stage);
      stalled.release();
      await cluster.start();
      await expectEverywhere(['new']);
    }),
  );
});

describe('Hand over first', () => {
  test(
    'a leader that is told to stop is replaced while it still runs',
    scenario(async ({ a, b, write, untilLeader }) => {
      await write(a, ['m']);
      const syncs = a.holdDisk({ operation: 'sync', path: /partitions/ });
      const stopped = a.stop();
      await untilLeader(b);
      await write(b, ['after']);
      expect(a.isRunning).toBe(true);
      syncs.release();
      await stopped;
    }),
  );

  test(
    'a rolling restart never waits for a broker to be missed',
    scenario(async ({ sim, cluster, a, b, c, write, untilIsr, expectEverywhere }) => {
      for (const broker of cluster.brokers) {
        await broker.stop();
        await untilIsr(...cluster.brokers.filter((other) => other !== broker));
        await write(cluster.leader('t'), [broker.name]);
        broker.start();
        await untilIsr(a, b, c);
      }
      await expectEverywhere(['b1', 'b2', 'b3']);
      expect(sim.logs.matching(/broker fenced/)).toEqual([]);
    }),
  );
});

describe('Preferred leader', () => {
  test(
    'leadership returns to the first replica, once that has caught up',
    scenario(
      { settings: { 'auto.leader.rebalance.enable': 'true' } },
      async ({ sim, cluster, a, b, write, stall, untilLeader, expectEverywhere }) => {
        await a.stop();
        await untilLeader(b);
        await write(b, ['m']);
        const stalled = stall(a);
        a.start();
        await sim.sleep(20_000);
        expect(cluster.leader('t')?.id).toBe(b.id);

        stalled.release();
        await untilLeader(a);
        await expectEverywhere(['m']);
      },
    ),
  );
});
