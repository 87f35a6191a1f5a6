import { isUtf8 } from 'node:buffer';

/** Each name's values in order. Null stands for a value that is not percent-encoded UTF-8. */
export type RawQuery = Readonly<Record<string, readonly (string | null)[]>>;

const PLAIN = /^[^%+\x80-\xff]*$/;

/** A producer sends the same query with every request. */
let last: { readonly text: string; readonly query: RawQuery } = { text: '', query: {} };

/** Never throws, since the router calls it. The usual parsers pass on or replace what they cannot decode. */
export function parseQueryString(text: string): RawQuery {
  if (text === '') return {};
  if (text !== last.text) last = { text, query: parse(text) };
  return last.query;
}

function parse(text: string): RawQuery {
  const query = new Map<string, (string | null)[]>();
  for (const pair of text.split('&')) {
    if (pair === '') continue;
    const [encodedName = '', ...rest] = pair.split('=');
    const name = decode(encodedName) ?? encodedName;
    const values = query.get(name) ?? [];
    values.push(decode(rest.join('=')));
    query.set(name, values);
  }
  return Object.fromEntries(query);
}

/** Any unescaped byte that Node's parser lets through arrives as a Latin-1 character. */
function decode(text: string): string | null {
  if (PLAIN.test(text)) return text;
  if (/%(?![\da-f]{2})/i.test(text)) return null;
  const latin1 = text
    .replaceAll('+', ' ')
    .replace(/%(..)/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  const bytes = Buffer.from(latin1, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : null;
}
