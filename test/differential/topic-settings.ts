import { buildBatch, compressBatch, COMPRESSIONS, splitBatches } from '@highwater/log-engine/records';
import { CreateTopics, DescribeConfigs, Fetch, Produce } from '@highwater/protocol';
import { expect } from 'vitest';
import { newTopic, range } from '../broker/support.ts';
import type { Scene } from './scene.ts';

const NUMBERS = [-131_073, -131_072, -3, -2, -1, 0, 1, 3, 4, 9, 10, 17, 18, 22, 23, 2 ** 20, 2 ** 31 - 9];
const VALUES = [
  ...[...NUMBERS, 2 ** 31 - 8, 2 ** 31, '9223372036854775807', '9223372036854775808', '0.5', ' 5 ', '+5'],
  ...['', 'true', 'FALSE', 'soon', '*', '0:1, 1:2', '0:1,*', 'compact, delete', 'delete,delete', 'Compact'],
  ...['uncompressed', 'none', 'gzip', 'snappy', 'lz4', 'zstd', 'ZSTD', 'LogAppendTime'],
].map(String);

function produce({ pair }: Scene, name: string, records: Buffer, version = 11) {
  const topicData = [{ name, partitionData: [{ index: 0, records }] }];
  const excuse = ({ responses: [{ partitionResponses }] }) => {
    const [{ errorCode, baseOffset, recordErrors }] = partitionResponses;
    return { errorCode, baseOffset, recordErrors };
  };
  return pair.ask(Produce, version, { acks: -1, timeoutMs: 30_000, topicData }, { excuse });
}

/** The two compress to different bytes, so this compares the headers without their length and CRC. */
async function fetchHeaders({ pair }: Scene, topic: string, version: number) {
  const topics = [{ topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 2 ** 20 }] }];
  const excuse = ({ responses: [{ partitions }] }) => ({
    errorCode: partitions[0].errorCode,
    headers: splitBatches(Buffer.from(partitions[0].records ?? '', 'hex')).map(
      (batch) => batch.toString('hex', 0, 8) + batch.toString('hex', 21, 61),
    ),
  });
  await pair.ask(Fetch, version, { maxWaitMs: 0, minBytes: 1, topics }, { excuse });
}

/** Comparisons that go through every case, where the others draw a few. */
export const topicSettingChecks = {
  async 'every topic setting of Kafka has the same type, default and valid values'(scene: Scene) {
    const resources = [{ resourceType: 2, resourceName: scene.topics[0].name, configurationKeys: null }];
    const excuse = ({ results: [{ configs }] }) =>
      configs.map(({ name, value, configType }) => ({
        name,
        configType,
        value: name === 'min.insync.replicas' ? undefined : value,
      }));
    const described = await scene.pair.ask(DescribeConfigs, 4, { resources }, { excuse });
    expect(described).toHaveLength(37);

    for (const { name, value } of described) {
      const values = [value ?? '1', ...VALUES];
      const topics = values.map((one, index) => newTopic(`t${index}`, 1, { [name]: one }));
      const errorsByValue = (response) =>
        response.topics.map((topic) => `${name}=${values[topic.name.slice(1)]} ${topic.errorCode}`);
      await scene.pair.ask(CreateTopics, 7, { topics, validateOnly: true }, { excuse: errorsByValue });
    }
  },

  async 'compression.type stores the same batches, for clients of every age'(scene: Scene) {
    const records = range(50).map((index) => ({
      timestampMs: scene.startMs + (index % 7),
      value: `v${index}`,
    }));
    for (const type of ['uncompressed', 'gzip', 'snappy', 'lz4', 'zstd']) {
      const { name } = await scene.newTopic({ 'compression.type': type });
      for (const [index, codec] of COMPRESSIONS.entries()) {
        const stamp = { producerId: 7, producerEpoch: 0, baseSequence: index * records.length };
        const batch = await compressBatch(buildBatch(records, stamp), codec);
        for (const version of [6, 11]) await produce(scene, name, batch, version);
      }
      for (const version of [4, 9, 10, 12]) await fetchHeaders(scene, name, version);
    }
  },

  async 'the limits on size hold before and after recompression'(scene: Scene) {
    const batchOf = (sizeBytes: number) =>
      buildBatch([{ timestampMs: scene.startMs, value: Buffer.alloc(sizeBytes) }]);
    const limits = [{ 'max.message.bytes': '1000' }, { 'max.decompressed.message.bytes': '940' }];
    for (const type of ['producer', 'uncompressed', 'lz4']) {
      for (const limit of limits) {
        const { name } = await scene.newTopic({ 'compression.type': type, ...limit });
        for (const codec of ['none', 'gzip'] as const)
          for (const sizeBytes of range(8, 928))
            await produce(scene, name, await compressBatch(batchOf(sizeBytes), codec));
      }
    }
  },
};
