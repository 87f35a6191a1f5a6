import { type Node, type Pair, parseLines } from 'dot-properties';
import { OperatorError } from './operator-error.ts';
import { readText } from './read-text.ts';

/** What is wrong with an entry that matches. */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  // Java would drop the backslashes without a word, or read `\n` as a line break.
  [/[\s=,][a-z]:\\(?!\\)/i, 'a backslash starts an escape, so write this Windows path with / or \\\\'],
  [/(?<!\\)(\\\\)*\\u(?![\da-fA-F]{4})/, '\\u needs four hexadecimal digits. For a backslash, write \\\\'],
  [/\ufffd/, 'this is not valid UTF-8. Save the file as UTF-8, or write the character as \\uXXXX'],
];

/**
 * Merges a properties file with `name=value` assignments, which win. Whether the names mean anything is
 * for each service to say.
 */
export function readSettings(file: string | undefined, assignments: readonly string[]): Map<string, string> {
  const fromFile = file === undefined ? [] : parseProperties(readText(file, 'the settings file'), file);
  return new Map([...fromFile, ...assignments.map(parseAssignment)]);
}

/** Java's properties format. Values are then trimmed, as Kafka trims them. */
export function parseProperties(text: string, fileName: string): [string, string][] {
  // The library continues a line only after some of the line endings that Java knows.
  const source = text.replace(/\r\n?/g, '\n');
  return parseLines(source, true)
    .filter(isPair)
    .map(({ key, value, range: [start, , , end] }) => {
      const mistake = MISTAKES.find(([pattern]) => pattern.test(source.slice(start, end)))?.[1];
      if (mistake === undefined) return [key, value.trim()];
      throw new OperatorError(`${fileName}, line ${source.slice(0, start).split('\n').length}: ${mistake}`);
    });
}

function isPair(node: Required<Node>): node is Required<Pair> {
  return node.type === 'PAIR';
}

function parseAssignment(text: string): [string, string] {
  const [, name, value] = /^\s*([^\s=:]+)\s*[=:](.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) {
    throw new OperatorError(`--set: expected name=value, not ${JSON.stringify(text.slice(0, 100))}`);
  }
  return [name, value.trim()];
}
