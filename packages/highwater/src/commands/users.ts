import { Command } from 'commander';
import { checked, targetFlag } from '../flags/common.ts';
import { userName } from '../flags/connection.ts';
import { addExamples, addSubcommands } from '../terminal/commander.ts';
import { clientCommand, ifExistsFlag, lazily } from './client-command.ts';

export function usersCommand(): Command {
  const command = new Command('users').description('list, set and delete users');
  addSubcommands(command, listCommand(), setCommand(), deleteCommand());
  return addExamples(command, [
    ['List the users', 'highwater users --user admin'],
    ['Create one', 'highwater users set alice --user admin'],
  ]);
}

function listCommand(): Command {
  return clientCommand(
    new Command('list').description('list the users'),
    [],
    [['Log in without being asked', 'highwater users list --user admin --password-file admin-password']],
  ).action(lazily(async () => (await import('../admin/users.ts')).listUsers));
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
  ).action(lazily(async () => (await import('../admin/users.ts')).setUser));
}

function deleteCommand(): Command {
  return clientCommand(
    new Command('delete')
      .description('delete a user; its ACLs stay')
      .argument('<name>', '', checked(userName)),
    [ifExistsFlag('user')],
    [['Delete a user', 'highwater users delete alice --user admin']],
  ).action(lazily(async () => (await import('../admin/users.ts')).deleteUser));
}
