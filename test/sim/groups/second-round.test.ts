import {
  ConsumerAssignment,
  ConsumerSubscription,
  ErrorCode,
  JoinGroup,
  SyncGroup,
} from '@highwater/protocol';
import { expect, test } from 'vitest';
import { simulate } from '../index.ts';
import { GROUP_ID as groupId } from './member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';

const versioned = (struct, fields) => Buffer.concat([Buffer.of(0, 1), struct.encode(fields, 1)]);
const ofTopic = (partitions: number[]) => [{ name: 't', partitions }];

test.each([
  ['rebalances, if the leader had withheld one of its partitions', [0], 2],
  ['does not, if it had kept them all', [0, 1], 1],
])('a cooperative static member that restarts %s', (_, assigned, expectedGenerationId) =>
  simulate(1, async (sim) => {
    const coordinator = await awaitCoordinator(sim, await sim.cluster({ settings: GROUP_SETTINGS }));
    const identity = { groupId, groupInstanceId: 'a' };
    const start = (owned: number[]) => {
      const metadata = versioned(ConsumerSubscription, { topics: ['t'], ownedPartitions: ofTopic(owned) });
      const protocols = [{ name: 'cooperative-sticky', metadata }];
      const request = { ...identity, memberId: '', sessionTimeoutMs: 10_000, rebalanceTimeoutMs: 10_000 };
      return sim.client.request(coordinator, JoinGroup, { ...request, protocolType: 'consumer', protocols });
    };
    const { memberId, generationId } = await start([0, 1]);
    const member = { ...identity, memberId, generationId };
    const assignment = versioned(ConsumerAssignment, { assignedPartitions: ofTopic(assigned) });
    const sync = {
      ...member,
      protocolType: 'consumer',
      protocolName: 'cooperative-sticky',
      assignments: [{ memberId, assignment }],
    };
    expect((await sim.client.request(coordinator, SyncGroup, sync)).errorCode).toBe(ErrorCode.NONE);

    expect(await start([])).toMatchObject({ errorCode: ErrorCode.NONE, generationId: expectedGenerationId });
  }),
);
