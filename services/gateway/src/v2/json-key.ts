/**
 * Confluent's proxy parses a JSON key, and stores what Jackson writes for it. Those bytes choose the partition, and
 * compaction compares them, so two spellings of one key must give the same bytes here too.
 */
import { type JsonScanner, RecordError } from '@highwater/record-formats';
import { MAX_JSON_KEY_BYTES } from './limits.ts';

const BACKSLASH = 0x5c;
/** In UTF-8, bytes from this one on start a character that takes two UTF-16 units. */
const FOUR_BYTE_START = 0xf0;

/** Reads the next value, and returns it as Jackson's `writeValueAsBytes` would with default settings. */
export function readJsonKey(scanner: JsonScanner): Buffer {
  const kind = scanner.peek();
  const start = scanner.position;
  scanner.skipValue();
  const text = scanner.bytes.subarray(start, scanner.position);
  if (text.length > MAX_JSON_KEY_BYTES) {
    throw new RecordError(`"key" takes more than ${MAX_JSON_KEY_BYTES} bytes. Move the data into "value"`);
  }
  if (kind === 'string' && text.every((byte) => byte !== BACKSLASH && byte < FOUR_BYTE_START)) return text;
  // The value has been checked, its depth included, so this second pass cannot fail.
  scanner.position = start;
  return Buffer.from(rewrite(scanner));
}

function rewrite(scanner: JsonScanner): string {
  const kind = scanner.peek();
  if (kind === 'string') return quoted(scanner.readString());
  if (kind === 'number') return rewriteNumber(scanner.readText());
  let items = '';
  if (kind === 'array') {
    for (let more = scanner.enterArray(); more; more = scanner.nextElement()) {
      items += (items && ',') + rewrite(scanner);
    }
    return `[${items}]`;
  }
  if (kind !== 'object') return scanner.readText();
  // A repeated name keeps its first place and takes its last value.
  const members = new Map<string, string>();
  for (let more = scanner.enterObject(); more; more = scanner.nextMember()) {
    members.set(scanner.readName(), rewrite(scanner));
  }
  for (const [name, value] of members) items += `${items && ','}${quoted(name)}:${value}`;
  return `{${items}}`;
}

/** Unlike JavaScript, Jackson escapes both halves of a surrogate pair, and writes hex digits in upper case. */
function quoted(text: string): string {
  return JSON.stringify(text).replace(/\\u(....)|\\.|[\ud800-\udfff]/g, (match, hex?: string) => {
    if (hex === undefined && match.length > 1) return match;
    return `\\u${(hex ?? match.charCodeAt(0).toString(16)).toUpperCase()}`;
  });
}

/** An integer keeps all its digits. Any other number becomes a double, written as Java's `Double.toString` does. */
function rewriteNumber(text: string): string {
  if (/^-?\d+$/.test(text)) return text === '-0' ? '0' : text;
  const value = Number(text);
  if (!Number.isFinite(value)) return `"${value}"`;
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  if (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e7)
    return Number.isInteger(value) ? `${value}.0` : `${value}`;
  const shortest = value.toExponential();
  return (shortest.includes('.') ? shortest : value.toExponential(1)).replace(/e\+?/, 'E');
}
