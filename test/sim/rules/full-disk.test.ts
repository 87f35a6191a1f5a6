import { Admin, usingEnvironment } from '@highwater/client';
import { buildBatch } from '@highwater/log-engine';
import { ErrorCode, Produce } from '@highwater/protocol';
import { formatAddress } from '@highwater/transport';
import { describe, expect, test } from 'vitest';
import { GROUP_SETTINGS } from '../groups/offsets-topic.ts';
import type { BrokerNode, SimCluster } from '../index.ts';
import { scenario, type Stage } from './stage.ts';

const DISK_BYTES = 1024 * 1024;
const VALUE_BYTES = 8 * 1024;
const nodesOf = ({ brokers, controllers }: SimCluster) => [...controllers, ...brokers];
const disksOf = (sizeBytes: number) => ({
  settings: GROUP_SETTINGS,
  beforeStart: (cluster: SimCluster) => nodesOf(cluster).forEach(({ disk }) => disk.setCapacity(sizeBytes)),
});
const SMALL_DISKS = disksOf(DISK_BYTES);

function adminOf({ sim, cluster }: Stage) {
  const bootstrap = cluster.brokers.map(({ address }) => formatAddress(address));
  return new Admin({ ...usingEnvironment(sim.client.environment), bootstrap });
}

async function produce({ sim, cluster }: Stage, topic: string, value: string, acks = -1) {
  await sim.until(() => cluster.leader(topic));
  const records = buildBatch([{ value, timestampMs: sim.client.environment.clock.nowMs() }]);
  const topicData = [{ name: topic, partitionData: [{ index: 0, records }] }];
  const { responses } = await sim.client.request(cluster.leader(topic)!, Produce, {
    acks,
    timeoutMs: 1000,
    topicData,
  });
  return responses[0].partitionResponses[0];
}

/** Writes until a full disk is given as the cause of a refusal, and returns the values that were acknowledged. */
async function writeUntilFull(stage: Stage) {
  const acked: string[] = [];
  for (let count = 0; count < (2 * DISK_BYTES) / VALUE_BYTES; count++) {
    const value = String(count).padEnd(VALUE_BYTES, '.');
    const { errorCode, errorMessage } = await produce(stage, 't', value);
    if (errorCode === ErrorCode.NONE) acked.push(value);
    else if (/disks? of broker.* full/.test(errorMessage ?? '')) return acked;
  }
  throw new Error('No write was refused for a full disk');
}

async function untilWritable(stage: Stage, topic: string) {
  for (let tries = 0; (await produce(stage, topic, 'again')).errorCode !== ErrorCode.NONE; tries++) {
    expect(tries, 'seconds without a write').toBeLessThan(15);
    await stage.sim.sleep(1000);
  }
}

const untilKnownFull = ({ sim, cluster }: Stage, ...brokers: BrokerNode[]) =>
  sim.until(() => brokers.every(({ id }) => cluster.metadata.brokers.get(id)?.isDiskFull), 5_000);

/** Reads, commits, and a restart of every node, none of which may fail. */
async function expectToGoOn(stage: Stage, values: string[], beforeEachStep = () => {}) {
  const { sim, cluster, read } = stage;
  const admin = adminOf(stage);
  for (const offset of [1, 2]) {
    beforeEachStep();
    await admin.alterGroupOffsets('g', [{ topic: 't', to: { offset } }]);
    for (const node of nodesOf(cluster)) await (offset === 1 ? node.stop() : node.kill());
    beforeEachStep();
    await cluster.start();
    expect(await admin.listGroupOffsets('g')).toMatchObject([{ offset }]);
    await sim.until(() => cluster.leader('t')?.replica('t')?.leadership?.hasCommittedEpochStart);
    expect((await read(cluster.leader('t')!)).join() === values.join()).toBe(true);
  }
  expect(nodesOf(cluster).map(({ failure }) => failure)).toEqual(nodesOf(cluster).map(() => undefined));
}

const WAYS_OUT = {
  'deleting the topic': (admin: Admin) => admin.deleteTopic('t'),
  'lowering retention.ms': (admin: Admin) => admin.alterConfigs({ topic: 't' }, { 'retention.ms': 1 }),
  'lowering retention.bytes': (admin: Admin) => admin.alterConfigs({ topic: 't' }, { 'retention.bytes': 1 }),
};

describe('when a topic has filled every disk', () => {
  test.each(Object.entries(WAYS_OUT))('the cluster goes on, and %s lets writes resume', (_, getOut) =>
    scenario(SMALL_DISKS, async (stage) => {
      await stage.cluster.createTopic('other');
      const acked = await writeUntilFull(stage);
      expect(acked.length * VALUE_BYTES).toBeGreaterThan(0.85 * DISK_BYTES);
      await untilKnownFull(stage, stage.a, stage.b, stage.c);
      expect(await produce(stage, 'other', 'refused', 1)).toMatchObject({
        errorCode: ErrorCode.KAFKA_STORAGE_ERROR,
        errorMessage: expect.stringContaining('full'),
      });
      await expectToGoOn(stage, acked);
      await getOut(adminOf(stage));
      await untilWritable(stage, 'other');
    })(),
  );
});

describe('when something else takes every free byte, again and again', () => {
  test.each(Object.entries(WAYS_OUT))('the cluster goes on, and %s lets writes resume', (_, getOut) =>
    scenario(disksOf(4 * DISK_BYTES), async (stage) => {
      const { cluster, write, a } = stage;
      await cluster.createTopic('other');
      const values = Array.from({ length: 16 }, (_, index) => String(index).padEnd(DISK_BYTES / 16, '.'));
      for (const value of values) await write(a, [value]);
      // A checkpoint that is still being written would leave room behind.
      await stage.sim.sleep(100);
      const fill = () => nodesOf(cluster).forEach(({ disk }) => disk.fill());
      fill();
      expect(await produce(stage, 't', 'refused')).toMatchObject({
        errorCode: ErrorCode.KAFKA_STORAGE_ERROR,
        errorMessage: expect.stringContaining('full'),
      });
      await expectToGoOn(stage, values, fill);
      fill();
      await getOut(adminOf(stage));
      await untilWritable(stage, 'other');
    })(),
  );
});

test(
  'retention.bytes frees the front of segments that hold all the data',
  scenario(SMALL_DISKS, async (stage) => {
    const { sim, cluster, a } = stage;
    await cluster.createTopic('wide', { replicas: Array.from({ length: 36 }, () => [1, 2, 3]) });
    for (let partition = 0; partition < 36; partition++) {
      for (const value of ['old', 'older', 'new'])
        await sim.client.produce(a, 'wide', [value.padEnd(VALUE_BYTES)], { partition });
    }
    await writeUntilFull(stage);
    expect(a.log('wide')?.segmentCount).toBe(1);
    await adminOf(stage).alterConfigs({ topic: 'wide' }, { 'retention.bytes': VALUE_BYTES });
    await untilWritable(stage, 't');
    const kept = await sim.client.readAll(cluster.leader('wide')!, 'wide', { offset: 2 });
    expect([cluster.leader('wide')?.log('wide')?.logStartOffset, kept.join().trim()]).toEqual([2, 'new']);
  }),
);

describe('one full disk among sound ones', () => {
  test.each(['a', 'c'] as const)('is routed around at once, and returns with its room: broker %s', (name) =>
    scenario(SMALL_DISKS, async (stage) => {
      const { sim, cluster, partition, write, expectEverywhere, a, b, c } = stage;
      const full = stage[name];
      await write(a, ['before']);
      full.disk.fill();
      await sim.until(() => !partition().isr.includes(full.id), 2_500);
      const { partitionEpoch } = partition();
      await sim.sleep(10_000);
      expect(partition().partitionEpoch, 'it does not come and go').toBe(partitionEpoch);
      await write(cluster.leader('t')!, ['after'], { timeoutMs: 1000 });

      await cluster.createTopic('new', { replicas: [[full.id, b.id, full === a ? c.id : a.id]] });
      await untilWritable(stage, 'new');
      full.disk.free();
      await expectEverywhere(['before', 'after']);
    })(),
  );

  test(
    'and a second one stop acks=all by name, but not acks=1',
    scenario(SMALL_DISKS, async (stage) => {
      const { b, c, expectEverywhere } = stage;
      for (const { disk } of [b, c]) disk.fill();
      await untilKnownFull(stage, b, c);
      await stage.sim.sleep(100);
      expect(await produce(stage, 't', 'refused')).toMatchObject({
        errorCode: ErrorCode.KAFKA_STORAGE_ERROR,
        errorMessage: expect.stringContaining('The disks of brokers 2, 3 are full'),
      });
      expect(await produce(stage, 't', 'alone', 1)).toMatchObject({ errorCode: ErrorCode.NONE });
      b.disk.free();
      await untilWritable(stage, 't');
      c.disk.free();
      await expectEverywhere(['alone', 'again']);
    }),
  );
});
