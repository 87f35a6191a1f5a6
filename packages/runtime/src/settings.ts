import { OperatorError } from './operator-error.ts';
import { readText } from './read-text.ts';

/**
 * Merges a properties file with `name=value` assignments, which win. Whether the names mean anything is
 * for each service to say.
 */
export function readSettings(file: string | undefined, assignments: readonly string[]): Map<string, string> {
  const fromFile = file === undefined ? [] : parseProperties(readText(file, 'the settings file'), file);
  return new Map([...fromFile, ...assignments.map((text) => parseAssignment(text, '--set'))]);
}

/** Java's properties format as Kafka's files use it: comments, `=` or `:`, and lines continued by a backslash. */
export function parseProperties(text: string, fileName: string): [string, string][] {
  const settings: [string, string][] = [];
  let continued = '';
  for (const [index, rawLine] of [...text.split(/\r\n|\r|\n/), ''].entries()) {
    const line = continued + rawLine.trim();
    if (line === '' || /^[#!]/.test(line)) continue;
    continued = line.endsWith('\\') ? line.slice(0, -1) : '';
    if (continued !== '') continue;
    // Java escapes these when it saves a file.
    settings.push(parseAssignment(line.replace(/\\([:=#!])/g, '$1'), `${fileName}, line ${index + 1}`));
  }
  return settings;
}

function parseAssignment(text: string, origin: string): [string, string] {
  const [, name, value] = /^\s*([^\s=:]+)\s*[=:](.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) {
    throw new OperatorError(`${origin}: expected name=value, not ${JSON.stringify(text.slice(0, 100))}`);
  }
  return [name, value.trim()];
}
