import { expect, test } from 'vitest';
import { describeEachServer, eventually, uniqueName } from '../support/index.ts';
import { groupOn } from './group-support.ts';
import { numbersOf, pollFor, range } from './support.ts';
import { transactionalTopic } from './transactional-topic.ts';

describeEachServer('reading transactions', (server) => {
  test('a consumer gets committed records only, and stops before an open transaction', async () => {
    const { clients, topic, at, ...log } = await transactionalTopic(server);
    const other = await log.open([90]);
    await log.commit([1]);
    await log.abort([91, 92]);
    await other.abort();
    await log.commit([2]);
    const open = await log.open([3]);
    await log.commit([4]);
    const consumer = clients.consumer();
    await consumer.assign([{ topic }]);
    expect(numbersOf(await pollFor(consumer, 2))).toEqual([1, 2]);
    expect(consumer.position(at).offset).toBe(9);
    expect(await consumer.poll({ waitMs: 200 })).toEqual([]);

    const eager = clients.consumer({ isolationLevel: 'read_uncommitted' });
    await eager.assign([{ topic }]);
    expect(numbersOf(await pollFor(eager, 7))).toEqual([90, 1, 91, 92, 2, 3, 4]);
    await open.commit();
    expect(numbersOf(await pollFor(consumer, 2))).toEqual([3, 4]);
    expect(() => clients.consumer({ isolationLevel: 'committed' })).toThrow(/isolationLevel must be one of/);
  });

  test('no way of starting at the end tears an open transaction', async () => {
    const { clients, topic, at, ...log } = await transactionalTopic(server);
    await log.commit([0]);
    const open = await log.open([1, 2]);
    const [assigned, sought, lost] = [{}, {}, { onOutOfRange: 'latest' }].map((each) =>
      clients.consumer(each),
    );
    await assigned.assign([{ topic, from: 'latest' }]);
    await sought.assign([{ topic }]);
    await sought.seek(at, 'latest');
    await lost.assign([{ topic, from: 1000 }]);
    const member = clients.consumer({ groupId: uniqueName('group'), onNoOffset: 'latest' });
    member.subscribe([topic]);
    const all = [assigned, sought, lost, member];
    await eventually(() => expect(all.map((each) => each.position(at).offset)).toEqual([2, 2, 2, 2]));
    await open.commit();
    for (const each of all) expect(numbersOf(await pollFor(each, 2))).toEqual([1, 2]);
  });

  test('a read goes on past aborted batches, and a marker does not end its wait', async () => {
    const { clients, topic, ...log } = await transactionalTopic(server);
    await log.abort(range(100, 130), 100_000);
    await log.commit([1]);
    const reader = clients.reader();
    const read = async (offset: number, waitMs: number) => {
      const request = {
        topic,
        partitions: [{ partition: 0, offset }],
        maxBytes: 1000,
        maxRecords: 1,
        waitMs,
      };
      const [{ records, nextOffset }] = (await reader.read(request)).partitions;
      return [numbersOf(records), nextOffset];
    };
    expect(await read(0, 0)).toEqual([[1], 33]);
    const waiting = read(33, 30_000);
    await log.abort([99]);
    await log.commit([2]);
    expect(await waiting).toEqual([[2], 37]);
    await log.abort([98]);
    expect(await read(37, 0)).toEqual([[], 39]);
  });
});

describeEachServer("a consumer's offsets in a transaction", (server) => {
  async function scene(partitions = 1) {
    const group = await groupOn(server, partitions);
    const output = await group.clients.topic();
    const producer = group.clients.producer({ transactionalId: uniqueName('copier') });
    const copy = (consumer, records, after = async () => {}) =>
      producer.transaction(async (tx) => {
        await tx.sendAll(
          output,
          records.map(({ value }) => ({ value })),
        );
        await tx.commitOffsets(consumer);
        await after();
      });
    return { ...group, copy, copied: async () => numbersOf(await group.clients.readAll(output)) };
  }
  const fail = () => Promise.reject(new Error('Aborted on purpose'));

  test('after an abort the records come again, also where nothing was ever committed', async () => {
    const { copy, copied, ...group } = await scene();
    await group.send(1);
    const consumer = group.member({ autoCommit: false, onNoOffset: 'latest' });
    await eventually(() => consumer.events.length > 0);
    await group.send(4);
    const records = await pollFor(consumer, 2);
    await expect(copy(consumer, records, fail)).rejects.toThrow('on purpose');
    await expect(copy(consumer, records)).rejects.toMatchObject({ code: 'POLL_REQUIRED' });
    await copy(consumer, await pollFor(consumer, 3));
    await expect(copy(consumer, await pollFor(consumer, 1), fail)).rejects.toThrow('on purpose');
    await copy(consumer, await pollFor(consumer, 1));
    expect(await copied()).toEqual([1, 2, 3, 4]);
    await eventually(async () => expect(await group.committed()).toEqual([5]));
  });

  test('a consumer that commits by itself is refused', async () => {
    const { copy, ...group } = await scene();
    await expect(copy(group.member(), [{ value: '1' }])).rejects.toThrow(/autoCommit: false/);
  });

  test('a rebalance between the read and the commit fails the transaction', async () => {
    const { copy, copied, ...group } = await scene();
    await group.send(2);
    const consumer = group.member({ autoCommit: false });
    const records = await pollFor(consumer, 2);
    // The partition comes back in a later generation, so the coordinator would take the commit.
    consumer.subscribe([group.topic, await group.clients.topic()]);
    records.push(...(await pollFor(consumer, 2)));
    await expect(copy(consumer, records)).rejects.toMatchObject({ code: 'PARTITION_LOST' });
    await copy(consumer, await pollFor(consumer, 2));
    expect(await copied()).toEqual([0, 1]);
  });

  test('the next owner waits for pending offsets, which do not hold up a description', async () => {
    const { copy, ...group } = await scene();
    await group.send(3);
    const first = group.member({ autoCommit: false });
    let second;
    await copy(first, await pollFor(first, 2), async () => {
      await first.close();
      second = group.member();
      expect(await second.poll({ waitMs: 1000 })).toEqual([]);
      expect(await group.committed()).toEqual([]);
    });
    expect(numbersOf(await pollFor(second, 1))).toEqual([2]);
  });
});
