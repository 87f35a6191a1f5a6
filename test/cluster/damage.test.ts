import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { baseOffset, splitBatches } from '@highwater/log-engine';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import {
  type ClusterNode,
  describeWith,
  eventually,
  type ProcessCluster,
  kcat,
  runHighwater,
  type Settings,
  startProcessCluster,
  uniqueName,
} from '../support/index.ts';
import {
  createTopic,
  followersOf,
  logBytesOf,
  numbers,
  segmentsOf,
  partitionsWhen,
  PATIENT,
  readPartition,
  runningCluster,
  settled,
  STEADY,
  writePartition,
} from './support.ts';

const VALUES = numbers(100, 200);
const DAMAGED = /replica damaged/;

/** Flips one bit of a value in the second oldest segment, in place. */
function flipBit(broker: ClusterNode): void {
  const [, path = '', ...newer] = segmentsOf(broker);
  expect(newer.length).toBeGreaterThan(1);
  flipBitAt(path, readFileSync(path).lastIndexOf('0'.repeat(100)));
}

function flipBitAt(path: string, position: number, bit = 0): void {
  const fd = openSync(path, 'r+');
  writeSync(fd, Buffer.of(readFileSync(path).readUInt8(position) ^ (1 << bit)), 0, 1, position);
  closeSync(fd);
}

async function filledCluster(settings: Settings) {
  const cluster = await runningCluster({ redis: false, settings, controllerSettings: STEADY });
  await createTopic(cluster, { name: 'orders', partitions: 1, config: { 'segment.bytes': 4096 } });
  await writePartition(cluster.bootstrap, 'orders', VALUES);
  const [partition] = await settled(cluster, 'orders');
  const leader = cluster.broker(partition.leader);
  const sound = logBytesOf(leader);
  const healed = async () => {
    for (const broker of cluster.brokers) await eventually(() => logBytesOf(broker).equals(sound), PATIENT);
    const [after] = await settled(cluster, 'orders');
    await eventually(
      async () => expect(await readPartition(cluster.bootstrap, 'orders')).toEqual(VALUES),
      PATIENT,
    );
    return after;
  };
  const reporters = () =>
    cluster.brokers.filter((node) => DAMAGED.test(node.fullOutput())).map(({ id }) => id);
  return { cluster, leader, followers: followersOf(cluster, partition), sound, healed, reporters };
}

describeWith(['kcat'], 'A flipped bit in an old segment', () => {
  test.each(['follower', 'leader'])('of a %s is found by the scrubber and healed', async (role) => {
    const { cluster, leader, followers, healed, reporters } = await filledCluster({
      'log.scrub.interval.ms': 100,
    });
    const victim = role === 'leader' ? leader : followers[0];
    flipBit(victim);
    await victim.waitForOutput(DAMAGED);

    expect((await healed()).leader).not.toBe(victim.id);
    expect(reporters()).toEqual([victim.id]);
    for (const broker of cluster.brokers) expect(broker.output()).not.toContain('truncating');
  });

  test('of a leader does not reach a follower that copies it before any scrub', async () => {
    const { leader, followers, healed, reporters } = await filledCluster({});
    await followers[0].wipe();
    flipBit(leader);
    await followers[0].start();

    expect((await healed()).leader).not.toBe(leader.id);
    expect(reporters()).toEqual([leader.id]);
  });

  test('of the only replica in sync is kept until a complete one returns, and then healed', async () => {
    const { cluster, leader, followers, sound, healed } = await filledCluster({
      'log.scrub.interval.ms': 100,
    });
    for (const follower of followers) await follower.stop();
    await partitionsWhen(cluster, 'orders', ({ isr }) => isr.length === 1);
    flipBit(leader);
    await leader.waitForOutput(DAMAGED);

    // Time for the report to reach the controller, which must not act on it.
    await sleep(1000);
    await partitionsWhen(cluster, 'orders', (partition) => partition.leader === leader.id);
    expect(logBytesOf(leader)).toHaveLength(sound.length);
    await cluster.start();
    await healed();
  });
});

describeWith(['kcat', 'redis'], 'A flipped bit that a reader meets before the scrubber', () => {
  const AMOUNTS = numbers(100).map((number) => `order ${number.padStart(2, '0')}: amount=100`);
  const DAMAGED_OFFSET = 13;
  /** The first makes 77 of the offset, and the second 900 of the amount. */
  const FLIPS = {
    'base offset': () => [7, 6],
    value: (batch: Buffer) => [batch.indexOf('100'), 3],
  };
  let cluster: ProcessCluster;
  const clients = clientsOf({
    get bootstrap() {
      return cluster.bootstrap;
    },
  });
  beforeAll(async () => {
    cluster = await startProcessCluster({ controllers: 1, gateways: 2, controllerSettings: STEADY });
  });
  afterAll(() => cluster.kill());

  async function damagedTopic(field: keyof typeof FLIPS, replicationFactor: number) {
    const topic = await clients.topic({ replicationFactor });
    await writePartition(cluster.bootstrap, topic, AMOUNTS);
    const leader = cluster.broker((await settled(cluster, topic))[0].leader);
    const path = segmentsOf(leader).find((file) => file.includes(topic)) ?? '';
    const sound = readFileSync(path);
    const batch = splitBatches(sound).find((one) => baseOffset(one) === DAMAGED_OFFSET) ?? sound;
    const [byte = 0, bit] = FLIPS[field](batch);
    flipBitAt(path, batch.byteOffset - sound.byteOffset + byte, bit);
    return { topic, isHealed: () => readFileSync(path).equals(sound) };
  }

  /** A broker may send unchecked what it wrote within the last second. Only our own client would notice. */
  const untilWritesAreOld = () => sleep(1_100);
  const linesOf = (output: string | Buffer) => String(output).split('\n').slice(0, -1);
  const withKcat = (topic: string, ...args: string[]) =>
    kcat(['-C', '-b', cluster.bootstrap, '-t', topic, '-eq', ...args], { check: false });
  const consume = (topic: string) => runHighwater(['consume', topic, '--bootstrap', cluster.bootstrap]);

  async function http(path: string, body?: object) {
    const init = body && { method: 'POST', body: JSON.stringify(body) };
    const response = await fetch(`${cluster.gateways[0].url}/v1${path}`, init);
    return { status: response.status, ...JSON.parse((await response.text()) || '{}') };
  }

  /** Reads pages until one fails or ends with the last record. */
  async function pages(next: (previous?: Awaited<ReturnType<typeof http>>) => ReturnType<typeof http>) {
    const values: string[] = [];
    for (let page = await next(); ; page = await next(page)) {
      if (page.status !== 200) return { values, problem: page };
      for (const { value } of page.records) values.push(value);
      if (values.at(-1) === AMOUNTS.at(-1)) return { values };
    }
  }

  const overHttp = (topic: string) =>
    pages((page) => http(`/topics/${topic}/records${page ? `?cursor=${page.cursor}` : ''}`));

  const READERS: Record<string, (topic: string) => Promise<string[]>> = {
    async kcat(topic) {
      await untilWritesAreOld();
      return linesOf((await withKcat(topic)).stdout);
    },
    'highwater consume': async (topic) => linesOf((await consume(topic)).stdout),
    'an HTTP reader': async (topic) => (await overHttp(topic)).values,
    async 'an HTTP group'(topic) {
      const group = `/groups/${uniqueName()}`;
      const { values } = await pages(async (page) => {
        if (page?.receipt) await http(`${group}/ack`, { receipt: page.receipt });
        return http(`${group}/poll`, { topics: [topic] });
      });
      return values;
    },
  };

  test.each(Object.keys(READERS).flatMap((reader) => Object.keys(FLIPS).map((field) => [reader, field])))(
    '%s gets every record despite a flipped %s, and the leader heals',
    async (reader, field) => {
      const { topic, isHealed } = await damagedTopic(field as keyof typeof FLIPS, 3);
      expect(await READERS[reader](topic)).toEqual(AMOUNTS);
      await eventually(isHealed, PATIENT);
    },
  );

  test.each(['base offset', 'value'] as const)(
    'with one replica, a flipped %s is an error for each reader, and the other records can be read',
    async (field) => {
      const { topic } = await damagedTopic(field, 1);
      const before = AMOUNTS.slice(0, DAMAGED_OFFSET);
      const message = /cannot be read at offset 13: .*damaged/;
      const consumed = await consume(topic);
      expect([consumed.code, linesOf(consumed.stdout)]).toEqual([1, before]);
      expect(consumed.stderr).toMatch(message);
      expect(await overHttp(topic)).toMatchObject({
        values: before,
        problem: { status: 502, detail: expect.stringMatching(message) },
      });
      const printed = await withKcat(topic);
      expect([printed.code, linesOf(printed.stdout)]).toEqual([1, before]);
      expect(linesOf((await withKcat(topic, '-o', '14')).stdout)).toEqual(AMOUNTS.slice(14));
    },
  );
});
