import type { Command } from 'commander';
import { isJsonAskedFor, readSwitchVariables } from './flags/common.ts';
import { createProgram } from './program.ts';
import { withSubcommand } from './terminal/commander.ts';
import { describeFailure, ExitCode, usageError } from './terminal/failure.ts';
import { guardMemory } from './terminal/memory-guard.ts';
import { exitAfterOutput, OutputClosedError, printable, writeError } from './terminal/output.ts';

const program = createProgram();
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
