import type { Command, Option } from 'commander';
import { code, codeBlock, linkTo, page, plain, sentence, table } from './markdown.ts';
import { importByName } from './source.ts';

/** The heading in `--help` of the flags that all commands which work with a cluster share. */
const SHARED_GROUP = 'Connection:';
const FLAG_HEADER = ['Flag', 'Meaning', 'Default', 'Variable'];

export async function commandsPage(): Promise<string> {
  const commands = leavesOf((await importByName<() => Command>('createProgram'))());
  const options = commands.map((command) => command.options.filter(isShared));
  const shared = (options.find(({ length }) => length > 0) ?? []).map(flagRow);
  return page('Commands', "the commands' help", [
    '`highwater COMMAND --help` prints the same. A flag overrules its environment variable.',
    table(
      ['Command', 'What it does'],
      commands.map((command) => [linkTo(pathOf(command), code(pathOf(command))), summaryOf(command)]),
    ),
    '## Connection flags',
    table(FLAG_HEADER, shared),
    ...commands.flatMap((command) => commandBlocks(command, shared.map(String))),
  ]);
}

const isShared = ({ helpGroupHeading }: Option): boolean => helpGroupHeading === SHARED_GROUP;

const summaryOf = (command: Command): string => plain(sentence(command.description()));

function leavesOf(command: Command): Command[] {
  return command.commands.length === 0 ? [command] : command.commands.flatMap(leavesOf);
}

function pathOf(command: Command): string {
  return command.parent === null ? command.name() : `${pathOf(command.parent)} ${command.name()}`;
}

function commandBlocks(command: Command, sharedRows: readonly string[]): string[] {
  const rows = command.options.filter(({ hidden }) => !hidden).map(flagRow);
  const takesShared = sharedRows.every((row) => rows.map(String).includes(row));
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const examples = help.split('\nExamples:\n')[1] ?? '';
  return [
    `## ${pathOf(command)}`,
    code(`${pathOf(command)} ${command.usage()}`),
    summaryOf(command) + (takesShared ? ` It also takes the ${linkTo('connection flags')}.` : ''),
    table(
      ['Argument', 'Meaning'],
      command.registeredArguments
        .filter(({ description }) => description !== '')
        .map((argument) => [code(argument.name()), plain(sentence(argument.description))]),
    ),
    table(FLAG_HEADER, takesShared ? rows.filter((row) => !sharedRows.includes(String(row))) : rows),
    codeBlock('sh', examples.replace(/^ {2}/gm, '').trim()),
  ];
}

/** A default that is no fixed value is part of the description, as "(default: the cluster's)". */
function flagRow(option: Option): string[] {
  const { flags, description, argChoices, envVar = '', mandatory, defaultValueDescription } = option;
  const [before = '', described, after = ''] = description.split(/ \(default: (.*?)\)/);
  const value: unknown = defaultValueDescription ?? option.defaultValue;
  const shown = described ?? (typeof value === 'string' || typeof value === 'number' ? String(value) : '');
  const choices = argChoices === undefined ? '' : ` One of ${argChoices.map(code).join(', ')}.`;
  return [
    code(flags),
    plain(sentence(before + after)) + choices,
    mandatory ? 'required' : shown.includes(' ') ? shown : code(shown),
    code(envVar),
  ];
}
