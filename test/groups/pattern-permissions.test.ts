import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  CreateTopics,
  ErrorCode,
  FindCoordinator,
} from '@highwater/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { newTopic } from '../broker/support.ts';
import { Accounts, eventually, logInAs, startSecureHighwater } from '../support/index.ts';

const CALL = { timeoutMs: 20_000 };
const groupId = 'g';

test('a pattern gives each member only the topics that its user may describe', async () => {
  const server = await startSecureHighwater();
  onTestFinished(() => server.stop());
  const accounts = new Accounts(server);
  const { topics } = await accounts.ask(CreateTopics, {
    topics: ['t-a', 't-b', 't-c'].map((name) => newTopic(name)),
  });
  await eventually(
    async () =>
      (await accounts.ask(FindCoordinator, { coordinatorKeys: [groupId] })).coordinators[0].errorCode === 0,
  );

  async function member(memberId: string, visible: string[]) {
    const user = await accounts.add(
      { operation: 'READ', group: groupId },
      ...visible.map((topic) => ({ operation: 'DESCRIBE', topic })),
    );
    const connection = await logInAs(server, user);
    onTestFinished(() => connection.close());
    const request = {
      groupId,
      memberId,
      memberEpoch: 0,
      rebalanceTimeoutMs: 60_000,
      subscribedTopicRegex: 't-.',
      topicPartitions: [],
    };
    /** Joins afresh, owning nothing, and returns the names of the topics that it is given. */
    const join = async () => {
      const { assignment } = await connection.request(ConsumerGroupHeartbeat, request, CALL);
      const ids = assignment?.topicPartitions.map(({ topicId }) => topicId);
      return topics
        .filter(({ topicId }) => ids?.includes(topicId))
        .map(({ name }) => name)
        .join();
    };
    const describe = () =>
      connection.request(
        ConsumerGroupDescribe,
        { groupIds: [groupId], includeAuthorizedOperations: false },
        CALL,
      );
    return { user, join, describe };
  }

  const [first, second] = [await member('first', ['t-a', 't-b']), await member('second', [])];
  await eventually(async () => (await first.join()) === 't-a,t-b');
  expect([await second.join(), await first.join(), await second.join()]).toEqual(['', 't-a,t-b', '']);
  expect((await second.describe()).groups[0]).toMatchObject({
    errorCode: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    members: [],
  });

  await accounts.grant(second.user, { operation: 'DESCRIBE', topic: 't-c' });
  await accounts.revoke(first.user, { operation: 'DESCRIBE', topic: 't-b' });
  expect([await second.join(), await first.join()]).toEqual(['t-c', 't-a']);
});
