import { COMPRESSIONS, compressionOf, producerId } from '@highwater/log-engine/records';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  describeWith,
  eventually,
  type HighwaterProcess,
  kcat,
  type RunOptions,
  startHighwater,
  uniqueName,
} from '../support/index.ts';
import { connectTo, createTopic, endOffset, range, storedBatches } from './support.ts';

const lines = range(5000)
  .map((index) => `key ${index}:value ${index} ${'é'.repeat(40)}\n`)
  .join('');

describeWith(['kcat'], 'kcat', () => {
  let server: HighwaterProcess;
  const run = (args: string[], options?: RunOptions) => kcat(['-b', server.bootstrap, ...args], options);
  const consume = async (topic: string, ...args: string[]) =>
    String((await run(['-C', '-t', topic, '-e', '-K:', '-X', 'check.crcs=true', ...args])).stdout);

  beforeAll(async () => {
    server = await startHighwater();
  });
  afterAll(() => server.stop());

  test.each(COMPRESSIONS)('produces idempotently with compression %s, and reads it back', async (codec) => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    await run(['-P', '-t', topic.name, '-K:', '-z', codec, '-X', 'enable.idempotence=true'], {
      input: lines,
    });

    // librdkafka sends a batch as it is if compression would not shrink it, so only the largest is sure to be.
    const [largest] = (await storedBatches(wire, topic)).sort((a, b) => b.length - a.length);
    expect([compressionOf(largest), producerId(largest) >= 0]).toEqual([codec, true]);
    expect(await consume(topic.name)).toBe(lines);
    expect(await consume(topic.name, '-o', '-1')).toMatch(/^key 4999:.*\n$/);
  });

  test.each([
    ['uncompressed', {}, 'enable.idempotence=true'],
    ['gzip', { 'compression.gzip.level': 9 }, 'acks=1'],
    ['snappy', {}, 'acks=all'],
    ['lz4', {}, 'acks=0'],
    ['lz4', { 'compression.lz4.level': 17 }, 'enable.idempotence=true'],
    ['zstd', { 'compression.zstd.level': 12 }, 'acks=all'],
  ])('reads back in order what was converted to %s with %j and %s', async (type, level, setting) => {
    const wire = await connectTo(server);
    const topic = await createTopic(wire, 1, { 'compression.type': type, ...level });
    const codec = type === 'uncompressed' ? 'gzip' : 'none';
    await run(['-P', '-t', topic.name, '-K:', '-z', codec, '-X', setting, '-X', 'batch.num.messages=200'], {
      input: lines,
    });
    await eventually(async () => (await endOffset(wire, topic)) === 5000);

    const stored = new Set((await storedBatches(wire, topic)).map((batch) => compressionOf(batch)));
    expect([...stored]).toEqual([type === 'uncompressed' ? 'none' : type]);
    expect(await consume(topic.name)).toBe(lines);
  });

  test('creates a topic by producing to it, lists it and looks offsets up by time', async () => {
    const name = uniqueName();
    await run(['-P', '-t', name, '-p', '1', '-K:'], { input: 'a:b\n' });
    expect(await consume(name)).toBe('a:b\n');
    expect(String((await run(['-L'])).stdout)).toContain(`topic "${name}" with 3 partitions`);
    expect(String((await run(['-Q', '-t', `${name}:1:1000`])).stdout)).toBe(`${name} [1] offset 0\n`);
  });

  test('produces in a transaction', async () => {
    const name = uniqueName();
    await run(['-P', '-t', name, '-K:', '-X', 'transactional.id=t'], { input: 'a:b\n' });
    await eventually(async () => expect(await consume(name)).toBe('a:b\n'));
  });
});
