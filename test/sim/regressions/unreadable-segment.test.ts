import { ErrorCode } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { simulate } from '../index.ts';

const BAD_SECTOR = { operation: 'read', code: 'EIO', path: /partitions.*\.log$/ };

test('a follower whose scrubber cannot read a segment keeps running, and is refilled', () =>
  simulate(1, async (sim) => {
    const cluster = await sim.cluster({ settings: { 'log.scrub.interval.ms': '1000' } });
    const [a, b] = cluster.brokers;
    await cluster.createTopic('t');
    await sim.client.produce(a, 't', ['m']);
    b.disk.failNext(BAD_SECTOR);
    await sim.until(() => sim.logs.matching(/refilling/, b).length > 0 || b.failure);
    expect(b.failure).toBeUndefined();
    await sim.until(() => cluster.partition('t').isr.includes(b.id));
    expect(await b.values('t')).toEqual(['m']);
  }));

test('a leader that cannot read a segment says so to the consumer, and hands over', () =>
  simulate(1, async (sim) => {
    const cluster = await sim.cluster({ settings: { 'log.segment.bytes': '1024' } });
    const [a, b] = cluster.brokers;
    await cluster.createTopic('t');
    const values = ['x'.repeat(600), 'y'.repeat(600)];
    for (const value of values) await sim.client.produce(a, 't', [value]);
    await sim.sleep(1_000);
    a.disk.failNext(BAD_SECTOR);
    expect((await sim.client.fetch(a, 't')).errorCode).toBe(ErrorCode.KAFKA_STORAGE_ERROR);
    await sim.until(() => cluster.leader('t') === b && cluster.partition('t').isr.length === 3);
    expect(await a.values('t')).toEqual(values);
  }));
