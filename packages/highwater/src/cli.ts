import { Command } from 'commander';
import manifest from '../../../package.json' with { type: 'json' };
import { aclsCommand } from './commands/acls.ts';
import { brokerCommand } from './commands/broker.ts';
import { clusterCommand } from './commands/cluster.ts';
import { consumeCommand } from './commands/consume.ts';
import { controllerCommand } from './commands/controller.ts';
import { devCommand } from './commands/dev.ts';
import { gatewayCommand } from './commands/gateway.ts';
import { groupsCommand } from './commands/groups.ts';
import { logCommand } from './commands/log.ts';
import { metricsCommand } from './commands/metrics.ts';
import { produceCommand } from './commands/produce.ts';
import { topicsCommand } from './commands/topics.ts';
import { usersCommand } from './commands/users.ts';
import { describeFailure, ExitCode, usageError } from './failure.ts';
import { isJsonAskedFor, readSwitchVariables } from './flags.ts';
import { guardMemory } from './memory-guard.ts';
import { withSubcommand } from './terminal/default-subcommand.ts';
import { addExamples } from './terminal/help.ts';
import { exitAfterOutput, OutputClosedError, printable, writeError } from './terminal/output.ts';

const program = new Command('highwater')
  .description('A replicated commit log that speaks the Kafka protocol and HTTP.')
  .version(manifest.version);
const servers = [devCommand, controllerCommand, brokerCommand, gatewayCommand, metricsCommand];
const tools = [
  topicsCommand,
  produceCommand,
  consumeCommand,
  groupsCommand,
  clusterCommand,
  usersCommand,
  aclsCommand,
  logCommand,
];
for (const command of servers) program.addCommand(command().helpGroup('Run a server:'));
for (const command of tools) program.addCommand(command().helpGroup('Work with a cluster:'));
addExamples(program, [
  ['Run everything in one process', 'highwater dev'],
  ['Then, in another terminal', 'highwater topics create orders && highwater cluster status'],
]);

let running = program;
program.hook('preAction', (_program, command) => {
  running = command;
  readSwitchVariables(command);
  guardMemory(command.opts<{ memoryMib?: number }>().memoryMib);
});

/**
 * Commander puts a suggestion on a line of its own, and quotes an unknown option with its value, which may be a
 * password. Subcommands do not inherit its output settings.
 */
function tidyErrors(command: Command): void {
  const tidy = (text: string): string =>
    text
      .trim()
      .replaceAll('\n', ' ')
      .replace(/(unknown option '[^=]*)=.*'/, "$1'");
  const describe = (text: string): string =>
    isJsonAskedFor() && command.options.some(({ long }) => long === '--json')
      ? describeFailure(usageError(text.replace(/^error: /, '')), { json: true })
      : printable(text);
  command.configureOutput({ outputError: (text, write) => write(`${describe(tidy(text))}\n`) });
  command.commands.forEach(tidyErrors);
}
tidyErrors(program);

try {
  await program.parseAsync(withSubcommand(program, process.argv.slice(2)), { from: 'user' });
} catch (error) {
  if (error instanceof OutputClosedError) await exitAfterOutput(process.exitCode ?? 0);
  writeError(`${describeFailure(error, running.opts())}\n`);
  await exitAfterOutput(ExitCode.FAILED);
}
