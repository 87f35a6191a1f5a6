import { isUtf8 } from 'node:buffer';
import { TextDecoder } from 'node:util';
import { hasUtf8Mark, JsonScanner, JsonSyntaxError, locate, parseDocument } from '@highwater/record-formats';
import { Problem, quote } from '../problem.ts';

const ESCAPE = 0x1b;

/** Converts text from a declared charset to UTF-8. Bytes that are already declared UTF-8 are not looked at. */
export function transcode(body: Buffer, charset: string | undefined): Buffer {
  if (charset === undefined || charset === 'utf-8' || charset === 'utf8') return body;
  const decoder = decoderFor(charset === 'utf-16' && body[0] === 0xfe ? 'utf-16be' : charset);
  try {
    // Without `stream`, Node 20 decodes windows-1252 as Latin-1, which loses the euro sign and curly quotes.
    return Buffer.from(decoder.decode(body, { stream: true }) + decoder.decode());
  } catch {
    throw new Problem('invalid_encoding', `The body is not valid ${decoder.encoding}. Send it as UTF-8.`);
  }
}

/** Returns a JSON body as valid UTF-8 with no byte order mark. Nothing is ever replaced with U+FFFD. */
export function jsonToUtf8(body: Buffer, declaredCharset: string | undefined): Buffer {
  if (body[0] === 0x1f && body[1] === 0x8b) {
    throw new Problem('invalid_encoding', 'The body is gzip data. Send it with "Content-Encoding: gzip".');
  }
  const utf8 = hasUtf8Mark(body, 0)
    ? body.subarray(3)
    : transcode(body, wideCharset(body) ?? jsonCharset(body, declaredCharset));
  if (isUtf8(utf8)) return utf8;
  const { line, column } = locate(utf8, firstInvalidByte(utf8));
  throw new Problem(
    'invalid_encoding',
    `The body is not valid UTF-8 at line ${line}, column ${column}. Convert it, name its charset ` +
      'in Content-Type (as in "; charset=windows-1252"), or send binary data as "valueBase64".',
    { line, column },
  );
}

/**
 * RFC 8259 gives JSON no charset, and clients add one by default to bodies that are UTF-8. So the label counts only
 * for a body that cannot be JSON in UTF-8. Charsets of seven bits give themselves away by an escape byte.
 */
export function jsonCharset(body: Buffer, declaredCharset: string | undefined): string | undefined {
  if (declaredCharset === undefined || declaredCharset === 'utf-8') return declaredCharset;
  return isUtf8(body) && !body.includes(ESCAPE) ? 'utf-8' : declaredCharset;
}

/** JSON starts with an ASCII character, so a mark or the zero bytes around it give UTF-16 and UTF-32 away. */
function wideCharset(body: Buffer): string | undefined {
  if (body.length < 2) return undefined;
  const first = body.readUInt16BE(0);
  if (first === 0 || (body[2] === 0 && body[3] === 0)) return 'utf-32';
  if (first === 0xfffe || body[1] === 0) return 'utf-16le';
  return first === 0xfeff || body[0] === 0 ? 'utf-16be' : undefined;
}

function decoderFor(charset: string): TextDecoder {
  try {
    return new TextDecoder(charset, { fatal: true });
  } catch {
    throw new Problem(
      'unsupported_media_type',
      `The charset ${quote(charset)} is not supported. Send UTF-8.`,
    );
  }
}

/** A lenient decoder leaves everything before the first invalid sequence as it was. */
function firstInvalidByte(bytes: Buffer): number {
  const repaired = Buffer.from(bytes.toString('utf8'));
  let position = 0;
  while (position < bytes.length && bytes[position] === repaired[position]) position++;
  return position;
}

export function invalidJson(body: Buffer, error: JsonSyntaxError, advice = ''): Problem {
  const { line, column } = locate(body, error.position);
  const detail = `The JSON is not valid at line ${line}, column ${column}: ${error.message}. ${advice}`;
  return new Problem('invalid_json', detail.trimEnd(), { line, column });
}

/** Parses a small body of options. Undefined if it is empty or blank. */
export function parseOptions(body: Buffer, declaredCharset: string | undefined): unknown {
  const json = jsonToUtf8(body, declaredCharset);
  try {
    return new JsonScanner(json).atEnd() ? undefined : parseDocument(json);
  } catch (error) {
    throw error instanceof JsonSyntaxError ? invalidJson(json, error) : error;
  }
}
