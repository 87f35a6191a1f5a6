/** How followers leave and join the ISR. */
import { AlterPartition } from '@highwater/metadata';
import { ErrorCode, Fetch } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { ackedAt, LAG_MS, scenario, series, SHORT_LAG, type Stage } from './stage.ts';

/** C misses `m` for too long, and is left running outside the ISR until the result is released. */
async function evictC({ a, b, c, write, stall, untilIsr }: Stage) {
  const stalled = stall(c);
  await write(a, ['m']);
  await untilIsr(a, b);
  return stalled;
}

describe('Compare and set', () => {
  test(
    'a leader that wakes up deposed can neither shrink the ISR nor acknowledge',
    scenario(
      SHORT_LAG,
      async ({ sim, a, b, partition, send, write, hideMetadataFrom, untilLeader, expectEverywhere }) => {
        const hidden = hideMetadataFrom(a);
        a.pause();
        await untilLeader(b);
        await write(b, ['y']);
        const elected = partition();
        const answers = sim.network.watch({ to: a, api: AlterPartition });
        a.resume();
        const x = send(a, ['x']);
        await sim.until(() => answers.count > 1);
        expect(partition()).toEqual({ ...elected, hasRecords: expect.any(Boolean) });
        expect(x.reply?.errorCode).not.toBe(ErrorCode.NONE);

        hidden.release();
        await expectEverywhere(['y']);
      },
    ),
  );

  test(
    'a delayed copy of an old proposal changes nothing',
    scenario(SHORT_LAG, async (stage) => {
      const { sim, a, b, c, partition, untilIsr } = stage;
      const firstTry = sim.network.hold({ api: AlterPartition, kind: 'request', count: 1 });
      (await evictC(stage)).release();
      await untilIsr(a, b, c);
      const rejoined = partition();
      expect(firstTry.count).toBe(1);
      firstTry.release();
      await sim.sleep(1_000);
      expect(partition()).toEqual({ ...rejoined, hasRecords: expect.any(Boolean) });
    }),
  );
});

describe('Larger set', () => {
  test(
    'a removal counts only once it is confirmed',
    scenario(SHORT_LAG, async ({ sim, a, c, send, stall }) => {
      const proposals = sim.network.hold({ api: AlterPartition });
      stall(c);
      const m = send(a, ['m']);
      await sim.until(() => proposals.count > 2);
      expect(m.reply).toBeUndefined();

      proposals.release();
      expect(await m.done).toEqual(ackedAt(0));
    }),
  );

  test(
    'an addition counts before the leader hears that it was granted',
    scenario(SHORT_LAG, async (stage) => {
      const { sim, a, b, c, partition, send, stall, hideMetadataFrom, untilLeader } = stage;
      const evicted = await evictC(stage);
      hideMetadataFrom(a);
      evicted.release();
      await sim.until(() => partition().isr.includes(c.id));
      stall(c);
      const unacked = send(a, ['unacked']);
      await sim.sleep(3 * LAG_MS);
      expect(unacked.reply).toBeUndefined();

      a.kill();
      b.kill();
      await untilLeader(c);
      expect(await c.values('t')).toEqual(['m']);
    }),
  );
});

describe('Lag is time', () => {
  test(
    'under steady writes, a follower that is always one fetch behind stays',
    scenario(SHORT_LAG, async ({ sim, a, partition, load }) => {
      const before = partition();
      sim.network.meanLatencyMs = 60;
      const writes = await load(a, 15, { acks: 1 });
      await sim.sleep(2 * LAG_MS);
      await writes.stop();
      expect(partition()).toEqual({ ...before, hasRecords: expect.any(Boolean) });
    }),
  );

  test(
    'a burst evicts nobody',
    scenario(SHORT_LAG, async ({ sim, a, c, partition, write, stall, expectEverywhere }) => {
      const before = partition();
      const burst = series('m', 5_000);
      await sim.sleep(2 * LAG_MS);
      const stalled = stall(c);
      await write(a, burst, { acks: 1 });
      await sim.sleep(0.6 * LAG_MS);
      stalled.release();
      await expectEverywhere(burst);
      expect(partition()).toEqual({ ...before, hasRecords: expect.any(Boolean) });
    }),
  );

  test(
    'a stuck follower leaves within one and a half times the limit, and returns',
    scenario(SHORT_LAG, async (stage) => {
      const { sim, a, write, expectEverywhere } = stage;
      await write(a, ['before']);
      const stuckAtMs = sim.nowMs;
      const stalled = await evictC(stage);
      expect(sim.nowMs - stuckAtMs).toBeGreaterThan(LAG_MS);
      expect(sim.nowMs - stuckAtMs).toBeLessThan(1.5 * LAG_MS);
      stalled.release();
      await expectEverywhere(['before', 'm']);
    }),
  );

  test(
    'a slow follower leaves although it keeps fetching, and returns when writes ease',
    scenario(SHORT_LAG, async ({ sim, a, b, c, load, untilIsr, expectEverywhere }) => {
      await c.stop();
      c.settings.set('replica.fetch.max.bytes', '1');
      c.start();
      await untilIsr(a, b, c);
      sim.network.meanLatencyMs = 40;
      const writes = await load(a, 20, { acks: 1 });
      await untilIsr(a, b);
      expect(c.log('t').logEndOffset).toBeGreaterThan(10);
      await expectEverywhere(await writes.stop());
    }),
  );

  test(
    'on an idle partition, only fencing removes a follower',
    scenario(SHORT_LAG, async ({ sim, a, b, c, partition, write, stall, untilIsr }) => {
      await write(a, ['m']);
      stall(c);
      await sim.sleep(5 * LAG_MS);
      expect(partition().isr).toEqual([a.id, b.id, c.id]);
      c.kill();
      await untilIsr(a, b);
    }),
  );
});

describe('Complete to join', () => {
  test(
    "reaching a new leader's lagging high watermark is not enough",
    scenario(
      async ({
        sim,
        cluster,
        a,
        b,
        c,
        partition,
        write,
        untilLeader,
        untilHighWatermark,
        expectEverywhere,
      }) => {
        await write(a, series('old', 5));
        await untilHighWatermark(5, b, c);
        await c.stop();
        await write(a, series('new', 5));
        a.kill();
        await untilLeader(b);
        const replies = sim.network.drop({ to: c, api: Fetch, kind: 'response' });
        c.start();
        await sim.sleep(3_000);
        expect(replies.count).toBeGreaterThan(1);
        expect([b.log('t').highWatermark, c.log('t').logEndOffset]).toEqual([5, 5]);
        expect(partition().isr).toEqual([b.id]);

        b.kill();
        await sim.sleep(5_000);
        expect(cluster.leader('t')?.id).toBeUndefined();
        replies.release();
        await cluster.start();
        await expectEverywhere([...series('old', 5), ...series('new', 5)]);
      },
    ),
  );

  test(
    'a new replica holds up no write while it is empty, and joins under load',
    scenario(
      { replicas: [1, 2] },
      async ({ sim, a, b, c, partition, load, reassign, untilIsr, expectEverywhere }) => {
        const writes = await load(a, 10);
        await sim.until(() => writes.acked.length > 0);
        const replies = sim.network.drop({ to: c, api: Fetch, kind: 'response' });
        await reassign(a, [a.id, b.id, c.id]);
        await sim.until(() => writes.acked.length > 50, 1_000);
        expect(replies.count).toBeGreaterThan(1);
        expect(partition().isr).toEqual([a.id, b.id]);

        replies.release();
        await untilIsr(a, b, c);
        await expectEverywhere(await writes.stop());
      },
    ),
  );
});

describe('Current process only', () => {
  /** A has proposed to add C, and the request is still on its way. */
  async function delayAdmission(stage: Stage) {
    const { sim, c, stall } = stage;
    const evicted = await evictC(stage);
    const proposals = sim.network.hold({ api: AlterPartition, kind: 'request' });
    evicted.release();
    await sim.until(() => proposals.count > 0);
    stall(c);
    return proposals;
  }

  async function expectRefusal({ sim, a, b, partition, write }: Stage, proposals) {
    const { partitionEpoch } = partition();
    proposals.release();
    await sim.until(() => partition().partitionEpoch > partitionEpoch);
    expect(partition().isr).toEqual([a.id, b.id]);
    await write(a, ['after']);
  }

  test(
    'a proposal made for one process does not admit its successor with an empty disk',
    scenario(SHORT_LAG, async (stage) => {
      const proposals = await delayAdmission(stage);
      stage.c.wipe();
      await stage.cluster.start();
      await expectRefusal(stage, proposals);
    }),
  );

  test(
    'a proposal does not admit a broker that was fenced meanwhile',
    scenario(SHORT_LAG, async (stage) => {
      const { sim, cluster, c } = stage;
      const proposals = await delayAdmission(stage);
      c.kill();
      await sim.until(() => cluster.metadata.brokers.get(c.id).fenced);
      await expectRefusal(stage, proposals);
    }),
  );
});
