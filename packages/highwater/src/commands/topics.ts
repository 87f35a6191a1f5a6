import { Command } from 'commander';
import { flag, MAX_INT32, targetFlag, wholeNumber } from '../flags/common.ts';
import { addExamples, addSubcommands } from '../terminal/commander.ts';
import {
  clientCommand,
  dryRunFlag,
  ifExistsFlag,
  lazily,
  moveFlags,
  repeatedFlag,
  someName,
} from './client-command.ts';

const partitionCount = wholeNumber(1, MAX_INT32);
const replicaCount = wholeNumber(1, 2 ** 15 - 1);

export function topicsCommand(): Command {
  const command = new Command('topics').description('list, create, describe, alter and delete topics');
  addSubcommands(command, listCommand(), createCommand(), describeCommand(), alterCommand(), deleteCommand());
  return addExamples(command, [
    ['List the topics', 'highwater topics'],
    ['Create one', 'highwater topics create orders --partitions 6'],
  ]);
}

function listCommand(): Command {
  return clientCommand(
    new Command('list').description('list the topics'),
    [flag('--internal', "include the cluster's own topics")],
    [['Print only the names', "highwater topics list --json | jq -r '.topics[].name'"]],
  ).action(lazily(async () => (await import('../admin/topics.ts')).listTopics));
}

function createCommand(): Command {
  return clientCommand(
    new Command('create').description('create a topic, and wait until it takes writes').argument('<topic>'),
    [
      flag('--partitions <count>', "how many partitions (default: the cluster's)", partitionCount),
      flag(
        '--replication-factor <count>',
        "how many replicas of each (default: the cluster's)",
        replicaCount,
      ),
      repeatedFlag('--set <name=value>', "a topic setting, by Kafka's name", assignment),
      flag('--if-not-exists', 'succeed if the topic exists, and leave it as it is'),
    ],
    [
      ['Keep records for a day', 'highwater topics create orders --partitions 6 --set retention.ms=86400000'],
      ["Keep each key's latest record", 'highwater topics create prices --set cleanup.policy=compact'],
    ],
  ).action(lazily(async () => (await import('../admin/topics.ts')).createTopic));
}

function describeCommand(): Command {
  return clientCommand(
    new Command('describe')
      .description("show a topic's partitions, offsets and settings")
      .argument('<topic>'),
    [],
    [
      ['Show leaders, replicas and offsets', 'highwater topics describe orders'],
      ['Print every setting, defaults included', 'highwater topics describe orders --json | jq .config'],
    ],
  ).action(lazily(async () => (await import('../admin/topics.ts')).describeTopic));
}

function alterCommand(): Command {
  return clientCommand(
    new Command('alter').description("change a topic's partitions, replicas or settings").argument('<topic>'),
    [
      targetFlag('--partitions <count>', 'the new total, which cannot be lower', partitionCount),
      targetFlag(
        '--replication-factor <count>',
        'the new number of replicas of each partition',
        replicaCount,
      ),
      repeatedFlag('--set <name=value>', "a topic setting, by Kafka's name", assignment),
      repeatedFlag('--unset <name>', 'a setting to take back to its default', someName),
      dryRunFlag(),
      ...moveFlags(),
    ],
    [
      ['Add partitions. Keys then map to other partitions', 'highwater topics alter orders --partitions 12'],
      [
        'Change one setting, and drop another',
        'highwater topics alter orders --set retention.ms=3600000 --unset segment.ms',
      ],
      ['Copy each partition to three brokers', 'highwater topics alter orders --replication-factor 3'],
    ],
  ).action(lazily(async () => (await import('../admin/alter-topic.ts')).alterTopic));
}

function deleteCommand(): Command {
  return clientCommand(
    new Command('delete').description('delete a topic and its records, for good').argument('<topic>'),
    [ifExistsFlag('topic')],
    [['Clean up after a test', 'highwater topics delete scratch --if-exists']],
  ).action(lazily(async () => (await import('../admin/topics.ts')).deleteTopic));
}

function assignment(text: string): { name: string; value: string } {
  const at = someName(text).indexOf('=');
  if (at > 0) return { name: text.slice(0, at), value: text.slice(at + 1) };
  throw new RangeError('Expected name=value, as in retention.ms=86400000');
}
