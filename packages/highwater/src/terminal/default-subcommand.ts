import type { Command } from 'commander';

const defaults = new WeakMap<Command, Command>();

/** Makes `highwater topics` mean `highwater topics list`. Under commander's own default, a typo gets no suggestion. */
export function addDefaultSubcommand(parent: Command, subcommand: Command): Command {
  defaults.set(parent, subcommand);
  return parent.addCommand(subcommand.description(`${subcommand.description()} (the default)`));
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
