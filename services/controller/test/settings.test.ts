import { ALL_TOPIC_SETTINGS, RESOURCE_TYPE } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { incrementalAlterConfigs } from '../src/admin/alter-configs.ts';
import { createTopics } from '../src/admin/create-topics.ts';
import { World } from './world.ts';

/** What the first release takes for a topic. */
const OF_LEVEL_1 =
  `cleanup.policy compression.type delete.retention.ms flush.messages flush.ms index.interval.bytes
  max.compaction.lag.ms max.message.bytes message.timestamp.after.max.ms message.timestamp.before.max.ms
  message.timestamp.type min.cleanable.dirty.ratio min.compaction.lag.ms min.insync.replicas retention.bytes
  retention.ms segment.bytes segment.ms unclean.leader.election.enable`.split(/\s+/);

const configsOf = (settings) =>
  Object.entries(settings).map(([name, value]) => ({ name, value, configOperation: 0 }));

/** These only decide, so the world stays at its level. */
function create(world, settings, numPartitions = 1) {
  const topics = [
    { name: 't', numPartitions, replicationFactor: 1, assignments: [], configs: configsOf(settings) },
  ];
  const { change, reply } = createTopics(world, { topics, validateOnly: false });
  return { change, ...reply.topics[0] };
}

function alter(world, type, settings) {
  const resource = { resourceType: RESOURCE_TYPE[type], resourceName: type === 'topic' ? 't' : '' };
  const resources = [{ ...resource, configs: configsOf(settings) }];
  const { change, reply } = incrementalAlterConfigs(world, { resources, validateOnly: false });
  return { change, ...reply.responses[0] };
}

function worldAt(featureLevel) {
  const world = new World([null]);
  world.cluster.featureLevel = featureLevel;
  return world;
}

test.each([
  ...ALL_TOPIC_SETTINGS.filter(({ name }) => !OF_LEVEL_1.includes(name)).map((one) => [
    one.name,
    one.defaultText || (one.type === 'int' ? '5' : ''),
  ]),
  ['compression.type', 'lz4'],
  ['retention.bytes', '-2'],
])('%s=%s reaches the metadata only at feature level 2', (name, value) => {
  const brokerName = ALL_TOPIC_SETTINGS.find((one) => one.name === name).brokerSetting?.name;
  for (const level of [1, 2]) {
    const world = worldAt(level);
    const results = [create(world, { [name]: value })];
    world.apply(create(world, {}).change);
    results.push(alter(world, 'topic', { [name]: value }));
    if (brokerName) results.push(alter(world, 'broker', { [brokerName]: value }));
    for (const { change, errorMessage } of results) {
      expect(change !== undefined).toBe(level === 2);
      if (level === 1) expect(errorMessage).toContain('only at feature level 2');
    }
  }
});

test("the first release's settings need no higher level", () => {
  const old = ALL_TOPIC_SETTINGS.filter(({ name }) => OF_LEVEL_1.includes(name));
  const settings = Object.fromEntries(old.map(({ name, defaultText }) => [name, defaultText]));
  expect(create(worldAt(1), settings).errorCode).toBe(ErrorCode.NONE);
});

test('one refusal gives all the problems, and changes nothing', () => {
  const world = worldAt(2);
  const settings = {
    'retension.ms': '1',
    'segment.ms': 'soon',
    'flush.ms': null,
    'remote.storage.enable': 'true',
    'min.compaction.lag.ms': '9',
    'max.compaction.lag.ms': '8',
  };
  const problems = [
    'the closest is retention.ms',
    'segment.ms must be',
    '"flush.ms" needs a value',
    'no tiered storage',
    'must not be above max.compaction.lag.ms',
  ].map((words) => expect.stringContaining(words));
  const created = create(world, settings, 0);
  expect(created.errorMessage.split('; ')).toEqual([...problems, expect.stringContaining('one partition')]);

  world.apply(create(world, {}).change);
  const altered = alter(world, 'topic', settings);
  expect(altered.errorMessage.split('; ')).toEqual(problems);
  for (const result of [created, altered])
    expect(result).toMatchObject({ errorCode: ErrorCode.INVALID_CONFIG, change: undefined });
});

test('the list of problems fits the string of any version of the response', () => {
  const names = Array.from({ length: 1000 }, (_, index) => [`${'\0'.repeat(200)}${index}`, '']);
  const { errorMessage } = create(worldAt(2), Object.fromEntries(names));
  expect(errorMessage).toMatch(/; and more$/);
  expect(Buffer.byteLength(errorMessage)).toBeLessThan(2 ** 15);
});
