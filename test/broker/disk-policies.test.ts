import { statSync } from 'node:fs';
import { buildBatch } from '@highwater/log-engine/records';
import { Produce } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { describeWith, eventually } from '../support/index.ts';
import { isOnSegmentOf, isToClientOf, strace } from './strace.ts';
import {
  batchOf,
  connectTo,
  createTopic,
  EARLIEST,
  fetchPartitions,
  filesOf,
  listOffset,
  ownHighwater,
  produce,
  produceRequest,
  range,
  storedValues,
} from './support.ts';

const HOUR_MS = 3_600_000;
const valueAt = (offset: number) => String(offset).padEnd(2000, '.');

describe('retention', () => {
  const settings = { 'log.retention.check.interval.ms': 20, 'log.segment.bytes': 3000 };

  test('by time deletes the old segments, for good', async () => {
    const server = await ownHighwater({ settings });
    const wire = await connectTo(server);
    const topic = await createTopic(wire, 1, { 'retention.ms': HOUR_MS });
    for (const [offset, ageHours] of [3, 2, 0, 0].entries()) {
      const timestampMs = Date.now() - ageHours * HOUR_MS;
      await produce(wire, topic, buildBatch([{ timestampMs, value: valueAt(offset) }]));
    }
    await eventually(async () => (await listOffset(wire, topic, EARLIEST)).offset === 2);
    expect(await fetchPartitions(wire, topic, [{ fetchOffset: 1 }])).toMatchObject([
      { error: 'OFFSET_OUT_OF_RANGE' },
    ]);
    await eventually(() => filesOf(server, topic, '.log').length === 2);

    await server.kill();
    await server.restart();
    expect(await storedValues(await connectTo(server), topic)).toEqual([2, 3].map(valueAt));
  });

  test('by size keeps the fewest segments that reach the limit', async () => {
    const server = await ownHighwater({ settings });
    const wire = await connectTo(server);
    const topic = await createTopic(wire, 1, { 'retention.bytes': 5000 });
    for (const offset of range(10)) await produce(wire, topic, batchOf(valueAt(offset)));
    await eventually(() => filesOf(server, topic, '.log').length === 3);
    expect(await storedValues(wire, topic)).toEqual([7, 8, 9].map(valueAt));
  });
});

describeWith(['strace'], 'syncing', () => {
  test('comes between the write and the reply under flush.messages=1, and by default with one replica', async () => {
    const trace = strace(['pwrite64', 'fdatasync', 'write', 'writev']);
    const server = await ownHighwater({ wrapper: trace.wrapper });
    const wire = await connectTo(server);
    const topics = [await createTopic(wire), await createTopic(wire, 1, { 'flush.messages': 1 })];
    for (const topic of topics) {
      for (const acks of [1, -1, 1, -1]) await produce(wire, topic, batchOf('a'), { acks });
    }
    await server.stop();

    const calls = trace.calls();
    const [byDefault, withSetting] = topics.map((topic) => {
      const on = (name: string) => calls.filter((call) => call.name === name && isOnSegmentOf(topic, call));
      return on('pwrite64').map((write) => {
        const reply = calls.find((call) => call.startLine > write.endLine && isToClientOf(server, call));
        return on('fdatasync').some(
          (sync) => sync.startLine > write.endLine && sync.endLine < reply!.startLine,
        );
      });
    });
    expect(byDefault).toEqual([true, true, true, true]);
    expect(withSetting).toEqual([true, true, true, true]);
    // Between a partition's first write and its last, nothing of it is synced but the segment, once for each write.
    const own = calls.filter(({ args }) => args.includes(topics[1].name));
    const writes = own.filter((call) => call.name === 'pwrite64' && isOnSegmentOf(topics[1], call));
    const synced = own.filter(
      ({ name, startLine }) =>
        name === 'fdatasync' && startLine > writes[0].endLine && startLine < writes[3].startLine,
    );
    expect(synced.map((call) => isOnSegmentOf(topics[1], call))).toEqual([true, true, true]);
  });

  test('holds producers back at log.max.unflushed.bytes, and keeps their order', async () => {
    const boundBytes = 10_000;
    const trace = strace(['pwrite64', 'fdatasync']);
    const server = await ownHighwater({
      wrapper: trace.wrapper,
      settings: { 'log.max.unflushed.bytes': boundBytes },
    });
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    const values = range(200).map(valueAt);
    const requests = values.map((value) =>
      wire.encode(Produce, 11, produceRequest(topic, batchOf(value), { acks: 1 })),
    );
    wire.socket.write(Buffer.concat(requests));
    for (const offset of range(values.length)) {
      expect((await wire.receive(Produce, 11)).responses[0].partitionResponses[0].baseOffset).toBe(offset);
    }
    expect(await storedValues(wire, topic)).toEqual(values);
    await server.stop();

    const calls = trace.calls().filter((call) => isOnSegmentOf(topic, call));
    const [writes, syncs] = ['pwrite64', 'fdatasync'].map((name) =>
      calls.filter((call) => call.name === name),
    );
    const bytesBefore = (line: number) =>
      writes.reduce((sum, write) => sum + (write.startLine < line ? write.result : 0), 0);
    const unsyncedAtEachWrite = writes.map(({ startLine }) => {
      const lastSync = syncs.findLast((sync) => sync.endLine < startLine);
      return bytesBefore(startLine) - bytesBefore(lastSync?.startLine ?? 0);
    });
    expect(bytesBefore(Infinity)).toBe(statSync(filesOf(server, topic, '.log')[0]).size);
    expect(Math.max(...unsyncedAtEachWrite)).toBeLessThan(boundBytes);
  });
});
