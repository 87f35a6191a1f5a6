import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { readRecords, recordCount, lastOffset, splitBatches } from '@highwater/log-engine';
import { Fetch } from '@highwater/protocol';
import { Kafka, logLevel } from 'kafkajs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectTo } from '../broker/support.ts';
import { clientsOf } from '../client/support.ts';
import { describeWith, eventually, type HighwaterProcess, kcat } from '../support/index.ts';
import { runKafkaTool, startHighwater, uniqueName } from '../support/index.ts';

const SETTINGS = {
  'cleanup.policy': 'compact',
  'segment.bytes': '1024',
  'max.compaction.lag.ms': '1',
  'delete.retention.ms': '0',
  'index.interval.bytes': '100',
};

let server: HighwaterProcess;
beforeAll(async () => {
  server = await startHighwater({ settings: { 'log.cleaner.backoff.ms': 50 } });
});
afterAll(() => server.stop());

const clients = clientsOf({
  get bootstrap() {
    return server.bootstrap;
  },
});

/**
 * A topic with more than a segment of nothing but emptied batches at its start and in its middle, a part of a
 * compressed batch, and a deleted key at its end. Returns the records that are left, as `offset key value`.
 */
async function compactedTopic() {
  const topic = await clients.topic({ config: SETTINGS });
  const latest = new Map<string, string>();
  const send = async (producer: ReturnType<typeof clients.producer>, records: [string, string | null][]) => {
    const outcomes = await producer.sendAll(
      topic,
      records.map(([key, value]) => ({ key, value })),
    );
    records.forEach(([key, value], i) => {
      const outcome = outcomes[i];
      if (outcome.status !== 'stored') throw new Error(`${key} was not stored`);
      latest.delete(key);
      if (value !== null) latest.set(key, `${outcome.offset} ${key} ${value}`);
    });
  };
  for (const name of ['first', 'second']) {
    // Each producer leaves the headers of its last five batches.
    for (let count = 0; count < 8; count++) {
      const producer = clients.producer();
      for (let i = 0; i < 6; i++) await send(producer, [['busy', `${i}`]]);
    }
    await send(clients.producer({ compression: 'gzip' }), [
      ['busy', 'x'],
      [name, 'kept'],
      ['busy', name],
    ]);
  }
  await send(clients.producer(), [
    ['deleted', 'x'],
    ['deleted', null],
  ]);
  const expected = [...latest.values()];
  await eventually(async () => {
    const records = await clients.readAll(topic);
    expect(records.map(({ offset, key, value }) => `${offset} ${key} ${value}`)).toEqual(expected);
  });
  return { topic, expected };
}

describe('a compacted topic', () => {
  let shared: ReturnType<typeof compactedTopic> | undefined;
  const compacted = () => (shared ??= compactedTopic());

  test('is read to its end by our consumer', async () => {
    expect((await compacted()).expected).toEqual(['49 first kept', '100 second kept', '101 busy second']);
  });

  test.each([1, 2 ** 20])('is read by KafkaJS, %i bytes at a time', async (maxBytesPerPartition) => {
    const { topic, expected } = await compacted();
    const kafka = new Kafka({ brokers: [server.bootstrap], logLevel: logLevel.NOTHING });
    const consumer = kafka.consumer({
      groupId: uniqueName('group'),
      maxBytesPerPartition,
      maxWaitTimeInMs: 100,
    });
    onTestFinished(() => consumer.disconnect());
    const lines: string[] = [];
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      eachMessage: async ({ message: { offset, key, value } }) =>
        void lines.push(`${offset} ${key} ${value}`),
    });
    await eventually(() => expect(lines).toEqual(expected));
  });

  // segmentio/kafka-go panics on the second, and starts over if it gets nothing else. It is in the interop suite.
  test("reaches a client of kafka-go's version with no two empty batches in a row", async () => {
    const { topic, expected } = await compacted();
    const wire = await connectTo(server);
    const lines: string[] = [];
    for (let fetchOffset = 0; lines.length < expected.length;) {
      const topics = [{ topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 2 ** 20 }] }];
      const { responses } = await wire.request(Fetch, 10, { maxWaitMs: 0, minBytes: 1, topics });
      const batches = splitBatches(responses[0].partitions[0].records as Buffer);
      expect(batches.map((batch) => (recordCount(batch) > 0 ? 'R' : '-')).join('')).toMatch(/^(R-?)+$/);
      for (const batch of batches) {
        for (const { offset, key, value } of await readRecords(batch, { maxDecompressedBytes: 1000 }))
          lines.push(`${offset} ${key} ${value}`);
        fetchOffset = lastOffset(batch) + 1;
      }
    }
    expect(lines).toEqual(expected);
  });

  describeWith(['kcat'], 'librdkafka', () => {
    test.each([1, 2 ** 20])('reads to its end, %i bytes at a time', async (maxBytes) => {
      const { topic, expected } = await compacted();
      const options = ['-X', 'check.crcs=true', '-X', `max.partition.fetch.bytes=${maxBytes}`];
      const args = ['-b', server.bootstrap, '-t', topic, '-C', '-e', '-q', '-f', '%o %k %s\n', ...options];
      expect(String((await kcat(args)).stdout)).toBe(`${expected.join('\n')}\n`);
    });
  });

  describeWith(['kafka'], "Kafka's tools", () => {
    test('the Java consumer reads it', async () => {
      const { topic, expected } = await compacted();
      const { stdout } = await runKafkaTool('org.apache.kafka.tools.consumer.ConsoleConsumer', [
        ...[
          '--bootstrap-server',
          server.bootstrap,
          '--topic',
          topic,
          '--partition',
          '0',
          '--offset',
          'earliest',
        ],
        ...[
          '--max-messages',
          '3',
          '--formatter-property',
          'print.offset=true',
          '--formatter-property',
          'print.key=true',
        ],
      ]);
      expect(stdout.replaceAll('Offset:', '').replaceAll('\t', ' ')).toBe(`${expected.join('\n')}\n`);
    });

    test('DumpLogSegments reads its segments and indexes', async () => {
      const { topic, expected } = await compacted();
      await server.stop();
      onTestFinished(() => server.restart());
      const files = readdirSync(server.dataDir, { recursive: true, encoding: 'utf8' })
        .filter((path) => path.includes(topic) && /\.(log|index|timeindex)$/.test(path))
        .map((path) => join(server.dataDir, path));
      const args = ['--print-data-log', '--files', files.sort().join(',')];
      const { stdout, stderr } = await runKafkaTool('org.apache.kafka.tools.DumpLogSegments', args);
      // It remarks on every gap between two records, as it does for Kafka's own compacted logs.
      expect(
        stderr.replace(/Non-consecutive offsets in \S+\.log\n( +-?\d+ is followed by \d+\n)+/g, ''),
      ).toBe('');
      expect(stdout).not.toMatch(/mismatch|invalid|isvalid: false|out of order/i);
      const records = [...stdout.matchAll(/^\| offset: (\d+) .* key: (.*) payload: (.*)$/gm)];
      expect(records.map((match) => match.slice(1).join(' '))).toEqual(expected);
    });
  });
});
