/** The gateway's own JSON scanner, with `JSON.parse` as the referee, and the produce bodies that it reads. */
import { equal, ok } from 'node:assert/strict';
import { isJson, JsonSyntaxError, parseDocument } from '@highwater/record-formats';
import { Problem } from '../../../services/gateway/src/problem.ts';
import { parseProduceBody } from '../../../services/gateway/src/v1/produce-body.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, parsed, REFUSED } from '../target.ts';

const words = [
  ...'{}[]",:\\ \t\r\n-+.0e\0é\ufeff',
  ...[
    'true',
    'false',
    'null',
    '1e999',
    '-0.0',
    '\\u00e9',
    '\\ud83d',
    '\\"',
    '[[[[[[[[',
    '{"a":',
    '"__proto__"',
  ],
  ...['"value":', '"key":', '"headers":', '"records":', '"partition":', '"timestamp":', '"valueBase64":'],
].map((word) => Buffer.from(word));

const records = [
  { value: 'plain' },
  {
    key: 'o-1',
    value: { total: -19.9e-7, paid: true, note: null, items: [[], {}, [1, 'a "mug"\n\u0001 é']] },
  },
  { keyBase64: 'AAE=', valueBase64: '/w==', partition: 2, timestamp: '2030-01-02T03:04:05.678Z' },
  { value: 7, timestamp: 1e12, headers: [{ key: 'trace', value: 'a string of more than sixteen bytes' }] },
  { value: null, key: 1, headers: { trace: 'abc' } },
];
const lines = records.map((record) => JSON.stringify(record));
const documents = [...lines, JSON.stringify(records), JSON.stringify({ records }, null, 1)];

function parses(text: string): boolean {
  return parsed<unknown>(() => JSON.parse(text), SyntaxError) !== REFUSED;
}

export function json(): Attempt {
  const samples = [...documents, `${'['.repeat(31)}1${']'.repeat(31)}`, '-0.5E+2'].map((text) =>
    Buffer.from(text),
  );
  return (dice) => {
    // The scanner is only ever given valid UTF-8.
    const text = mutate(dice, dice.pick(samples), words).toString();
    const isValid = parses(text);
    equal(isJson(Buffer.from(text)), isValid, text);
    ok(parsed(() => parseDocument(Buffer.from(text)), JsonSyntaxError) === REFUSED || isValid, text);
    return isValid;
  };
}

export function produceBodies(): Attempt {
  const samples = [...documents, lines.join('\n'), lines.join('\r\n')].flatMap((text) => [
    Buffer.from(text),
    Buffer.from(`\ufeff${text}`, text.length % 2 === 0 ? 'utf8' : 'utf16le'),
  ]);
  return (dice) => {
    const body = mutate(dice, dice.pick(samples), words);
    const media = { kind: dice.pick(['json', 'ndjson', 'unlabelled'] as const), charset: undefined };
    const format = dice.pick(['auto', 'json'] as const);
    const posted = parsed(() => parseProduceBody(body, media, { format }), Problem);
    if (posted === REFUSED) return false;
    for (const { partition, timestamp } of posted.records)
      ok(Number.isSafeInteger(partition ?? 0) && Number.isSafeInteger(timestamp ?? 0), String(body));
    return true;
  };
}
