import { Command } from 'commander';
import { checked, targetFlag } from '../flags/common.ts';
import { addExamples, addSubcommands } from '../terminal/commander.ts';
import { clientCommand, dryRunFlag, lazily, someName } from './client-command.ts';

export function transactionsCommand(): Command {
  const command = new Command('transactions').description('list, describe and abort transactions');
  addSubcommands(command, listCommand(), describeCommand(), abortCommand());
  return addExamples(command, [
    ['List the open transactions', 'highwater transactions'],
    ["See what a topic's readers wait for", 'highwater transactions list --topic orders'],
  ]);
}

function ofOneId(name: string, description: string): Command {
  return new Command(name).description(description).argument('<transactional-id>', '', checked(someName));
}

function listCommand(): Command {
  return clientCommand(
    new Command('list').description('list the open transactions'),
    [
      targetFlag('--all', 'also the transactional ids that have none open').conflicts('topic'),
      targetFlag(
        '--topic <name>',
        "only those that hold back this topic's readers, and at which offsets",
        someName,
      ),
    ],
    [
      ["See what a topic's readers wait for", 'highwater transactions list --topic orders'],
      [
        'Name every transactional id',
        "highwater transactions list --all --json | jq -r '.transactions[].transactionalId'",
      ],
    ],
  ).action(lazily(async () => (await import('../admin/transactions.ts')).listTransactions));
}

function describeCommand(): Command {
  return clientCommand(
    ofOneId('describe', "show a transaction's state, and where it holds readers back"),
    [],
    [['Print its state', 'highwater transactions describe billing-1 --json | jq .state']],
  ).action(lazily(async () => (await import('../admin/transactions.ts')).describeTransaction));
}

function abortCommand(): Command {
  return clientCommand(
    ofOneId('abort', 'abort an open transaction in all its partitions, and fence its producer'),
    [dryRunFlag()],
    [['Free the readers that wait for it', 'highwater transactions abort billing-1']],
  ).action(lazily(async () => (await import('../admin/transactions.ts')).abortTransaction));
}
