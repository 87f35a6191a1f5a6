import { Command } from 'commander';
import type { DeleteFlags } from '../admin/groups.ts';
import type { ResetFlags } from '../admin/reset-group.ts';
import { checked, targetFlag, wholeNumber } from '../flags.ts';
import { addDefaultSubcommand } from '../terminal/default-subcommand.ts';
import { addExamples } from '../terminal/help.ts';
import {
  clientCommand,
  type ClientFlags,
  dryRunFlag,
  ifExistsFlag,
  MAX_INT32,
  repeatedFlag,
  someName,
} from './client-command.ts';

export function groupsCommand(): Command {
  const groups = new Command('groups').description('list, describe, reset and delete consumer groups');
  addDefaultSubcommand(groups, listCommand());
  for (const command of [describeCommand, resetCommand, deleteCommand]) groups.addCommand(command());
  return addExamples(groups, [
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
  ).action(async (flags: ClientFlags) => (await import('../admin/groups.ts')).listGroups(flags));
}

function describeCommand(): Command {
  return clientCommand(
    ofOneGroup('describe', "show a group's members, offsets and lag"),
    [],
    [['Print the total lag', 'highwater groups describe billing --json | jq .lag']],
  ).action(async (name: string, flags: ClientFlags) =>
    (await import('../admin/groups.ts')).describeGroup(name, flags),
  );
}

function resetCommand(): Command {
  return clientCommand(
    ofOneGroup('reset', 'set where a group reads next; stop its consumers first'),
    [
      targetFlag(
        '--to <where>',
        'earliest, latest, or a time in ISO 8601 or in milliseconds since 1970',
      ).conflicts('offset'),
      targetFlag(
        '--offset <number>',
        'an offset, in place of --to; needs one --topic',
        wholeNumber(0, Number.MAX_SAFE_INTEGER),
      ),
      repeatedFlag(
        '--topic <name>',
        'only this topic (default: those that the group has offsets for)',
        someName,
      ),
      repeatedFlag(
        '--partition <number>',
        'only this partition of the one --topic',
        wholeNumber(0, MAX_INT32),
      ),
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
  ).action(async (name: string, flags: ResetFlags) =>
    (await import('../admin/reset-group.ts')).resetGroup(name, flags),
  );
}

function deleteCommand(): Command {
  return clientCommand(
    ofOneGroup('delete', 'delete a group and its offsets; stop its consumers first'),
    [ifExistsFlag('group')],
    [['Forget a group', 'highwater groups delete billing']],
  ).action(async (name: string, flags: DeleteFlags) =>
    (await import('../admin/groups.ts')).deleteGroup(name, flags),
  );
}
