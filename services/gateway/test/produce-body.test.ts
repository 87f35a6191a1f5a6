import { gzipSync } from 'node:zlib';
import { parseIsoTime } from '@highwater/record-formats';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseOptions } from '../src/http/json-body.ts';
import { MAX_RECORDS_PER_PRODUCE } from '../src/limits.ts';
import { post, refusalOf, seeded, valuesOf } from './support.ts';

const NDJSON = 'application/x-ndjson';
const FORM = 'application/x-www-form-urlencoded';
const bytes = (text: string) => Buffer.from(text);

describe('values', () => {
  test.each([
    ['"abc"', 'abc'],
    ['""', ''],
    ['"a\\n\\u00e9\\ud83d\\ude00\\u0000"', 'a\né😀\0'],
    ['null', null],
    ['9007199254740993', '9007199254740993'],
    ['1.10', '1.10'],
    ['-0E+400', '-0E+400'],
    [
      '{"2": 1.0, "1": 1, "1": 2, "__proto__": "\\ud800"}',
      '{"2": 1.0, "1": 1, "1": 2, "__proto__": "\\ud800"}',
    ],
    ['{\r\n  "a b": [ 1.10,\r\n "\\\\" ]\r\n}', '{"a b":[1.10,"\\\\"]}'],
  ])('%s is stored as %j', (json, stored) => {
    expect(valuesOf(`{\n"value": ${json}\n}`)).toEqual([stored]);
  });

  test('format=json keeps the quote marks, and null is still a tombstone', () => {
    const body = '[{"value":"a\\u0062"},{"value":null}]';
    expect(valuesOf(body, undefined, { format: 'json' })).toEqual(['"a\\u0062"', null]);
  });

  test.each(['+/8=', '+/8', '-_8', '+/\n8='])('base64 %j is decoded', (text) => {
    expect(post(JSON.stringify({ valueBase64: text })).records[0]?.value).toEqual(Buffer.from([0xfb, 0xff]));
  });

  test.each(['a', 'ab!d', 'YQ==YQ==', 'hello world', 'YQ===', 'éé'])('base64 %j is refused', (text) => {
    expect(refusalOf(() => post(JSON.stringify({ valueBase64: text }))).detail).toMatch(/not valid base64/);
  });
});

describe('the other fields', () => {
  test('are all read', () => {
    const body = '{"key":1.50,"value":"v","partition":2,"timestamp":"1970-01-01T01:00:01.5+01:00"}';
    expect(post(body).records).toEqual([
      { key: bytes('1.50'), value: bytes('v'), partition: 2, timestamp: 1500 },
    ]);
  });

  test('may be null', () => {
    const body = '{"key":null,"value":"v","partition":null,"timestamp":null,"headers":null}';
    expect(post(body).records).toEqual([{ key: null, value: bytes('v') }]);
  });

  test.each([
    '{"2":"a","1":null,"2":7,"__proto__":""}',
    '[{"key":"2","valueBase64":"YQ=="},{"value":null,"key":"1"},{"key":"2","value":7},{"key":"__proto__","value":""}]',
  ])('headers keep order, repeats and nulls: %s', (headers) => {
    expect(post(`{"value":"v","headers":${headers}}`).records[0]?.headers).toEqual([
      { key: '2', value: bytes('a') },
      { key: '1', value: null },
      { key: '2', value: bytes('7') },
      { key: '__proto__', value: bytes('') },
    ]);
  });

  test.each([
    ['1798700000', 'seconds'],
    ['1798700000.25', 'seconds'],
    ['1.7987e9', 'seconds'],
    ['0', 'seconds'],
    ['99999999999', 'seconds'],
    ['1798700000000000', 'microseconds'],
    ['1798700000000000000', 'nanoseconds'],
  ])('the timestamp %s is refused as %s', (timestamp, unit) => {
    expect(refusalOf(() => post(`{"value":1,"timestamp":${timestamp}}`))).toMatchObject({
      code: 'invalid_timestamp',
      detail: expect.stringContaining(`is ${timestamp}, which looks like ${unit}`),
    });
  });

  test('milliseconds are taken from March 1973 on', () => {
    expect(post('{"value":1,"timestamp":100000000000}').records[0]?.timestamp).toBe(1e11);
  });

  test('ISO times agree with Date', () => {
    const dates = fc.date({ min: new Date(0), max: new Date('9999-12-31'), noInvalidDate: true });
    fc.assert(
      fc.property(dates, (date) => parseIsoTime(date.toISOString()) === date.getTime()),
      seeded,
    );
    expect(parseIsoTime('2024-02-29 12:00:00.123456789-0530')).toBe(Date.UTC(2024, 1, 29, 17, 30, 0, 123));
    expect(parseIsoTime('2024-02-29')).toBe(Date.UTC(2024, 1, 29));
  });

  test.each([
    '"2024-01-01T00:00:00"',
    '"2023-02-29T00:00:00Z"',
    '"2023-13-01"',
    '"01/02/2024"',
    '-1',
    '1.5',
    'true',
  ])('the timestamp %s is refused', (timestamp) => {
    expect(refusalOf(() => post(`{"value":1,"timestamp":${timestamp}}`)).code).toBe('invalid_timestamp');
  });
});

test.each([
  ['{}', /"value" is missing. A record is \{"key"\?, "value"/],
  ['{"name":"x"}', /"name" is not a field of a record. A record is/],
  ['{"value":1,"__proto__":{}}', /"__proto__" is not a field/],
  ['{"value":1,"value":2}', /"value" is given twice/],
  ['{"value":null,"valueBase64":""}', /"value" is given twice/],
  ['"hello"', /it is a string/],
  ['[[{"value":1}]]', /it is an array/],
  ['{"records":{"value":1}}', /Expected \{"records": \[/],
  ['{"records":[],"acks":1}', /no other field/],
  ['{"value":1,"key":{}}', /"key" is an object/],
  ['{"value":"\\ud83d"}', /"\\ud83d", half of a surrogate pair/],
  ['{"value":1,"headers":{"\\udc00":""}}', /half of a surrogate pair/],
  ['{"value":1,"partition":"1"}', /"partition" is "1"/],
  ['{"value":1,"partition":-1}', /"partition" is -1/],
  ['{"value":1,"headers":[{"key":"a"}]}', /a header has no "value"/],
  ['{"value":1,"headers":{"a":[]}}', /a header's value is an array/],
  ['{"value":1,"headers":{"highwater.type":"json"}}', /reserved/],
  [`{"value":1,"headers":{${'"a":1,'.repeat(1000)}"a":1}}`, /more than 1000 headers/],
])('bad record %# is refused with its cause', (body, detail) => {
  expect(refusalOf(() => post(body))).toMatchObject({
    code: 'invalid_record',
    detail: expect.stringMatching(detail),
  });
});

describe('bodies as people send them', () => {
  const one = '{"value":"é€"}';
  const two = '{"value":{"n":1.10}}';
  const lines = `${one}\n${two}\n`;
  const utf16 = (text: string) => Buffer.from(text, 'utf16le');

  test.each<[string, string | Buffer, string]>([
    ['an array', `[${one},${two}]`, 'application/json'],
    ['a wrapper', ` { "records" : [${one},${two}] }\r\n`, 'Application/JSON; charset="UTF-8"'],
    ["curl's default type", `[${one},${two}]`, FORM],
    ["lines under curl's default type", lines, FORM],
    ['no type', lines, ''],
    ['CRLF, blank lines and no final newline', `\r\n${one}\r\n \r\n${two}`, NDJSON],
    ['two files with byte order marks, joined', `\ufeff${one}\n\ufeff${two}`, NDJSON],
    ['UTF-16LE with a mark', utf16(`\ufeff${lines}`), NDJSON],
    ['UTF-16BE with a mark', utf16(`\ufeff${lines}`).swap16(), NDJSON],
    ['UTF-16LE with none', utf16(lines), NDJSON],
    ['UTF-16BE with none', utf16(lines).swap16(), NDJSON],
    ['UTF-8 labelled Latin-1', lines, `${NDJSON}; charset=iso-8859-1`],
    ['UTF-8 labelled UTF-16', `[${one},${two}]`, 'application/json; charset=utf-16'],
    ['UTF-8 under a label that nobody knows', lines, `${FORM}; charset=binary`],
    [
      'declared Windows-1252',
      Buffer.from(lines.replace('€', '\x80'), 'latin1'),
      `${NDJSON};charset=windows-1252`,
    ],
  ])('%s', (_name, body, contentType) => {
    expect(valuesOf(body, contentType)).toEqual(['é€', '{"n":1.10}']);
  });

  test.each<[string, string | Buffer, string, object]>([
    ['nothing', '', 'application/json', { code: 'empty_body' }],
    ['blank lines', '\ufeff\r\n\n', NDJSON, { code: 'empty_body' }],
    [
      'Latin-1',
      Buffer.from('\n{"value":"é"}', 'latin1'),
      NDJSON,
      { code: 'invalid_encoding', line: 2, column: 11 },
    ],
    ['half a pair in UTF-16', utf16('{"value":"\ud800"}'), NDJSON, { code: 'invalid_encoding' }],
    [
      'undeclared gzip',
      gzipSync(lines),
      NDJSON,
      { detail: expect.stringContaining('Content-Encoding: gzip') },
    ],
    ['UTF-32', Buffer.from([0xff, 0xfe, 0, 0, 0x7b, 0, 0, 0]), NDJSON, { code: 'invalid_json' }],
    ['XML', '<a/>', 'application/xml', { status: 415 }],
    ['lines labelled as JSON', lines, 'application/json', { detail: expect.stringContaining(NDJSON) }],
    ['lines that curl -d joined', one + two, NDJSON, { detail: expect.stringContaining('--data-binary') }],
    ['text with no type', 'test', FORM, { detail: expect.stringContaining('text/plain') }],
    ['a comma after the records', `{"records":[${one}],\n}`, FORM, { code: 'invalid_json', line: 2 }],
    ['a line cut short', `${one}\n{"value":\n${two}`, NDJSON, { code: 'invalid_json', line: 2 }],
    ['a bad record far down', `\n${lines.repeat(50_000)}{}`, NDJSON, { index: 100_000, line: 100_002 }],
    ['a bad record in an array', `[${one},\n\n{}]`, FORM, { index: 1, line: 3 }],
  ])('%s is refused', (_name, body, contentType, refusal) => {
    expect(refusalOf(() => post(body, contentType))).toMatchObject(refusal);
  });

  test('an error in a body of options is placed by line and character', () => {
    const refusal = refusalOf(() => parseOptions(Buffer.from('{\n"é😀": x}'), undefined));
    expect(refusal).toMatchObject({ code: 'invalid_json', line: 2, column: 7 });
  });

  test('a declared charset of seven bits is not taken for UTF-8', () => {
    expect(valuesOf('{"value":"\x1b$B$"\x1b(B"}', 'application/json; charset=iso-2022-jp')).toEqual(['あ']);
  });

  test('the number of records is bounded', () => {
    const body = '{"value":null}\n'.repeat(MAX_RECORDS_PER_PRODUCE + 1);
    expect(refusalOf(() => post(body, NDJSON))).toMatchObject({ status: 413, code: 'too_many_records' });
  });

  test('any damage to a body ends in records or a refusal', () => {
    const body = bytes(
      '[{"key":"k","value":{"a":[1]},"headers":[{"key":"h","valueBase64":"YQ=="}],"timestamp":1e12}]',
    );
    const edits = fc.array(fc.tuple(fc.nat(body.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(edits, (changes) => {
        const damaged = Buffer.from(body);
        for (const [at, byte] of changes) damaged[at] = byte;
        let count: number;
        try {
          count = post(damaged).records.length;
        } catch (error) {
          expect(error).toHaveProperty('name', 'Problem');
          return;
        }
        expect(JSON.parse(damaged.toString())).toHaveLength(count);
      }),
      { ...seeded, numRuns: 5000 },
    );
  });
});

describe('a body that is the value', () => {
  test.each(['text/plain', 'text/plain; charset=utf-8', 'application/octet-stream'])(
    '%s is untouched',
    (type) => {
      const value = Buffer.from([0xef, 0xbb, 0xbf, 0xff, 0x0d, 0x0a]);
      expect(post(value, type, { key: '', partition: 1 }).records).toEqual([
        { key: bytes(''), value, partition: 1 },
      ]);
      expect(valuesOf('', type)).toEqual(['']);
    },
  );

  test('text in a declared charset becomes UTF-8', () => {
    expect(valuesOf(Buffer.from([0xe9]), 'text/plain; charset=ISO-8859-1')).toEqual(['é']);
  });

  test('format=json checks it', () => {
    expect(valuesOf('1.10', 'text/plain', { format: 'json' })).toEqual(['1.10']);
    expect(refusalOf(() => post('hello', 'text/plain', { format: 'json' })).code).toBe('invalid_json');
  });

  test('its parameters are refused with JSON, where they would do nothing', () => {
    expect(refusalOf(() => post('{"value":1}', FORM, { partition: 0 })).code).toBe('invalid_parameter');
  });
});
