/** Brokers that run and send heartbeats, yet cannot do their work; and leaders that nobody can hear. */
import { OFFSETS_TOPIC } from '@highwater/metadata';
import { ErrorCode, OffsetFetch } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { GROUP_ID } from '../groups/member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from '../groups/offsets-topic.ts';
import { refused, scenario, SHORT_LAG, type Stage } from './stage.ts';

const SESSION_MS = 3_000;
const REBALANCING = { settings: { 'auto.leader.rebalance.enable': 'true' } };

const isFenced = ({ controller }: Stage, id: number) =>
  controller.service.metadata.cluster.brokers.get(id).fenced;

describe('Stuck brokers are fenced', () => {
  test(
    'a broker whose syncs hang is given a leadership, loses it, and returns with its disk',
    scenario(async (stage) => {
      const { sim, a, b, c, write, untilIsr, expectEverywhere } = stage;
      await write(a, ['before']);
      const syncs = b.holdDisk({ operation: 'sync' });
      await a.stop();
      a.start();
      await sim.until(() => isFenced(stage, b.id), 3 * SESSION_MS);
      await untilIsr(a, c);
      await write(c, ['after']);
      syncs.release();
      await expectEverywhere(['before', 'after']);
    }),
  );

  test(
    "so is a leader whose partitions' syncs hang while no metadata changes",
    scenario({ topicSettings: { 'flush.messages': '1' } }, async ({ a, b, send, write, untilLeader }) => {
      a.holdDisk({ operation: 'sync', path: /partitions/ });
      send(a, ['stuck']);
      await untilLeader(b);
      await write(b, ['after']);
    }),
  );

  test(
    'and one that the metadata does not reach',
    scenario(async (stage) => {
      const { sim, a, b, c, write, hideMetadataFrom, untilIsr } = stage;
      hideMetadataFrom(b);
      await a.stop();
      a.start();
      await sim.until(() => isFenced(stage, b.id), 4 * SESSION_MS);
      await untilIsr(a, c);
      await write(c, ['after']);
    }),
  );

  test(
    'the last broker is not, and goes on serving reads',
    scenario({ replicas: [1] }, async ({ sim, a, b, c, send, write, read }) => {
      await Promise.all([b.stop(), c.stop()]);
      await write(a, ['before']);
      a.holdDisk({ operation: 'sync', path: /partitions/ });
      send(a, ['stuck']);
      await sim.sleep(5 * SESSION_MS);
      expect(await read(a)).toEqual(['before']);
    }),
  );
});

describe('Unreachable leaders are replaced', () => {
  test.each([
    ['before it has dropped them', REBALANCING],
    ['after it has dropped them', SHORT_LAG],
  ])('a follower takes over from a leader that no follower reaches, %s', (_, setup) =>
    scenario(setup, async ({ sim, cluster, a, b, c, send, write, partition, expectEverywhere }) => {
      await write(a, ['before']);
      for (const follower of [b, c]) sim.network.cut(follower, a);
      // The followers' last fetches are still waiting, and the answers get through.
      send(a, ['unacknowledged']);
      await sim.until(() => ![undefined, a].includes(cluster.leader('t')), 3 * SESSION_MS);
      const heir = cluster.leader('t');
      await sim.until(() => partition().isr.length > 1);
      await write(heir, ['after']);
      const { leaderEpoch } = partition();
      await sim.sleep(40_000);
      expect(partition().leaderEpoch).toBe(leaderEpoch);
      sim.network.heal();
      await expectEverywhere(['before', 'unacknowledged', 'after']);
    })(),
  );

  test(
    'one follower that cannot reach it is only dropped',
    scenario(SHORT_LAG, async ({ sim, a, c, write, partition }) => {
      sim.network.cut(c, a);
      await write(a, ['m']);
      await sim.sleep(20_000);
      expect(partition()).toMatchObject({ leader: a.id, leaderEpoch: 0 });
    }),
  );

  test(
    'leadership comes to rest when no broker reaches another',
    scenario(async ({ sim, a, b, c, partition }) => {
      sim.network.isolate(a, [b, c]);
      sim.network.isolate(b, [c]);
      await sim.sleep(30_000);
      const { leaderEpoch } = partition();
      await sim.sleep(30_000);
      expect(partition().leaderEpoch).toBe(leaderEpoch);
    }),
  );
});

describe('Cut-off leaders fall silent', () => {
  test(
    'a leader that was replaced unawares gives no end offset, takes no record and coordinates no group',
    scenario({ settings: GROUP_SETTINGS }, async ({ sim, cluster, a, write, send, handTo }) => {
      const coordinator = await awaitCoordinator(sim, cluster);
      if (coordinator !== a) await handTo(coordinator);
      await write(coordinator, ['m']);
      sim.network.isolate(coordinator);
      await sim.sleep(SESSION_MS + 100);
      expect(coordinator.replica(OFFSETS_TOPIC).leadership).toBeDefined();

      const NOT_LEADER = ErrorCode.NOT_LEADER_OR_FOLLOWER;
      expect(await sim.client.listOffset(coordinator, 't')).toMatchObject({ errorCode: NOT_LEADER });
      expect(await send(coordinator, ['lost'], { acks: 1 }).done).toEqual(refused(NOT_LEADER));
      const { groups } = await sim.client.request(coordinator, OffsetFetch, {
        groups: [{ groupId: GROUP_ID }],
      });
      expect(groups[0].errorCode).toBe(ErrorCode.NOT_COORDINATOR);
    }),
  );

  test(
    'without a controller, an idle leader goes on while a follower does, and again after a gap',
    scenario(async ({ sim, a, b, c, controller, write, read }) => {
      await write(a, ['m']);
      controller.kill();
      c.kill();
      await sim.sleep(5 * SESSION_MS);
      expect(await read(a)).toEqual(['m']);
      sim.network.isolate(b);
      await sim.sleep(SESSION_MS + 100);
      expect((await sim.client.fetch(a, 't')).errorCode).toBe(ErrorCode.NOT_LEADER_OR_FOLLOWER);
      sim.network.heal();
      await sim.sleep(SESSION_MS);
      expect(await read(a)).toEqual(['m']);
    }),
  );

  test(
    'a lone replica has no rival, and needs no controller',
    scenario({ replicas: [1] }, async ({ sim, a, controller, write }) => {
      controller.kill();
      await sim.sleep(5 * SESSION_MS);
      await write(a, ['m']);
    }),
  );
});
