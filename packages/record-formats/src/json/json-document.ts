import { quote } from '../quote.ts';
import { JsonScanner, JsonSyntaxError } from './json-scanner.ts';

/**
 * Parses a body of options. It differs from `JSON.parse` where that would lose something silently:
 * a repeated name is refused, and a number that is not a safe integer is kept as its text. Throws `JsonSyntaxError`.
 */
export function parseDocument(utf8: Buffer): unknown {
  const scanner = new JsonScanner(utf8);
  // This first pass also bounds the depth of the recursion below.
  scanner.skipValue();
  scanner.expectEnd();
  scanner.position = 0;
  return readValue(scanner);
}

function readValue(scanner: JsonScanner): unknown {
  const kind = scanner.peek();
  if (kind === 'object') return readObject(scanner);
  if (kind === 'array') {
    const elements: unknown[] = [];
    for (let more = scanner.enterArray(); more; more = scanner.nextElement())
      elements.push(readValue(scanner));
    return elements;
  }
  const text = scanner.readText();
  const value: unknown = JSON.parse(text);
  return kind === 'number' && !Number.isSafeInteger(value) ? text : value;
}

function readObject(scanner: JsonScanner): Record<string, unknown> {
  const members = new Map<string, unknown>();
  for (let more = scanner.enterObject(); more; more = scanner.nextMember()) {
    const name = scanner.readName();
    if (members.has(name)) throw new JsonSyntaxError(`${quote(name)} is given twice`, scanner.position);
    members.set(name, readValue(scanner));
  }
  // Unlike assignment, this makes "__proto__" an ordinary member.
  return Object.fromEntries(members);
}
