import { Command } from 'commander';
import { checked, idNumber, offsetNumber, targetFlag } from '../flags/common.ts';
import { addExamples, addSubcommands } from '../terminal/commander.ts';
import { clientCommand, dryRunFlag, ifExistsFlag, lazily, repeatedFlag, someName } from './client-command.ts';

export function groupsCommand(): Command {
  const command = new Command('groups').description('list, describe, reset and delete consumer groups');
  addSubcommands(command, listCommand(), describeCommand(), resetCommand(), deleteCommand());
  return addExamples(command, [
    ['List the groups with their lag', 'highwater groups'],
    ['Have one read everything again', 'highwater groups reset billing --to earliest'],
  ]);
}

function ofOneGroup(name: string, description: string): Command {
  return new Command(name).description(description).argument('<group>', '', checked(someName));
}

function listCommand(): Command {
  return clientCommand(
    new Command('list').description('list the groups with their lag'),
    [],
    [
      [
        'Name those that are far behind',
        "highwater groups list --json | jq -r '.groups[] | select(.lag > 1000).name'",
      ],
    ],
  ).action(lazily(async () => (await import('../admin/groups.ts')).listGroups));
}

function describeCommand(): Command {
  return clientCommand(
    ofOneGroup('describe', "show a group's members, offsets and lag"),
    [],
    [['Print the total lag', 'highwater groups describe billing --json | jq .lag']],
  ).action(lazily(async () => (await import('../admin/groups.ts')).describeGroup));
}

function resetCommand(): Command {
  return clientCommand(
    ofOneGroup('reset', 'set where a group reads next; stop its consumers first'),
    [
      targetFlag(
        '--to <where>',
        'earliest, latest, or a time in ISO 8601 or in milliseconds since 1970',
      ).conflicts('offset'),
      targetFlag('--offset <number>', 'an offset, in place of --to; needs one --topic', offsetNumber),
      repeatedFlag(
        '--topic <name>',
        'only this topic (default: those that the group has offsets for)',
        someName,
      ),
      repeatedFlag('--partition <number>', 'only this partition of the one --topic', idNumber),
      dryRunFlag(),
    ],
    [
      [
        'See what going back to a time would do',
        'highwater groups reset billing --to 2026-01-31T09:30:00Z --dry-run',
      ],
      ['Skip all that is waiting in one topic', 'highwater groups reset billing --topic orders --to latest'],
      [
        'Step over a bad record at offset 41',
        'highwater groups reset billing --topic orders --partition 2 --offset 42',
      ],
    ],
  ).action(lazily(async () => (await import('../admin/reset-group.ts')).resetGroup));
}

function deleteCommand(): Command {
  return clientCommand(
    ofOneGroup('delete', 'delete a group and its offsets; stop its consumers first'),
    [ifExistsFlag('group')],
    [['Forget a group', 'highwater groups delete billing']],
  ).action(lazily(async () => (await import('../admin/groups.ts')).deleteGroup));
}
