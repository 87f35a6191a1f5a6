import { Command } from 'commander';
import type { DeleteFlags, SetFlags } from '../admin/users.ts';
import { checked, targetFlag } from '../flags.ts';
import { userName } from '../terminal/connection.ts';
import { addDefaultSubcommand } from '../terminal/default-subcommand.ts';
import { addExamples } from '../terminal/help.ts';
import { clientCommand, type ClientFlags, ifExistsFlag } from './client-command.ts';

export function usersCommand(): Command {
  const users = new Command('users').description('list, set and delete users');
  addDefaultSubcommand(users, listCommand()).addCommand(setCommand()).addCommand(deleteCommand());
  return addExamples(users, [
    ['List the users', 'highwater users --user admin'],
    ['Create one', 'highwater users set alice --user admin'],
  ]);
}

function listCommand(): Command {
  return clientCommand(
    new Command('list').description('list the users'),
    [],
    [['Log in without being asked', 'highwater users list --user admin --password-file admin-password']],
  ).action(async (flags: ClientFlags) => (await import('../admin/users.ts')).listUsers(flags));
}

function setCommand(): Command {
  return clientCommand(
    new Command('set')
      .description('create a user, or replace its password')
      .argument('<name>', '', checked(userName)),
    [
      targetFlag(
        '--new-password-file <file>',
        'holds the new password (default: ask, or read standard input)',
      ),
    ],
    [
      ['Type the password, unseen', 'highwater users set alice --user admin'],
      [
        'Take it from a pipe',
        'printenv ALICE_PASSWORD | highwater users set alice --user admin --password-file admin-password',
      ],
    ],
  ).action(async (name: string, flags: SetFlags) => (await import('../admin/users.ts')).setUser(name, flags));
}

function deleteCommand(): Command {
  return clientCommand(
    new Command('delete')
      .description('delete a user; its ACLs stay')
      .argument('<name>', '', checked(userName)),
    [ifExistsFlag('user')],
    [['Delete a user', 'highwater users delete alice --user admin']],
  ).action(async (name: string, flags: DeleteFlags) =>
    (await import('../admin/users.ts')).deleteUser(name, flags),
  );
}
