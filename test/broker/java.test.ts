import { join } from 'node:path';
import { compressionOf, producerId } from '@highwater/log-engine/records';
import { Metadata } from '@highwater/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  describeWith,
  type HighwaterProcess,
  runJava,
  runKafkaTool,
  startHighwater,
} from '../support/index.ts';
import { connectTo, endOffset, filesOf, storedBatches } from './support.ts';
import type { Wire } from './wire.ts';

describeWith(['kafka'], "Kafka's Java clients and tools", () => {
  let server: HighwaterProcess;
  let outcomes: Record<string, string>;

  const tool = async (name: string, ...args: string[]) =>
    (await runKafkaTool(`org.apache.kafka.tools.${name}`, ['--bootstrap-server', server.bootstrap, ...args]))
      .stdout;

  async function topicNamed(wire: Wire, name: string) {
    const { topics } = await wire.request(Metadata, 12, {
      topics: [{ name }],
      allowAutoTopicCreation: false,
    });
    return { ...topics[0], name };
  }

  beforeAll(async () => {
    server = await startHighwater();
    const source = join(import.meta.dirname, 'JavaClients.java');
    const { stdout } = await runJava(source, [server.bootstrap], { timeoutMs: 100_000 });
    outcomes = Object.fromEntries([...stdout.matchAll(/^(.+?): (.*)$/gm)].map((match) => match.slice(1)));
  });
  afterAll(() => server.stop());

  test.each(['defaults', 'gzip', 'snappy', 'lz4', 'zstd'])(
    'produce idempotently and consume: %s',
    async (name) => {
      expect(outcomes[name]).toBe('read back 2000');
      const wire = await connectTo(server);
      const batches = await storedBatches(wire, await topicNamed(wire, name));
      const kinds = batches.map((batch) => `${compressionOf(batch)} ${producerId(batch) >= 0}`);
      expect(new Set(kinds)).toEqual(new Set([`${name === 'defaults' ? 'none' : name} true`]));
    },
  );

  test('read in a group of the consumer protocol', () => {
    expect(outcomes['consumer group']).toMatch(/^polled [1-9]/);
  });

  test('commit, abort and are fenced in version 2 of the protocol, as kafka-transactions shows', async () => {
    expect(outcomes.transaction).toBe('fenced at offset 98');
    // Each of the 100 transactions has raised the epoch, and the successor has raised it twice.
    expect(await tool('TransactionsCommand', 'describe', '--transactional-id', 't')).toMatch(
      /\s102\s+Empty\s/,
    );
  });

  test('kafka-topics creates, describes and deletes a topic', async () => {
    const topics = (...args: string[]) => tool('TopicCommand', '--topic', 'orders', ...args);
    await topics('--create', '--partitions', '2', '--config', 'retention.ms=5000');
    const description = await topics('--describe');
    expect(description).toMatch(/PartitionCount: 2\s+ReplicationFactor: 1\s+Configs: retention.ms=5000$/m);
    expect(description).toMatch(/Partition: 1\s+Leader: 1\s+Replicas: 1\s+Isr: 1/);
    await topics('--delete');
    expect((await topicNamed(await connectTo(server), 'orders')).partitions).toEqual([]);
  });

  test('kafka-get-offsets gives the end of each partition', async () => {
    const lines = (await tool('GetOffsetShell', '--topic', 'defaults')).trim().split('\n');
    expect(lines.map((line) => line.replace(/\d+$/, ''))).toEqual([
      'defaults:0:',
      'defaults:1:',
      'defaults:2:',
    ]);
    expect(lines.reduce((sum, line) => sum + Number(line.split(':')[2]), 0)).toBe(2000);
  });

  test("DumpLogSegments reads a running broker's segment", async () => {
    const wire = await connectTo(server);
    const topic = await topicNamed(wire, 'zstd');
    const args = ['--print-data-log', '--files', filesOf(server, topic, '.log').join(',')];
    const { stdout } = await runKafkaTool('org.apache.kafka.tools.DumpLogSegments', args);
    expect(stdout).not.toMatch(/isvalid: false|invalid bytes/i);
    expect(stdout.match(/key: key (\d+) payload: value \1$/gm)).toHaveLength(await endOffset(wire, topic));
  });
});
