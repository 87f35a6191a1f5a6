import { expect } from 'vitest';
import { uniqueName } from '../../support/index.ts';
import { balanced, caughtUp, endsOf, fill, readBy, type Scenario, type Stage, until } from '../stage.ts';

/** Fails if the group has another protocol than the stage's, as when a client has fallen back to the classic one. */
async function describeGroup({ observer, protocol }: Stage, group: string) {
  if (protocol === 'consumer') return observer.consumerGroup(group);
  const described = await observer.group(group);
  expect(described.protocolType).toBe('consumer');
  return described;
}

export const shareTopic: Scenario = async (stage) => {
  const { observer, join } = stage;
  const topic = await observer.createTopic(4);
  const group = uniqueName();
  const members = await Promise.all([join({ topic, group }), join({ topic, group })]);
  await balanced(members, 4);
  await fill(observer, topic, 25);

  const stored = await caughtUp(observer, topic, members);
  expect(readBy(...members)).toEqual(stored);
  for (const member of members) {
    expect(readBy(member)).toEqual(stored.filter(({ partition }) => member.assignment.includes(partition)));
  }
  expect(await describeGroup(stage, group)).toMatchObject({ groupState: 'Stable', members: [{}, {}] });
};

export const rebalance: Scenario = async (stage) => {
  const { observer, join, repeat } = stage;
  const topic = await observer.createTopic(4);
  const group = uniqueName();
  const stopWriting = repeat(() => fill(observer, topic, 2));
  const first = await join({ topic, group });
  await balanced([first], 4);
  await until(() => first.records.length > 0);

  const second = await join({ topic, group });
  await balanced([first, second], 4);
  await until(() => second.records.length > 0);

  // A kcat that is told to stop commits the record in its hands without printing it, so it leaves when idle.
  await stopWriting();
  await caughtUp(observer, topic, [first, second]);
  // The first member is the group's leader, so the second must take that over too.
  await first.call('leave', {});
  expect((await describeGroup(stage, group)).members).toHaveLength(1);
  await fill(observer, topic, 10);
  await balanced([second], 4);
  await caughtUp(observer, topic, [first, second]);
};

export const commitAndResume: Scenario = async (stage) => {
  const { observer, join } = stage;
  const topic = await observer.createTopic();
  const group = uniqueName();
  await fill(observer, topic, 20);
  const first = await join({ topic, group });
  const early = await caughtUp(observer, topic, [first]);
  await first.call('leave', {});
  expect(await observer.committed(group, topic)).toEqual(endsOf(early));
  expect(await describeGroup(stage, group)).toMatchObject({ groupState: 'Empty', members: [] });

  await fill(observer, topic, 10);
  const second = await join({ topic, group });
  const all = await caughtUp(observer, topic, [first, second]);
  expect(readBy(first, second)).toEqual(all);
};
