import { DeleteTopics, errorName, Metadata, randomUuid, ZERO_UUID } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { describeEachServer, eventually, uniqueName } from '../support/index.ts';
import { connectTo, createTopic, errorsOf, fetchPartitions, versionsOf } from './support.ts';

const named = (...names: string[]) => ({
  topics: names.map((name) => ({ name })),
  allowAutoTopicCreation: false,
});

describeEachServer('Metadata', (server) => {
  test.each(versionsOf(Metadata))('v%i describes the broker and a topic', async (version) => {
    const wire = await connectTo(server);
    const { name, topicId } = await createTopic(wire, 2);
    const { brokers, controllerId, clusterId, topics } = await wire.request(
      Metadata,
      version,
      named(name, name),
    );

    expect(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`])).toEqual([
      [1, server.bootstrap],
    ]);
    expect(controllerId).toBe(version >= 1 ? 1 : -1);
    expect(clusterId).toEqual(version >= 2 ? expect.stringMatching(/^[\w-]{22}$/) : null);
    expect(topics).toMatchObject([
      { errorCode: 0, name, topicId: version >= 10 ? topicId : ZERO_UUID, isInternal: false },
    ]);
    expect(topics[0].partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex)).toEqual(
      [0, 1].map((partitionIndex) => ({
        ...{ errorCode: 0, partitionIndex, leaderId: 1, leaderEpoch: version >= 7 ? 0 : -1 },
        ...{ replicaNodes: [1], isrNodes: [1], offlineReplicas: [], minIsr: -1 },
      })),
    );

    const names = async (topics: [] | null) =>
      (await wire.request(Metadata, version, { topics })).topics.map((topic) => topic.name);
    expect(await names(version === 0 ? [] : null)).toContain(name);
    if (version > 0) expect(await names([])).toEqual([]);
  });

  test.each(versionsOf(Metadata))('v%i refuses bad topic names', async (version) => {
    const names = [
      '',
      '.',
      '..',
      '../up',
      'two words',
      'naïve',
      'nul\0',
      'x'.repeat(250),
      'x'.repeat(32_767),
    ];
    const request = { ...named(...names), allowAutoTopicCreation: true };
    const { topics } = await (await connectTo(server)).request(Metadata, version, request);
    expect(errorsOf(topics)).toEqual(names.map(() => 'INVALID_TOPIC_EXCEPTION'));
    expect(topics.map(({ name }) => name).sort()).toEqual(names.sort());
  });

  test('creates a topic only when the request allows it', async () => {
    const wire = await connectTo(server);
    const [unwanted, wanted, wantedByOldClient] = [uniqueName(), uniqueName(), uniqueName()];
    const errors = async () =>
      Object.fromEntries(
        (await wire.request(Metadata, 4, named(unwanted, wanted, wantedByOldClient))).topics.map((topic) => [
          topic.name,
          errorName(topic.errorCode),
        ]),
      );
    await errors();
    const first = await wire.request(Metadata, 4, { topics: [{ name: wanted }] });
    await wire.request(Metadata, 3, { topics: [{ name: wantedByOldClient }] });

    expect(errorsOf(first.topics)).toEqual([
      server.name === 'Highwater' ? 'NONE' : 'UNKNOWN_TOPIC_OR_PARTITION',
    ]);
    const expected = {
      [unwanted]: 'UNKNOWN_TOPIC_OR_PARTITION',
      [wanted]: 'NONE',
      [wantedByOldClient]: 'NONE',
    };
    await eventually(async () => expect(await errors()).toEqual(expected));
  });

  test('finds a topic by its id from v12', async () => {
    const wire = await connectTo(server);
    const { name, topicId } = await createTopic(wire);
    const byId = async (version: number, topicId: string) =>
      (await wire.request(Metadata, version, { topics: [{ name: null, topicId }] })).topics;
    expect(await byId(12, topicId)).toMatchObject([{ errorCode: 0, name, topicId }]);
    expect(errorsOf(await byId(12, randomUuid(Math.random)))).toEqual(['UNKNOWN_TOPIC_ID']);
    expect(errorsOf(await byId(11, topicId))).toEqual(['INVALID_REQUEST']);
  });

  test('gives a recreated topic a new id, and forgets the old one', async () => {
    const wire = await connectTo(server);
    const old = await createTopic(wire);
    await wire.request(DeleteTopics, 5, { topicNames: [old.name], timeoutMs: 30_000 });
    await eventually(async () => (await fetchPartitions(wire, old, [{}]))[0].error === 'UNKNOWN_TOPIC_ID');
    const recreated = await createTopic(wire, 1, {}, old.name);
    expect(recreated.topicId).not.toBe(old.topicId);
    expect(errorsOf(await fetchPartitions(wire, old, [{}]))).toEqual(['UNKNOWN_TOPIC_ID']);
  });
});
