import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin } from '@highwater/client';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_READS_IN_PROGRESS } from '../../services/gateway/src/limits.ts';
import { decodeCursor, encodeCursor } from '../../services/gateway/src/read/cursor.ts';
import { describeEachServer, eventually } from '../support/index.ts';
import { startTestGateway, useGateway, valuesOf } from './api.ts';

describeEachServer('read over HTTP', (server) => {
  const api = useGateway(server);
  const numbers = (count: number) => Array.from({ length: count }, (_, i) => i);

  /** Record `i` goes to partition `i % partitions`. */
  async function topicWith(count: number, partitions = 1) {
    const topic = await api.createTopic({ partitions });
    await api.store(
      topic,
      numbers(count).map((value) => ({ value, partition: value % partitions })),
    );
    return topic;
  }

  test.each(['limit=7', 'maxBytes=1', 'maxBytes=100'])(
    'paging with %s has no gap and no repeat',
    async (query) => {
      const records = await api.readAll(await topicWith(60, 3), query);
      for (const partition of numbers(3)) {
        const values = valuesOf(records.filter((record) => record.partition === partition));
        expect(values).toEqual(numbers(60).filter((value) => value % 3 === partition));
      }
    },
  );

  test('partitions take turns', async () => {
    const records = await api.readAll(await topicWith(6, 3), 'limit=1');
    expect(valuesOf(records)).toEqual(numbers(6));
  });

  test('starts at an offset, a time or the end, and keeps to chosen partitions', async () => {
    const topic = await api.createTopic({ partitions: 3 });
    const now = Date.now();
    await api.store(
      topic,
      numbers(9).map((value) => ({ value, partition: value % 3, timestamp: now + value })),
    );
    const from = async (start: string) => valuesOf(await api.readAll(topic, 'limit=2', start)).sort();
    expect(await from('partition=1&offset=1')).toEqual([4, 7]);
    expect(await from('partition=1&offset=3')).toEqual([]);
    expect(await from('partitions=0,2')).toEqual([0, 2, 3, 5, 6, 8]);
    expect(await from(`from=${new Date(now + 7).toISOString()}`)).toEqual([7, 8]);
    expect(await from('from=latest')).toEqual([]);
    expect((await api.get(topic, 'partition=1&offset=4')).body.code).toBe('offset_out_of_range');
    expect((await api.get(topic, 'partitions=0,3')).body.code).toBe('unknown_partition');
  });

  test('a cursor takes in partitions that it has not seen', async () => {
    const topic = await topicWith(3, 3);
    const { topicId } = decodeCursor((await api.read(topic)).cursor);
    const earlier = encodeCursor({ topicId, pinned: false, positions: [{ partition: 0, offset: 1 }] });
    expect(valuesOf(await api.readAll(topic, '', `cursor=${earlier}`))).toEqual([1, 2]);
  });

  test('a waiting read answers when a record arrives, and with its own cursor if none does', async () => {
    const topic = await topicWith(1, 3);
    const { cursor } = await api.read(topic, 'from=latest');
    const idle = await api.read(topic, `cursor=${cursor}&waitMs=50`);
    expect(idle.records).toEqual([]);
    // The wait is as long as the test may take.
    const waiting = api.call('POST', `/v1/topics/${topic}/read`, { cursor: idle.cursor, waitMs: 60_000 });
    await sleep(100);
    await api.store(topic, { value: 'new', partition: 2 });
    expect(valuesOf((await waiting).body.records)).toEqual(['new']);
  });

  test('a client that disconnects frees its waiting reads', async () => {
    const topic = await topicWith(1);
    const { cursor } = await api.read(topic);
    const request = `GET /v1/topics/${topic}/records?cursor=${cursor}&waitMs=60000 HTTP/1.1\r\nHost: localhost\r\n\r\n`;
    // One connection may pipeline only so many. Four fill the gateway, and the fifth is the first to be answered.
    const sockets = numbers(5).map(() => connect(Number(new URL(api.url).port), '127.0.0.1'));
    const disconnect = () => sockets.forEach((socket) => socket.destroy());
    onTestFinished(disconnect);
    for (const socket of sockets) socket.write(request.repeat(MAX_READS_IN_PROGRESS / 4));
    await Promise.race(sockets.map((socket) => once(socket, 'data')));
    expect((await api.get(topic)).body.code).toBe('gateway_busy');
    disconnect();
    await eventually(async () => (await api.get(topic)).status === 200);
  });

  test('closing answers a waiting read, whose cursor works on another gateway', async () => {
    const topic = await topicWith(1);
    const other = await startTestGateway(server.bootstrap);
    onTestFinished(() => other.gateway.close());
    const { cursor } = await other.api.read(topic);
    const waiting = other.api.read(topic, `cursor=${cursor}&waitMs=60000`);
    await other.api.read(topic);
    await other.gateway.close();
    const page = await waiting;
    expect(page.records).toEqual([]);
    await api.store(topic, { value: 'later' });
    expect(valuesOf(await api.readAll(topic, '', `cursor=${page.cursor}`))).toEqual(['later']);
  });

  test('a cursor of a recreated topic is refused', async () => {
    const topic = await topicWith(2);
    const { cursor } = await api.read(topic, 'limit=1');
    await api.call('DELETE', `/v1/topics/${topic}`);
    await eventually(async () => (await api.get(topic, `cursor=${cursor}`)).body.code === 'topic_not_found');
    await api.createTopic({}, topic);
    await api.store(topic, [{ value: 'a' }, { value: 'b' }]);
    expect((await api.get(topic, `cursor=${cursor}`)).body).toMatchObject({
      status: 409,
      code: 'topic_recreated',
    });
    expect(valuesOf(await api.readAll(topic))).toEqual(['a', 'b']);
  });

  test('a cursor that the log start has passed is refused, with a way on', async () => {
    const topic = await topicWith(5);
    const { cursor } = await api.read(topic, 'limit=1');
    const admin = new Admin({ bootstrap: server.bootstrap });
    onTestFinished(() => admin.close());
    await admin.deleteRecords(topic, [{ partition: 0, offset: 3 }]);

    const { body } = await api.get(topic, `cursor=${cursor}`);
    expect(body).toMatchObject({
      status: 410,
      code: 'position_expired',
      partition: 0,
      offset: 1,
      resumeOffset: 3,
    });
    expect(valuesOf(await api.readAll(topic, '', `cursor=${body.resumeCursor}`))).toEqual([3, 4]);
    expect(valuesOf(await api.readAll(topic))).toEqual([3, 4]);
  });

  test.each([0, undefined])('a cursor beyond the log, at epoch %s, means truncation', async (leaderEpoch) => {
    const topic = await topicWith(2);
    const { topicId } = decodeCursor((await api.read(topic)).cursor);
    const ahead = encodeCursor({
      topicId,
      pinned: false,
      positions: [{ partition: 0, offset: 9, leaderEpoch }],
    });
    expect((await api.get(topic, `cursor=${ahead}`)).body).toMatchObject({
      code: 'log_truncated',
      resumeOffset: 2,
    });
  });
});
