/** What our commands add to commander: examples in the help, and a default subcommand. */
import type { Command } from 'commander';

/** What it does, and the command line. */
export type Example = readonly [purpose: string, line: string];

/** Ends the command's `--help` with examples. */
export function addExamples(command: Command, examples: readonly Example[]): Command {
  const blocks = examples.map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return command.addHelpText('after', `\nExamples:\n${blocks.join('\n\n')}`);
}

const defaults = new WeakMap<Command, Command>();

/** The first is the default, so that `highwater topics` lists. Under commander's own default, a typo gets no suggestion. */
export function addSubcommands(parent: Command, first: Command, ...others: Command[]): Command {
  defaults.set(parent, first.description(`${first.description()} (the default)`));
  for (const command of [first, ...others]) parent.addCommand(command);
  return parent;
}

/** The arguments with the subcommand in second place, if it was left out or came after some flags. */
export function withSubcommand(program: Command, args: readonly string[]): readonly string[] {
  const [name, ...rest] = args;
  const parent = program.commands.find((command) => command.name() === name);
  const fallback = parent && defaults.get(parent);
  if (parent === undefined || fallback === undefined) return args;
  const takesValue = (word: string | undefined): boolean =>
    parent.commands.some(({ options }) => options.some(({ long, required }) => required && long === word));
  const at = rest.findIndex((word, index) => !word.startsWith('-') && !takesValue(rest[index - 1]));
  if (at >= 0) return [parent.name(), ...rest.slice(at, at + 1), ...rest.toSpliced(at, 1)];
  return rest.includes('--help') || rest.includes('-h') ? args : [parent.name(), fallback.name(), ...rest];
}
