import { Command } from 'commander';
import manifest from '../../../package.json' with { type: 'json' };
import { brokerCommand } from './commands/broker.ts';
import { clusterCommand } from './commands/cluster.ts';
import { consumeCommand } from './commands/consume.ts';
import { controllerCommand } from './commands/controller.ts';
import { devCommand } from './commands/dev.ts';
import { gatewayCommand } from './commands/gateway.ts';
import { metricsCommand } from './commands/metrics.ts';
import { produceCommand } from './commands/produce.ts';
import { describeFailure, ExitCode, usageError } from './failure.ts';
import { isJsonAskedFor, readSwitchVariables } from './flags.ts';
import { guardMemory } from './memory-guard.ts';
import { exitAfterOutput, OutputClosedError, printable, writeError } from './terminal/output.ts';

const program = new Command('highwater')
  .description('A replicated commit log that speaks the Kafka protocol and HTTP.')
  .version(manifest.version);
const commands = [
  devCommand,
  controllerCommand,
  brokerCommand,
  gatewayCommand,
  metricsCommand,
  produceCommand,
  consumeCommand,
  clusterCommand,
];
for (const command of commands) program.addCommand(command());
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
  await program.parseAsync();
} catch (error) {
  if (error instanceof OutputClosedError) await exitAfterOutput(process.exitCode ?? 0);
  writeError(`${describeFailure(error, running.opts())}\n`);
  await exitAfterOutput(ExitCode.FAILED);
}
