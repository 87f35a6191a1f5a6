/** Disks that damage what they hold, fill up or fail. */
import { batchSizeBytes, buildBatch, splitBatches } from '@highwater/log-engine';
import { OFFSETS_TOPIC } from '@highwater/metadata';
import { DeleteTopics, ErrorCode, OffsetCommit, OffsetFetch, Produce } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { awaitCoordinator, GROUP_SETTINGS } from '../groups/offsets-topic.ts';
import type { BrokerNode } from '../index.ts';
import { ackedAt, refused, scenario, series, type Stage } from './stage.ts';

/** Three of these fill a segment. */
const VALUES = series('x'.repeat(250), 9);
const SEGMENTED = { topicSettings: { 'segment.bytes': '1024' } };
const SCRUBBED = { ...SEGMENTED, settings: { 'log.scrub.interval.ms': '5000' } };
const IN_A_RECORD = 100;

async function fill({ write }: Stage, leader: BrokerNode, values = VALUES) {
  for (const value of values) await write(leader, [value]);
}

/** Flips one bit of the batch at `offset`, behind the broker's back. */
async function damage(broker: BrokerNode, offset: number, byte = IN_A_RECORD, bit = 0) {
  const path = (await broker.segments('t'))[Math.floor(offset / 3)];
  const sizeBytes = batchSizeBytes(splitBatches(await broker.bytes('t'))[0]);
  broker.disk.flipBit(path, (offset % 3) * sizeBytes + byte, bit);
}

const untilRefilled = ({ sim }: Pick<Stage, 'sim'>, broker: BrokerNode) =>
  sim.until(() => sim.logs.matching(/refilling a damaged replica/, broker).length > 0);

describe('Torn or damaged', () => {
  test(
    'a torn tail is cut at start-up, and fetched again',
    scenario(async (stage) => {
      const { sim, a, c, expectEverywhere } = stage;
      await fill(stage, a, VALUES.slice(0, 3));
      c.kill();
      await damage(c, 2);
      c.start();
      await sim.until(() => c.log('t'));
      expect(c.log('t').logEndOffset).toBe(2);
      await expectEverywhere(VALUES.slice(0, 3));
    }),
  );

  test(
    'a leader epoch that was raised in a last batch, while every broker was down, costs no record',
    scenario(async (stage) => {
      const { sim, cluster, a, b, c, write, expectEverywhere } = stage;
      await fill(stage, a, VALUES.slice(0, 3));
      for (const broker of [a, b, c]) broker.kill();
      await damage(a, 2, 14);
      for (const broker of [a, b, c]) broker.start();
      await untilRefilled(stage, a);
      await sim.until(() => cluster.leader('t'));
      await write(cluster.leader('t'), [VALUES[3]]);
      await expectEverywhere(VALUES.slice(0, 4));
    }),
  );

  test(
    'a follower with a damaged old segment leaves the ISR before it cuts, and is refilled',
    scenario(SCRUBBED, async (stage) => {
      const { sim, a, b, hideMetadataFrom, expectEverywhere } = stage;
      await fill(stage, a);
      const hidden = hideMetadataFrom(b);
      await damage(b, 1);
      await sim.until(() => b.replica('t').isDamaged);
      await sim.sleep(1_000);
      expect(b.log('t').logEndOffset).toBe(VALUES.length);

      hidden.release();
      await untilRefilled(stage, b);
      await expectEverywhere(VALUES);
    }),
  );

  test(
    'damage just below a divergence costs a member of the ISR no committed record',
    scenario(SEGMENTED, async (stage) => {
      const { sim, a, b, c, write, stall, handTo, expectEverywhere } = stage;
      await fill(stage, a, VALUES.slice(0, 2));
      await sim.sleep(1_000);
      const stalled = stall(b, c);
      await write(a, [VALUES[2]], { acks: 1 });
      await damage(a, 1);
      await handTo(b);
      stalled.release();
      await untilRefilled(stage, a);
      await expectEverywhere(VALUES.slice(0, 2));
    }),
  );

  test(
    'a damaged replica that is elected resigns, and no healthy one cuts its log to match',
    scenario(SCRUBBED, async (stage) => {
      const { sim, a, b, c, untilLeader, expectEverywhere } = stage;
      await fill(stage, a);
      await damage(b, 1);
      a.kill();
      await untilLeader(b);
      await untilLeader(c);
      a.start();
      await expectEverywhere(VALUES);
      expect(sim.logs.matching(/^truncating/)).toEqual([]);
    }),
  );

  test(
    'a damaged leader that is the last complete copy stays, and keeps all that it has',
    scenario(SCRUBBED, async (stage) => {
      const { sim, cluster, a, b, c } = stage;
      await fill(stage, a);
      await b.stop();
      await c.stop();
      await damage(a, 1);
      await sim.until(() => a.replica('t').isDamaged);
      await sim.sleep(5_000);
      expect(cluster.leader('t')?.id).toBe(a.id);
      expect(await sim.client.readAll(a, 't', { offset: 2 })).toEqual(VALUES.slice(2));

      await cluster.start();
      await untilRefilled(stage, a);
      await stage.expectEverywhere(VALUES);
    }),
  );
});

describe('Damage is never served', () => {
  /** A broker checks a small stretch unless it has just written it. The scrubber's first pass comes much later. */
  const LATER_MS = 1_000;

  test(
    'a consumer gets the records before it, and the rest from the next leader',
    scenario(SEGMENTED, async (stage) => {
      const { sim, a, expectEverywhere } = stage;
      await fill(stage, a);
      await sim.sleep(LATER_MS);
      await damage(a, 1);
      expect((await sim.client.fetch(a, 't')).values).toEqual(VALUES.slice(0, 1));
      expect(a.replica('t').isDamaged).toBe(true);
      await expectEverywhere(VALUES);
    }),
  );

  test(
    'a lookup by time that meets it fails, and the replica heals',
    scenario(SEGMENTED, async (stage) => {
      const { sim, a, expectEverywhere } = stage;
      await fill(stage, a);
      await damage(a, 0, 7, 1);
      expect((await sim.client.listOffset(a, 't', { timestamp: 0 })).errorCode).toBe(
        ErrorCode.KAFKA_STORAGE_ERROR,
      );
      expect(a.replica('t').isDamaged).toBe(true);
      await expectEverywhere(VALUES);
    }),
  );

  test(
    'a consumer is told to try again only while another replica may take over',
    scenario(SEGMENTED, async (stage) => {
      const { sim, a, b, c } = stage;
      const refusal = async () => (await sim.client.fetch(a, 't', { offset: 1 })).errorCode;
      await fill(stage, a);
      await sim.sleep(LATER_MS);
      const holds = [a, b, c].map(stage.hideMetadataFrom);
      await damage(a, 1);
      expect(await refusal()).toBe(ErrorCode.KAFKA_STORAGE_ERROR);
      await sim.sleep(15_000);
      expect(await refusal()).toBe(ErrorCode.CORRUPT_MESSAGE);
      for (const hold of holds) hold.release();
      await stage.expectEverywhere(VALUES);
    }),
  );

  test(
    'a coordinator that meets it while it loads its groups hands them over, and heals',
    scenario({ settings: GROUP_SETTINGS }, async ({ sim, cluster }) => {
      const first = await awaitCoordinator(sim, cluster);
      const topics = [{ name: 't', partitions: [{ partitionIndex: 0, committedOffset: 7 }] }];
      await sim.sleep(1_000);
      await sim.client.request(first, OffsetCommit, { groupId: 'g', topics });
      const heir = cluster.broker(cluster.partition(OFFSETS_TOPIC).replicas[1]);
      heir.disk.flipBit((await heir.segments(OFFSETS_TOPIC))[0], 70);
      await first.stop();
      await untilRefilled({ sim }, heir);
      await sim.sleep(1_000);
      const { groups } = await sim.client.request(await awaitCoordinator(sim, cluster), OffsetFetch, {
        groups: [{ groupId: 'g', topics: null }],
      });
      expect(groups[0].topics[0].partitions[0].committedOffset).toBe(7);
    }),
  );
});

describe('Damage never spreads', () => {
  /**
   * A leads in epoch 4, with offsets 0 to 2 of epoch 0 and the rest of epoch 2. C has none of them, and starts
   * to copy A's log after the bit is flipped. The scrubber's next pass is too far off to be of help.
   */
  const copyingAFlippedBit = (offset: number, byte: number, bit: number) =>
    scenario(SEGMENTED, async (stage) => {
      const { sim, a, b, c, handTo, expectEverywhere } = stage;
      await c.stop();
      for (const values of [VALUES.slice(0, 3), VALUES.slice(3)]) {
        await fill(stage, a, values);
        await handTo(b);
        await handTo(a);
      }
      const healthy = await b.bytes('t');
      await damage(a, offset, byte, bit);
      c.start();
      await sim.until(() => a.replica('t').isDamaged, 20_000);
      await untilRefilled(stage, a);
      await expectEverywhere(VALUES);
      expect((await c.bytes('t')).equals(healthy), 'C holds the bytes that were written').toBe(true);
      expect(sim.logs.matching(/replica damaged|truncating committed/, c)).toEqual([]);
    });

  test('a flipped bit in a record', copyingAFlippedBit(4, IN_A_RECORD, 0));

  // The checksum covers none of these fields.
  test('a base offset that is too high', copyingAFlippedBit(5, 7, 1));
  test('a base offset that is too low', copyingAFlippedBit(5, 7, 0));
  test('a length that is slightly off', copyingAFlippedBit(4, 11, 0));
  test('a length that runs past the segment', copyingAFlippedBit(4, 9, 0));
  test('a negative length', copyingAFlippedBit(4, 8, 7));
  test("an epoch above the leader's", copyingAFlippedBit(4, 15, 3));
  test('an epoch below that of the batch before', copyingAFlippedBit(4, 15, 1));
  test('a higher epoch that could be true', copyingAFlippedBit(5, 15, 0));
  test('a lower epoch that could be true', copyingAFlippedBit(3, 15, 1));
});

describe('Bad disks step aside', () => {
  const SEGMENT_FILE = /partitions.*\.log$/;

  test(
    'a leader that is short of file descriptors acknowledges nothing, hands over, and returns',
    scenario(async ({ sim, a, b, send, write, untilLeader, expectEverywhere }) => {
      await write(a, ['before']);
      a.disk.failNext({ operation: 'write', code: 'EMFILE', path: SEGMENT_FILE });
      expect(await send(a, ['refused'], { acks: 1 }).done).toEqual(refused(ErrorCode.KAFKA_STORAGE_ERROR));
      expect(sim.logs.matching(/out of service/, a)[0].details.problem).toMatch(/EMFILE/);
      await untilLeader(b);
      await write(b, ['after']);
      await expectEverywhere(['before', 'after']);
    }),
  );

  test(
    'a follower whose disk fails leaves at once, and stays out until it is restarted',
    scenario(async ({ sim, cluster, a, b, c, partition, send, expectEverywhere }) => {
      await cluster.createTopic('other');
      c.disk.failNext({ operation: 'write', code: 'EIO', path: SEGMENT_FILE });
      send(a, ['m']);
      await sim.until(() => !partition().isr.includes(c.id), 1_000);
      await sim.sleep(15_000);
      expect(partition().isr).toEqual([a.id, b.id]);
      expect(await sim.client.produce(a, 'other', ['m'])).toEqual(ackedAt(0));
      expect(await c.values('other')).toEqual(['m']);

      await c.stop();
      c.start();
      await expectEverywhere(['m']);
    }),
  );
});

test(
  "on disks with Windows's rule for open files, compaction and deletion under readers cost no replica",
  scenario(
    {
      settings: { 'log.cleaner.backoff.ms': '50' },
      topicSettings: { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '1' },
      beforeStart: ({ brokers }) => brokers.forEach(({ disk }) => disk.lockOpenFiles()),
    },
    async ({ sim, cluster, a }) => {
      for (let round = 0; round < 20; round++) {
        const records = buildBatch([
          { key: 'k', value: `v${round}`, timestampMs: sim.client.environment.clock.nowMs() },
        ]);
        const topicData = [{ name: 't', partitionData: [{ index: 0, records }] }];
        await sim.client.request(a, Produce, { acks: -1, timeoutMs: 30_000, topicData });
        await Promise.allSettled([sim.client.fetch(a, 't'), sim.sleep(30)]);
      }
      await sim.sleep(1_000);
      expect((await sim.client.fetch(a, 't')).values).toEqual(['v19']);
      await sim.client.request(a, DeleteTopics, { topics: [{ name: 't' }], timeoutMs: 30_000 });
      await sim.sleep(1_000);
      expect(cluster.metadata.topicsByName.has('t')).toBe(false);
      expect(sim.logs.matching(/out of service|could not remove|compaction failed/)).toEqual([]);
    },
  ),
);
