/** More abuse under the cap than `npm run test:all` has time for. */
import {
  DescribeGroups,
  errorName,
  Fetch,
  JoinGroup,
  Metadata,
  OffsetCommit,
  OffsetFetch,
  Produce,
} from '@highwater/protocol';
import { beforeAll, describe, expect, test } from 'vitest';
import { connectTo, fetchRequest, produceRequest, range } from '../broker/support.ts';
import { CLOSED } from '../broker/wire.ts';
import { eventually } from '../support/index.ts';
import {
  fillTarget,
  halfSentBodies,
  halfSentFrames,
  inflatingBatches,
  inflatingBodies,
  PATIENTLY,
  readOfTarget,
  target,
  unreadFetches,
} from './abuses.ts';
import { MIB } from './capped.ts';
import { Crowd } from './crowd.ts';
import { frameOf, GIB, httpHead, inflatingBatch, prefix, zeros } from './inputs.ts';
import { Rig, TARGET } from './rig.ts';

// The peaks are read from /proc.
describe.runIf(process.platform === 'linux')('under the cap', () => {
  const rig = Rig.use();
  const wire = () => connectTo(rig.capped.server);
  beforeAll(() => fillTarget(rig));

  test('many of each at once', () =>
    rig.withstand(async () => {
      await Promise.all([Crowd.gather(rig.kafka, 5_000), Crowd.gather(rig.http, 1_000)]);
      await Promise.all([
        halfSentFrames(rig, 200, 100 * MIB),
        halfSentFrames(rig, 200, MIB),
        halfSentBodies(rig, 200, 4 * MIB),
        inflatingBatches(rig, 4, 'zstd', 10 * GIB),
        inflatingBatches(rig, 4, 'gzip', GIB),
        inflatingBodies(rig, 4, GIB),
        Crowd.gather(rig.kafka, 200, [prefix(2 * GIB - 1)]),
      ]);
    }));

  test('600 half-sent frames of 1 MiB', () =>
    rig.withstand(async () => void (await halfSentFrames(rig, 600, MIB))));

  test('300 half-sent bodies of 1 MiB', () =>
    rig.withstand(async () => void (await halfSentBodies(rig, 300, MIB))));

  test('2,500 half-sent heads of 64 KiB', () =>
    rig.withstand(async () => {
      const crowd = await Crowd.gather(rig.http, 2_500, [
        Buffer.from(`GET / HTTP/1.1\r\nx: ${'x'.repeat(62_500)}`),
      ]);
      await eventually(() => crowd.closedCount >= 2_500 - 2_048);
    }));

  test('huge arrays', () =>
    rig.withstand(async () => {
      const names = (count: number) => range(count).map((index) => `n${index}`);
      await expect((await wire()).request(DescribeGroups, 5, { groups: names(250_000) })).rejects.toThrow(
        CLOSED,
      );
      const frames = [
        frameOf(DescribeGroups, 5, { groups: names(60_000) }),
        frameOf(Metadata, 9, {
          topics: names(100_000).map((name) => ({ name })),
          allowAutoTopicCreation: false,
        }),
      ];
      for (const frame of frames) {
        const crowd = await Crowd.gather(rig.kafka, 4, [frame]);
        await eventually(() => crowd.answers.length + crowd.closedCount >= 4, PATIENTLY);
      }
      const records = `[${'{"value":1},'.repeat(999_999)}{"value":1}]`;
      const { status, text } = await rig.call('POST', `/v1/topics/${TARGET}/records`, records);
      expect([status, text]).toEqual([413, expect.stringContaining('131072 records and headers')]);
    }));

  test('an offset with 4 KiB of metadata, asked for 50,000 times', () =>
    rig.withstand(async () => {
      const client = await wire();
      const partitions = [{ partitionIndex: 0, committedOffset: 1, committedMetadata: 'x'.repeat(4096) }];
      await client.request(OffsetCommit, 8, { groupId: 'echo', topics: [{ name: TARGET, partitions }] });
      const topics = range(50_000).map(() => ({ name: TARGET, partitionIndexes: [0] }));
      const response = await client.request(OffsetFetch, 7, { groupId: 'echo', topics });
      expect(response.topics.flatMap((topic) => topic.partitions)).toMatchObject([{ committedOffset: 1 }]);
    }));

  test('200 waiting fetches of 3,000 topics each', () =>
    rig.withstand(async () => {
      const request = fetchRequest(target, [{ partitionMaxBytes: 1 }], {
        maxWaitMs: 300_000,
        minBytes: 50 * MIB,
      });
      const [first] = (await (await wire()).request(Fetch, 12, { ...request, maxWaitMs: 0 })).responses[0]
        .partitions;
      const waiting = fetchRequest(target, [{ fetchOffset: first.highWatermark }]).topics;
      const topics = [...waiting, ...range(3_000).map((index) => ({ topic: `t${index}`, partitions: [] }))];
      const crowd = await Crowd.gather(rig.kafka, 200, [frameOf(Fetch, 12, { ...request, topics })]);
      await eventually(() => crowd.closedCount > 150, PATIENTLY);
    }));

  test('Kafka readers that never read', () =>
    rig.withstand(() => unreadFetches(rig, 800, { untilHeldBytes: 48 * MIB })));

  test('HTTP readers that never read', () =>
    rig.withstand(async (nextRound) => {
      await Crowd.gather(rig.http, 60, [readOfTarget(32 * MIB)], { reads: false });
      await Crowd.gather(rig.http, 10, [readOfTarget(MIB).repeat(20)], { reads: false });
      await nextRound();
      await eventually(
        async () => {
          const { status } = await rig.call('GET', `/v1/topics/${TARGET}/records?maxBytes=${32 * MIB}`);
          return status === 200;
        },
        { ...PATIENTLY, intervalMs: 250 },
      );
    }));

  test('HTTP requests pipelined behind one that waits', () =>
    rig.withstand(async () => {
      const waiting = httpHead('GET', `/v1/topics/${TARGET}/records?from=latest&waitMs=60000`);
      const crowd = await Crowd.gather(rig.http, 5, [waiting.repeat(100_000)]);
      await eventually(() => crowd.closedCount === 5);
    }));

  test('batches at acks=0 whose senders leave', () =>
    rig.withstand(async () => {
      const frame = frameOf(Produce, 9, produceRequest(target, inflatingBatch('zstd', GIB), { acks: 0 }));
      const crowd = await Crowd.gather(rig.kafka, 10, [frame]);
      for (const socket of crowd.sockets) socket.end();
      await eventually(() => crowd.closedCount === 10);
    }));

  test('and all that they held is given back', () =>
    eventually(
      async () => expect(await rig.metric('request_memory_bytes')).toBeLessThan(100_000),
      PATIENTLY,
    ));

  test('200 groups whose members subscribe with 3 MiB', () =>
    rig.withstand(async () => {
      const protocols = [{ name: 'range', metadata: zeros.subarray(0, 3 * MIB) }];
      const terms = {
        sessionTimeoutMs: 60_000,
        rebalanceTimeoutMs: 60_000,
        memberId: '',
        protocolType: 'consumer',
        protocols,
      };
      const join = async (index: number) => {
        const client = await wire();
        const { errorCode } = await client.request(JoinGroup, 3, { groupId: `g${index}`, ...terms });
        client.close();
        return errorName(errorCode);
      };
      const errors: string[] = [];
      for (let first = 0; first < 200; first += 5)
        errors.push(...(await Promise.all(range(5, first).map(join))));
      expect(errors.filter((error) => error === 'NONE')).toHaveLength(21);
      expect(errors.at(-1)).toBe('POLICY_VIOLATION');
    }));
});
