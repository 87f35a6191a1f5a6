import type { Command } from 'commander';

/** What it does, and the command line. */
export type Example = readonly [purpose: string, line: string];

/** Ends the command's `--help` with examples. */
export function addExamples(command: Command, examples: readonly Example[]): Command {
  const blocks = examples.map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return command.addHelpText('after', `\nExamples:\n${blocks.join('\n\n')}`);
}
