/** How a line becomes a record, in each `--format` of `highwater produce`, whose flags the messages name. */
import type { ProducerHeader, ProducerRecord } from '@highwater/client';
import { JsonScanner, JsonSyntaxError } from './json/json-scanner.ts';
import { locate } from './json/json-text.ts';
import { quote } from './quote.ts';
import { RecordError, RecordParser } from './record-parser.ts';
import { JSON_TYPE } from './type-header.ts';

/** Why the input cannot be read past the current line. The message follows "Line 7", and says what to do. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

export interface FormatOptions {
  /** Undefined if the user has not said: then it is `lines`, unless the first line gives cause to ask. */
  readonly format?: 'lines' | 'ndjson' | 'records' | undefined;
  readonly key?: string | undefined;
  readonly keySeparator?: string | undefined;
  readonly keyField?: string | undefined;
  readonly header?: readonly ProducerHeader[] | undefined;
  readonly partition?: number | 'auto' | undefined;
}

/** Undefined for a blank line that is no record. Throws `InputError`. The record is a view of `block`. */
export type LineParser = (block: Buffer, start: number, end: number) => ProducerRecord | undefined;

/** An array of objects, or a bracket that is closed on a later line. */
const DOCUMENT_START = /^\s*(?:\[\s*\{\s*(?:"|$)|[[{]\s*$)/;
const DOCUMENT_START_BYTES = 256;
const DOCUMENT_ADVICE =
  "For a record from each element of an array, pipe it through jq -c '.[]'; for objects, jq -c .";

export function lineParser(options: FormatOptions): LineParser {
  const { format } = options;
  if (format === 'lines') return plainLines(options);
  if (format === undefined) return checkingFirst(plainLines(options), [refuseDocument, refuseRecord]);
  return checkingFirst(format === 'ndjson' ? jsonValues(options) : jsonRecords(options), [refuseDocument]);
}

function checkingFirst(parse: LineParser, checks: readonly ((line: Buffer) => void)[]): LineParser {
  let isFirst = true;
  return (block, start, end) => {
    if (isFirst && end > start) {
      for (const check of checks) check(block.subarray(start, end));
      isFirst = false;
    }
    return parse(block, start, end);
  };
}

function refuseDocument(line: Buffer): void {
  if (!DOCUMENT_START.test(line.toString('latin1', 0, DOCUMENT_START_BYTES))) return;
  throw new InputError(
    `starts a JSON array or pretty-printed JSON, not one value a line. ${DOCUMENT_ADVICE} ` +
      'To store the lines as they are, pass --format lines',
  );
}

function refuseRecord(line: Buffer): void {
  try {
    if (jsonRecords({})(line, 0, line.length) === undefined) return;
  } catch (error) {
    if (error instanceof InputError) return;
    throw error;
  }
  throw new InputError(
    'could be a value, or a record with its value in "value". Say which: --format ndjson stores each line whole, ' +
      'and --format records takes it apart',
  );
}

/** What the flags give every record. */
function fixedFields({ key, header, partition }: FormatOptions): Omit<ProducerRecord, 'value'> {
  return {
    key: key === undefined ? null : Buffer.from(key),
    headers: header,
    partition: partition === 'auto' ? undefined : partition,
  };
}

function plainLines(options: FormatOptions): LineParser {
  const { key, headers, partition } = fixedFields(options);
  const { keySeparator } = options;
  if (keySeparator === undefined) {
    return (block, start, end) => ({ key, value: block.subarray(start, end), headers, partition });
  }
  const separator = Buffer.from(keySeparator);
  return (block, start, end) => {
    if (start === end) return undefined;
    const keyEnd = block.indexOf(separator, start);
    if (keyEnd < 0 || keyEnd + separator.length > end) {
      throw new InputError(`has no ${quote(keySeparator)} to end its key. Check --key-separator`);
    }
    const value = block.subarray(keyEnd + separator.length, end);
    return { key: keyEnd === start ? null : block.subarray(start, keyEnd), value, headers, partition };
  };
}

/** Stores what the gateway does for `?format=json`. */
function jsonValues(options: FormatOptions): LineParser {
  const { key: fixedKey, headers, partition } = fixedFields(options);
  const typedHeaders = [...(headers ?? []), JSON_TYPE];
  const { keyField } = options;
  return jsonLines('To store text that is not JSON, pass --format lines', (scanner, parser) => {
    const kind = scanner.peek();
    const start = scanner.position;
    const key = keyField === undefined ? fixedKey : readKey(scanner, parser, keyField);
    if (keyField === undefined) scanner.skipValue();
    if (key === undefined) throw new InputError(`has no field ${quote(keyField ?? '')}. Check --key-field`);
    const value = scanner.bytes.subarray(start, scanner.position);
    return { key, value, headers: kind === 'object' || kind === 'array' ? headers : typedHeaders, partition };
  });
}

/** Passes the next value, and returns its field `path`, if it has one. A dot leads into an object, or is part of a name. */
function readKey(scanner: JsonScanner, parser: RecordParser, path: string): Buffer | null | undefined {
  if (scanner.peek() !== 'object') {
    scanner.skipValue();
    return undefined;
  }
  let key: Buffer | null | undefined;
  for (let more = scanner.enterObject(); more; more = scanner.nextMember()) {
    const name = scanner.readName();
    let found: Buffer | null | undefined;
    if (name === path) found = parser.readScalar('the key field');
    else if (path[name.length] === '.' && path.startsWith(name)) {
      found = readKey(scanner, parser, path.slice(name.length + 1));
    } else scanner.skipValue();
    if (found === undefined) continue;
    if (key !== undefined) throw new InputError('has the key field twice. Give it once');
    key = found;
  }
  return key;
}

function jsonRecords({ partition }: FormatOptions): LineParser {
  return jsonLines('Each line must be one whole record', (_scanner, parser) => {
    const record = readRecord(parser);
    if (partition === undefined) return record;
    return { ...record, partition: partition === 'auto' ? undefined : partition };
  });
}

function readRecord(parser: RecordParser): ProducerRecord {
  try {
    return parser.readRecord();
  } catch (error) {
    if (!(error instanceof RecordError) || error.code === 'invalid_timestamp') throw error;
    throw new InputError(`is not a record: ${error.message}. To store each line whole, pass --format ndjson`);
  }
}

function jsonLines(
  syntaxAdvice: string,
  read: (scanner: JsonScanner, parser: RecordParser) => ProducerRecord,
): LineParser {
  let scanner = new JsonScanner(Buffer.alloc(0));
  let parser = new RecordParser(scanner, 'auto');
  return (block, start, end) => {
    if (scanner.bytes !== block) {
      scanner = new JsonScanner(block);
      parser = new RecordParser(scanner, 'auto', { takesCopies: true });
    }
    scanner.position = start;
    scanner.end = end;
    if (scanner.atEnd()) return undefined;
    try {
      const record = read(scanner, parser);
      scanner.expectEnd();
      return record;
    } catch (error) {
      if (error instanceof RecordError) throw new InputError(`was refused: ${error.message}`);
      if (!(error instanceof JsonSyntaxError)) throw error;
      const { column } = locate(block.subarray(start, end), error.position - start);
      throw new InputError(`is not valid JSON at column ${column}: ${error.message}. ${syntaxAdvice}`);
    }
  };
}
