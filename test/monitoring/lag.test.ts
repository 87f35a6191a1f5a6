import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { commandLine } from '../cli/command-line.ts';
import { drain, groupOn } from '../client/group-support.ts';
import { clientsOf, numbered } from '../client/support.ts';
import { Api } from '../gateway/api.ts';
import {
  describeWith,
  eventually,
  type HighwaterProcess,
  kcat,
  startHighwater,
  uniqueName,
} from '../support/index.ts';
import { scrape } from './support.ts';

const LAG = 'kafka_consumergroup_lag';
const SECONDS = 'highwater_consumergroup_lag_seconds';
const SKIPPED = 'highwater_consumergroup_skipped_records';

let server: HighwaterProcess;
beforeAll(async () => {
  server = await startHighwater({ settings: { 'log.retention.check.interval.ms': 100 } });
});
afterAll(() => server.stop());

/** A topic and a group, with a way to place the group and to read its series. */
async function stage(partitions = 1, config = {}, consumergroup = uniqueName('group')) {
  const clients = clientsOf(server);
  const [topic, admin] = [await clients.topic({ partitions, config }), clients.admin()];
  // A scrape does not wait for new logs to open, and this does.
  await admin.listOffsets(topic, 'earliest');
  return {
    ...{ clients, topic, admin, consumergroup },
    commit: (offset: number, partition = 0, groupId = consumergroup) =>
      admin.alterGroupOffsets(groupId, [{ topic, partition, to: { offset } }]),
    read: async (name: string) => (await scrape(server.metricsUrl)).all(name, { consumergroup, topic }),
  };
}

/** The figure must be the record's age at some moment of the scrape, however long that takes. */
async function expectAges(timesMs: number[], read: () => Promise<(number | undefined)[]>) {
  const [beforeMs, ages, afterMs] = [Date.now(), await read(), Date.now()];
  expect(ages).toHaveLength(timesMs.length);
  for (const [index, timeMs] of timesMs.entries()) {
    expect(ages[index]).toBeGreaterThanOrEqual((beforeMs - timeMs) / 1000);
    expect(ages[index]).toBeLessThanOrEqual((afterMs - timeMs) / 1000);
  }
}

test('lag in seconds is the age of the next unread record, and 0 when caught up', async () => {
  const { clients, topic, commit, read } = await stage();
  const timesMs = [3600, 60, 600, -3600].map((ageSeconds) => Date.now() - ageSeconds * 1000);
  const records = timesMs.map((timestamp) => ({ value: 'x'.repeat(100), timestamp }));
  await clients.producer({ compression: 'gzip' }).sendAll(topic, records);
  for (const offset of [0, 1, 1, 2]) {
    await commit(offset);
    await expectAges([timesMs[offset]], () => read(SECONDS));
    expect(await read(LAG)).toEqual([4 - offset]);
  }
  await commit(3);
  expect([await read(LAG), await read(SECONDS)]).toEqual([[1], [0]]);
  await commit(4);
  expect([await read(LAG), await read(SECONDS)]).toEqual([[0], [0]]);
});

test('one scrape finds the times of many groups in batches of every size, and the next reads none again', async () => {
  const { clients, topic, admin } = await stage(3);
  const producer = clients.producer();
  const sizes = [10, 900_000, 3000, 10, 200_000];
  const nowMs = Date.now();
  const timeOf = (partition: number, offset: number) => nowMs - (partition * 10 + offset + 1) * 3_600_000;
  for (const [offset, sizeBytes] of sizes.entries()) {
    const value = randomBytes(sizeBytes);
    await producer.sendAll(
      topic,
      [0, 1, 2].map((partition) => ({ partition, value, timestamp: timeOf(partition, offset) })),
    );
    await admin.alterGroupOffsets(`${topic}-${offset}`, [{ topic, to: { offset } }]);
  }
  const places = sizes.flatMap((_, offset) => [0, 1, 2].map((partition) => ({ partition, offset })));
  const consumedBytes: (number | undefined)[] = [];
  for (let round = 0; round < 2; round++) {
    await expectAges(
      places.map(({ partition, offset }) => timeOf(partition, offset)),
      async () => {
        const seen = await scrape(server.metricsUrl);
        consumedBytes.push(seen.sum('highwater_broker_consumed_bytes_total', { topic }));
        return places.map(({ partition, offset }) =>
          seen.sum(SECONDS, { consumergroup: `${topic}-${offset}`, partition }),
        );
      },
    );
  }
  expect(consumedBytes[0]).toBeGreaterThan(3_000_000);
  expect(consumedBytes[1]).toBe(consumedBytes[0]);
});

test('lag is never negative while a group keeps up with a busy producer', async () => {
  const { topic, groupId, member, send } = await groupOn(server, 3);
  const consumer = member({ onNoOffset: 'earliest', autoCommitIntervalMs: 1 });
  drain(consumer);
  let isSending = true;
  const sending = (async () => {
    while (isSending) await send(30);
  })();
  const commits = new Set<number | undefined>();
  await eventually(
    async () => {
      const seen = await scrape(server.metricsUrl);
      const of = (name: string) => seen.all(name, { consumergroup: groupId });
      expect.soft([...of(LAG), ...of(`${LAG}_sum`), ...of(SECONDS)].filter((lag) => !(lag >= 0))).toEqual([]);
      // Not by rounding up to 0: the figures themselves agree.
      const committed = seen.sum('kafka_consumergroup_current_offset_sum', { consumergroup: groupId });
      if (committed === undefined || of(LAG).length < 3) return false;
      expect
        .soft(committed + of(`${LAG}_sum`)[0])
        .toBe(seen.sum('kafka_topic_partition_current_offset', { topic }));
      return commits.add(committed).size >= 25;
    },
    { intervalMs: 0, timeoutMs: 50_000 },
  ).finally(() => (isSending = false));
  await sending;
  const seen = await scrape(server.metricsUrl);
  expect(seen.sum('kafka_consumergroup_members', { consumergroup: groupId })).toBe(1);
  expect(seen.sum('highwater_consumergroup_state', { consumergroup: groupId, state: 'Stable' })).toBe(1);
});

test('a commit past the end has no lag', async () => {
  const { clients, topic, commit, read } = await stage();
  await clients.producer().send(topic, { value: 'a' });
  await commit(1000);
  for (const name of [LAG, `${LAG}_sum`, SECONDS, SKIPPED]) expect(await read(name)).toEqual([0]);
  expect(await read('kafka_consumergroup_current_offset_sum')).toEqual([1000]);
});

describe('a partition without a commit counts, over HTTP, on the command line and in the metrics', () => {
  const api = new Api(() => server.httpUrl);
  const { json } = commandLine(() => ({ HIGHWATER_BOOTSTRAP: server.bootstrap }));
  const describeOverHttp = async (group: string) => (await api.call('GET', `/v1/groups/${group}`)).body;

  /** `rows` has the committed offset and the lag of each partition. */
  async function expectRows({ consumergroup, read }, rows: [number | null, number][]) {
    const lags = rows.map(([, lag]) => lag);
    const lag = lags.reduce((sum, each) => sum + each);
    const expected = { lag, offsets: rows.map(([offset, lag], partition) => ({ partition, offset, lag })) };
    expect(await describeOverHttp(consumergroup)).toMatchObject(expected);
    expect(await json(`groups describe ${consumergroup}`)).toMatchObject(expected);
    expect([await read(LAG), await read(`${LAG}_sum`)]).toEqual([lags, [lag]]);
    expect(await read('kafka_consumergroup_current_offset')).toEqual(rows.flatMap(([at]) => at ?? []));
  }

  describeWith(['kcat'], 'kcat', () => {
    test('has committed in one partition of three, and left', async () => {
      const staged = await stage(3);
      const { clients, topic, consumergroup, read } = staged;
      const producer = clients.producer();
      await producer.send(topic, { partition: 0, value: 'read' });
      await kcat([
        '-b',
        server.bootstrap,
        '-G',
        consumergroup,
        '-X',
        'auto.offset.reset=earliest',
        '-e',
        topic,
      ]);
      const timestamp = Date.now() - 600_000;
      await producer.sendAll(
        topic,
        numbered(5_000).map((record, index) => ({ ...record, partition: 1 + (index % 2), timestamp })),
      );
      await expectRows(staged, [
        [1, 0],
        [null, 2_500],
        [null, 2_500],
      ]);
      await expectAges([timestamp, timestamp], async () => (await read(SECONDS)).slice(1));
    });
  });

  test('a member is stuck before its first commit, and what was deleted before then is not skipped', async () => {
    const staged = await stage(2);
    const { clients, topic, admin, consumergroup, read } = staged;
    await clients.producer().sendAll(
      topic,
      numbered(10).map((record, index) => ({ ...record, partition: index % 2 })),
    );
    await admin.deleteRecords(topic, [{ partition: 1, offset: 2 }]);
    const consumer = clients.consumer({ groupId: consumergroup, autoCommit: false, onNoOffset: 'earliest' });
    consumer.subscribe([topic, 'not-created-yet']);
    await eventually(async () => (await consumer.poll()).length > 0);
    await expectRows(staged, [
      [null, 5],
      [null, 3],
    ]);
    expect([await read(SKIPPED), await read('kafka_consumergroup_current_offset_sum')]).toEqual([[0, 0], []]);
  });

  test('a partition is added under HTTP workers', async () => {
    const staged = await stage(1);
    const { topic, admin, consumergroup } = staged;
    await api.call('POST', `/v1/groups/${consumergroup}/poll`, { topics: [topic], waitMs: 0 });
    await admin.createPartitions(topic, 2);
    await staged.clients.producer().send(topic, { partition: 1, value: 'waiting' });
    await expectRows(staged, [
      [0, 0],
      [null, 1],
    ]);
  });
});

test('records that were deleted unread are counted apart from lag', async () => {
  const { clients, topic, admin, commit, read } = await stage();
  const timeMs = Date.now() - 60_000;
  const records = numbered(10).map((record, index) => ({ ...record, timestamp: timeMs + index * 1000 }));
  await clients.producer().sendAll(topic, records);
  await commit(2);
  expect([await read(LAG), await read(SKIPPED)]).toEqual([[8], [0]]);

  await admin.deleteRecords(topic, [{ partition: 0, offset: 7 }]);
  expect([await read(LAG), await read(SKIPPED)]).toEqual([[3], [5]]);
  await expectAges([timeMs + 7000], () => read(SECONDS));

  await admin.alterConfigs({ topic }, { 'retention.ms': 1000 });
  await eventually(async () => expect(await read(SKIPPED)).toEqual([8]));
  expect([await read(LAG), await read(`${LAG}_sum`), await read(SECONDS)]).toEqual([[0], [0], [0]]);
});

test('a deleted group, and then a deleted topic, is gone from the next scrape', async () => {
  const { clients, topic, admin, consumergroup, commit } = await stage();
  await clients.producer().send(topic, { value: 'a' });
  await commit(0);
  await commit(0, 0, uniqueName('survivor'));
  const text = async () => (await scrape(server.metricsUrl)).text;
  expect(await text()).toContain(consumergroup);
  await admin.deleteGroup(consumergroup);
  expect(await text()).not.toContain(consumergroup);
  expect(await text()).toContain(topic);
  await admin.deleteTopic(topic);
  expect(await text()).not.toContain(topic);
});

test('a topic that is created again starts its series afresh', async () => {
  const { clients, topic, admin, commit, read } = await stage();
  for (const ageSeconds of [3600, 60]) {
    const timestamp = Date.now() - ageSeconds * 1000;
    await clients.producer().send(topic, { value: 'a', timestamp });
    await commit(0);
    await expectAges([timestamp], () => read(SECONDS));
    expect((await scrape(server.metricsUrl)).sum('highwater_broker_produced_records_total', { topic })).toBe(
      1,
    );
    await admin.deleteTopic(topic);
    await admin.createTopic({ name: topic, partitions: 1 });
  }
});

test("a group's name stays text, whatever is in it", async () => {
  const { commit, read } = await stage(1, {}, 'süd "a"\\n\\",x="1"} 7\nkafka_brokers 99 🙂');
  await commit(0);
  expect(await read(LAG)).toEqual([0]);
  expect((await scrape(server.metricsUrl)).all('kafka_brokers')).toEqual([1]);
});
