import { expect, test } from 'vitest';
import { describeEachServer, uniqueName } from '../support/index.ts';
import { groupOn } from './group-support.ts';
import { numbersOf, pollFor } from './support.ts';

describeEachServer('Admin, for groups', (server) => {
  test('lists, describes and deletes a group', async () => {
    const { admin, groupId, topic, ...group } = await groupOn(server, 2);
    await group.send(2);
    const member = group.member({ clientId: 'tea' });
    await pollFor(member, 2);
    await member.commit();
    const listing = { groupId, state: 'Stable', protocolType: 'consumer' };
    const assignment = [0, 1].map((partition) => ({ topic, partition }));
    expect(await admin.listGroups()).toContainEqual(listing);
    expect(await admin.describeGroup(groupId)).toEqual({
      ...listing,
      assignor: 'range',
      members: [
        {
          memberId: expect.stringMatching(/^tea-/),
          groupInstanceId: null,
          clientId: 'tea',
          clientHost: '/127.0.0.1',
          subscription: [topic],
          assignment,
        },
      ],
    });

    const busy = { code: 'NON_EMPTY_GROUP', retriable: false };
    await expect(admin.deleteGroup(groupId)).rejects.toMatchObject(busy);
    await expect(admin.alterGroupOffsets(groupId, [{ topic, to: 0 }])).rejects.toMatchObject(busy);
    await expect(admin.deleteGroupOffsets(groupId, assignment)).rejects.toMatchObject({
      code: 'GROUP_SUBSCRIBED_TO_TOPIC',
    });

    await member.close();
    await admin.deleteGroup(groupId);
    const unknown = { code: 'GROUP_ID_NOT_FOUND' };
    await expect(admin.describeGroup(groupId)).rejects.toMatchObject(unknown);
    await expect(admin.deleteGroup(groupId)).rejects.toMatchObject(unknown);
    await expect(admin.deleteGroupOffsets(groupId, assignment)).rejects.toMatchObject(unknown);
    expect(await admin.listGroupOffsets(groupId)).toEqual([]);
  });

  test('sets and deletes offsets', async () => {
    const { admin, groupId, topic, ...group } = await groupOn(server, 2);
    await group.send(6);
    expect(await admin.alterGroupOffsets(groupId, [{ topic, to: 'latest' }])).toEqual(
      [0, 1].map((partition) => ({ topic, partition, offset: 3, leaderEpoch: undefined })),
    );
    await admin.alterGroupOffsets(groupId, [
      { topic, partition: 0, to: 2 },
      { topic, partition: 1, to: { timestamp: 0 } },
    ]);
    expect(await group.committed()).toEqual([2, 0]);
    await admin.deleteGroupOffsets(groupId, [{ topic, partition: 1 }]);
    expect(await group.committed()).toEqual([2]);
    expect(numbersOf(await pollFor(group.member({ onNoOffset: 'latest' }), 1))).toEqual([4]);

    await expect(admin.alterGroupOffsets(groupId, [{ topic: uniqueName(), to: 0 }])).rejects.toMatchObject({
      code: 'UNKNOWN_TOPIC_OR_PARTITION',
    });
    await expect(admin.alterGroupOffsets(groupId, [{ topic } as never])).rejects.toThrow(TypeError);
    await expect(admin.listGroupOffsets('')).rejects.toThrow(/groupId must be/);
  });
});
