import { randomBytes } from 'node:crypto';
import {
  buildBatch,
  compressBatch,
  COMPRESSIONS,
  compressionOf,
  hasValidCrc,
  maxTimestamp,
  partitionLeaderEpoch,
} from '@highwater/log-engine/records';
import { Produce } from '@highwater/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { edited } from '../../packages/log-engine/test/records/fixtures.ts';
import { scrape } from '../monitoring/support.ts';
import { badBatches, topicConfigs } from '../records/bad-batches.ts';
import {
  describeEachIoPath,
  eventually,
  type HighwaterProcess,
  startHighwater,
  uniqueName,
} from '../support/index.ts';
import {
  batchOf,
  connectTo,
  createTopic,
  endOffset,
  errorsOf,
  MIB,
  produce,
  range,
  recordsIn,
  storedBatches,
  storedValues,
  type Topic,
  valuesIn,
  versionsOf,
} from './support.ts';
import { CLOSED, Wire } from './wire.ts';

/** The bytes from the magic on, which a broker has no reason to change. */
const unstamped = (batch: Buffer) => batch.subarray(16);

describeEachIoPath('Produce', (server) => {
  test.each(versionsOf(Produce, 3))(
    'v%i stores batches, and answers each partition for itself',
    async (version) => {
      const wire = await connectTo(server);
      const topic = await createTopic(wire, 2);
      const stored = { error: 'NONE', logAppendTimeMs: -1, logStartOffset: version >= 5 ? 0 : -1 };
      expect(await produce(wire, topic, batchOf('a', 'b'), { version })).toMatchObject({
        ...stored,
        baseOffset: 0,
      });
      expect(await produce(wire, topic, batchOf('c'), { version, acks: 1 })).toMatchObject({
        ...stored,
        baseOffset: 2,
      });

      const partitionData = [0, 1, 2, -1].map((index) => ({ index, records: batchOf('d') }));
      partitionData[1].records[20] ^= 1;
      const topicData = [{ name: topic.name, topicId: topic.topicId, partitionData }];
      const { responses } = await wire.request(Produce, version, { acks: -1, timeoutMs: 30_000, topicData });
      const results = responses[0].partitionResponses.toSorted((a, b) => a.index - b.index);
      const unknown = 'UNKNOWN_TOPIC_OR_PARTITION';
      expect(errorsOf(results)).toEqual([unknown, 'NONE', 'CORRUPT_MESSAGE', unknown]);
      expect(results.map(({ baseOffset }) => baseOffset)).toEqual([-1, 3, -1, -1]);
      expect(await storedValues(wire, topic)).toEqual(['a', 'b', 'c', 'd']);
      expect(await storedValues(wire, topic, 1)).toEqual([]);
    },
  );

  test.each([0, 1, 2])('v%i is advertised and refused', async (version) => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    const outcome = await produce(await connectTo(server), topic, batchOf('a'), { version }).then(
      ({ error }) => error,
      (error: Error) => error.message,
    );
    expect(outcome).toBe(server.name === 'Highwater' ? 'UNSUPPORTED_VERSION' : CLOSED);
    expect(await endOffset(wire, topic)).toBe(0);
  });

  test('refuses acks=2 and a topic that does not exist', async () => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    expect((await produce(wire, topic, batchOf('a'), { acks: 2 })).error).toBe('INVALID_REQUIRED_ACKS');
    for (const name of [uniqueName(), '', '../up']) {
      expect((await produce(wire, { name }, batchOf('a'))).error).toBe('UNKNOWN_TOPIC_OR_PARTITION');
    }
    expect(await endOffset(wire, topic)).toBe(0);
  });

  // Kafka never answers null records.
  if (server.name === 'Highwater')
    test('refuses null records, and a second batch for a partition', async () => {
      const wire = await connectTo(server);
      const topic = await createTopic(wire);
      expect((await produce(wire, topic, null)).error).toBe('INVALID_RECORD');
      const partitionData = ['a', 'b'].map((value) => ({ index: 0, records: batchOf(value) }));
      const { responses } = await wire.request(Produce, 11, {
        acks: 1,
        timeoutMs: 30_000,
        topicData: [{ ...topic, partitionData }],
      });
      expect(errorsOf(responses[0].partitionResponses)).toEqual(['NONE', 'INVALID_REQUEST']);
      expect(await storedValues(wire, topic)).toEqual(['a']);
    });

  test.each(COMPRESSIONS)('keeps a batch with compression %s as it came', async (codec) => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    const plain = batchOf(...range(100).map((index) => `value ${index}`));
    const batch = codec === 'none' ? plain : await compressBatch(plain, codec);
    await produce(wire, topic, batch);
    const [stored] = await storedBatches(wire, topic);
    expect([compressionOf(stored), unstamped(stored)]).toEqual([codec, unstamped(batch)]);
  });

  test('does not count the time that it takes to expand a batch against a timeout of 0', async () => {
    const wire = await connectTo(server);
    const batch = await compressBatch(batchOf(Buffer.alloc(8 * MIB)), 'gzip');
    expect((await produce(wire, await createTopic(wire), batch, { acks: 1, timeoutMs: 0 })).error).toBe(
      'NONE',
    );
  });

  test('overwrites the leader epoch, and fills in a missing max timestamp', async () => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    const records = [5000, 9000, 7000].map((timestampMs) => ({ timestampMs, value: 'v' }));
    const batch = edited(buildBatch(records, { leaderEpoch: 9 }), (copy) => copy.writeBigInt64BE(-1n, 35));
    await produce(wire, topic, batch);
    const [stored] = await storedBatches(wire, topic);
    expect([partitionLeaderEpoch(stored), maxTimestamp(stored), hasValidCrc(stored)]).toEqual([
      0,
      9000,
      true,
    ]);
  });

  test("stamps the broker's time under LogAppendTime", async () => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire, 1, topicConfigs.appendTime);
    const beforeMs = Date.now();
    const { logAppendTimeMs } = await produce(wire, topic, buildBatch([{ timestampMs: 5, value: 'v' }]));
    expect(logAppendTimeMs).toBeGreaterThanOrEqual(beforeMs);
    expect(await recordsIn(await storedBatches(wire, topic))).toMatchObject([
      { timestampMs: logAppendTimeMs },
    ]);
  });

  test('names the record that has a bad timestamp', async () => {
    const wire = await connectTo(server);
    const batch = buildBatch(
      [0, 86_400_000].map((aheadMs) => ({ timestampMs: Date.now() + aheadMs, value: 'v' })),
    );
    expect(await produce(wire, await createTopic(wire), batch)).toMatchObject({
      error: 'INVALID_TIMESTAMP',
      recordErrors: [{ batchIndex: 1 }],
    });
  });

  test.each(['none', 'gzip'] as const)(
    'names every bad record of a batch with compression %s',
    async (codec) => {
      const wire = await connectTo(server);
      const topic = await createTopic(wire, 1, { 'cleanup.policy': 'compact' });
      const records = range(100).map((index) => ({
        timestampMs: Date.now() + (index % 20 === 13 ? 86_400_000 : 0),
        key: index % 20 === 3 ? null : 'k',
      }));
      const { error, recordErrors } = await produce(
        wire,
        topic,
        await compressBatch(buildBatch(records), codec),
      );
      expect(error).toBe('INVALID_TIMESTAMP');
      expect(recordErrors.map(({ batchIndex }) => batchIndex)).toEqual(
        range(10).map((tens) => 10 * tens + 3),
      );
    },
  );

  test('takes a batch of exactly max.message.bytes, and no larger', async () => {
    const wire = await connectTo(server);
    const value = randomBytes(5 * MIB);
    const topic = await createTopic(wire, 1, { 'max.message.bytes': batchOf(value).length });
    expect((await produce(wire, topic, batchOf(Buffer.alloc(value.length + 1)))).error).toBe(
      'MESSAGE_TOO_LARGE',
    );
    expect((await produce(wire, topic, batchOf(value))).error).toBe('NONE');
    const records = await recordsIn(await storedBatches(wire, topic));
    expect(records.map((record) => record.value?.equals(value))).toEqual([true]);
  });
});

// The table's own test puts the same cases to Apache Kafka.
describe.each(['zero-copy', 'portable'])('Highwater with --io %s, given a doubtful batch', (io) => {
  const topics: Record<string, Topic> = {};
  let server: HighwaterProcess;
  let wire: Wire;

  beforeAll(async () => {
    server = await startHighwater({ args: ['--io', io] });
    wire = await Wire.open(server.bootstrap);
    for (const kind of ['plain', 'appendTime'] as const)
      topics[kind] = await createTopic(wire, 1, topicConfigs[kind]);
  });
  afterAll(() => server.stop());

  test.each(badBatches.filter(({ topic }) => topic !== 'compacted'))(
    'answers $name with $answer',
    async ({ records, answer, topic: kind = 'plain', version = 7 }) => {
      const before = await endOffset(wire, topics[kind]);
      expect((await produce(wire, topics[kind], records, { version })).error).toBe(answer);
      expect((await endOffset(wire, topics[kind])) > before).toBe(answer === 'NONE');
    },
  );

  test('refuses one that expands past message.max.decompressed.bytes', async () => {
    const batch = await compressBatch(batchOf(Buffer.alloc(65 * MIB)), 'zstd');
    expect((await produce(wire, topics.plain, batch)).error).toBe('MESSAGE_TOO_LARGE');
  });

  test('lists 10,000 bad records in a response, and one for each further batch', async () => {
    const { name } = await createTopic(wire, 3);
    const records = buildBatch(Array(6_000).fill({ timestampMs: Date.now() + 86_400_000 }));
    const topicData = [{ name, partitionData: range(3).map((index) => ({ index, records })) }];
    const { responses } = await wire.request(Produce, 11, { acks: -1, timeoutMs: 30_000, topicData });
    const counts = responses[0].partitionResponses.map(({ recordErrors }) => recordErrors.length);
    expect(counts).toEqual([6_000, 4_000, 1]);
  });

  test('counts records that arrive older than retention.ms, and logs them once', async () => {
    const [kept, expiring] = [await createTopic(wire, 1, { 'retention.ms': -1 }), await createTopic(wire)];
    const inSeconds = () => buildBatch(Array(3).fill({ timestampMs: Math.floor(Date.now() / 1000) }));
    for (const topic of [kept, expiring])
      for (const batch of [inSeconds(), batchOf('fresh'), buildBatch([{ timestampMs: -1 }]), inSeconds()])
        expect((await produce(wire, topic, batch)).error).toBe('NONE');

    const seen = await scrape(server.metricsUrl);
    const countOf = ({ name }: Topic) =>
      seen.sum('highwater_broker_expired_on_arrival_records_total', { topic: name });
    expect([countOf(kept), countOf(expiring)]).toEqual([0, 6]);
    const warnings = () =>
      server
        .output()
        .split('\n')
        .filter((line) => line.includes('look like seconds'));
    await eventually(() => warnings().length > 0);
    expect(warnings()).toEqual([expect.stringContaining(expiring.name)]);
  });

  test('can read back all that it accepted', async () => {
    const values = await valuesIn(await storedBatches(wire, topics.plain));
    expect(values).toHaveLength(await endOffset(wire, topics.plain));
  });
});
