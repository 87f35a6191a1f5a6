import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseDocument } from '../src/json/json-document.ts';
import { compactJson, isJson, isJsonContainer } from '../src/json/json-text.ts';
import { Fragment, JsonWriter } from '../src/json/json-writer.ts';
import { NOT_ONE_LINE_JSON, OneLineJson } from '../src/json/one-line-json.ts';
import { MAX_JSON_DEPTH } from '../src/limits.ts';

const seeded = { seed: 20_260_131, numRuns: 1000 };

function parsed(text: string) {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return undefined;
  }
}

const token = fc.constantFrom(
  ...'{ } [ ] , : " \\ / u 0 1 9 - + . e E a true false null nul "a" \\u00e9 \\n é'.split(' '),
  ...[' ', '\n', '\t', '\r', '\0', '\x0b', '\x7f', '\ufeff'],
);
const tokenSoup = fc.array(token, { maxLength: 8 }).map((tokens) => tokens.join(''));
const damagedJson = fc
  .tuple(fc.json({ maxDepth: 3 }), fc.nat(), fc.nat(2), fc.oneof(token, fc.constant('')))
  .map(
    ([json, at, cut, added]) =>
      json.slice(0, at % json.length) + added + json.slice((at % json.length) + cut),
  );

describe('the scanner', () => {
  test('accepts exactly what JSON.parse accepts', () => {
    const texts = fc
      .tuple(
        fc.oneof(tokenSoup, damagedJson, fc.json({ stringUnit: 'binary' })),
        fc.constantFrom('_', '[_]', '{"a":_}', '{_}'),
      )
      .map(([text, frame]) => frame.replace('_', () => text));
    fc.assert(
      fc.property(texts, (text) => {
        const result = parsed(text);
        expect(isJson(Buffer.from(text))).toBe(result !== undefined);
        expect(isJsonContainer(Buffer.from(text))).toBe(
          typeof result?.value === 'object' && result.value !== null,
        );
      }),
      { ...seeded, numRuns: 30_000 },
    );
  });

  test('has a fast path that takes ordinary JSON whole, and no part of it', () => {
    const fastPath = new OneLineJson();
    fc.assert(
      fc.property(fc.json({ stringUnit: 'binary', maxDepth: 8 }), fc.nat(), (text, cut) => {
        const json = Buffer.from(`{"a": [${text}, true, false, null ], "b": -0.5E+3}`);
        expect(fastPath.takesWhole(json)).toBe(true);
        expect(fastPath.takesWhole(json.subarray(0, cut % json.length))).toBe(false);
      }),
      seeded,
    );
  });

  test('has a fast path that takes no change of one byte that JSON.parse refuses', () => {
    const fastPath = new OneLineJson();
    const sample = String.raw`{"a":[-10.5e+3,0,true,false,null,{},[]],"more than sixteen bytes":"\u0aF9\n"}`;
    const wronglyTaken: string[] = [];
    for (let at = 0; at < sample.length; at++) {
      for (let byte = 0; byte < 256; byte++) {
        const text = sample.slice(0, at) + String.fromCharCode(byte) + sample.slice(at + 1);
        if (fastPath.takesWhole(Buffer.from(text, 'latin1')) && !parsed(text)) wronglyTaken.push(text);
      }
    }
    expect(fastPath.takesWhole(Buffer.from(sample))).toBe(true);
    expect(wronglyTaken).toEqual([]);
  });

  test('has a fast path that finds the end of each value in a text longer than its window', () => {
    const windowBytes = 128;
    const fastPath = new OneLineJson(windowBytes);
    let textId = 0;
    fc.assert(
      fc.property(fc.array(fc.json({ maxDepth: 2 })), fc.boolean(), (texts, isBackwards) => {
        const values = texts.map((text) => Buffer.from(`[${text}]`));
        const text = Buffer.concat(values);
        let position = 0;
        const spans = values.map(({ length }) => [position, (position += length)]);
        textId++;
        for (const [start, end] of isBackwards ? spans.reverse() : spans) {
          const allowed = end - start <= windowBytes / 2 ? [end] : [end, NOT_ONE_LINE_JSON];
          expect(allowed).toContain(fastPath.skipContainer(text, textId, start));
        }
      }),
      { ...seeded, numRuns: 300 },
    );
  });

  test('bounds nesting', () => {
    const nested = (depth: number) => Buffer.from('['.repeat(depth) + ']'.repeat(depth));
    expect(isJson(nested(MAX_JSON_DEPTH))).toBe(true);
    expect(isJson(nested(MAX_JSON_DEPTH + 1))).toBe(false);
    expect(() => parseDocument(nested(1_000_000))).toThrow(/nested more than 512/);
  });
});

test('compacting removes the layout and nothing else', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const laidOut = JSON.stringify(value, null, '\t').replaceAll('\n', '\r\n');
      expect(compactJson(Buffer.from(laidOut)).toString()).toBe(JSON.stringify(value));
    }),
    seeded,
  );
});

test('the writer spells strings as JSON.stringify does, however small it starts', () => {
  fc.assert(
    fc.property(
      fc.array(fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' }))),
      (texts) => {
        const writer = new JsonWriter(1);
        for (const text of texts) writer.string(Buffer.from(text));
        for (const text of texts) writer.fragment(new Fragment(JSON.stringify(text)));
        const expected = texts.map((text) => JSON.stringify(text)).join('');
        expect(writer.finish().toString()).toBe(expected + expected);
      },
    ),
    seeded,
  );
});

test('the writer spells integers as String does', () => {
  const nearPowerOfTen = fc.tuple(fc.nat(15), fc.integer({ min: -2, max: 2 })).map(([n, by]) => 10 ** n + by);
  const belowBillions = fc.integer({ min: 1, max: 9_007_199 }).map((billions) => billions * 1e9 - 1);
  fc.assert(
    fc.property(fc.oneof(fc.maxSafeInteger(), fc.nat(), nearPowerOfTen, belowBillions), (value) => {
      const writer = new JsonWriter(1);
      writer.integer(value);
      expect(writer.finish().toString()).toBe(String(value));
    }),
    seeded,
  );
});

describe('a body of options', () => {
  const parse = (text: string) => parseDocument(Buffer.from(text));

  test('keeps the digits of numbers that a double would change', () => {
    expect(parse('{"a":9223372036854775807,"b":0.10,"c":1e3,"d":[true,null,"x"]}')).toEqual({
      a: '9223372036854775807',
      b: '0.10',
      c: 1000,
      d: [true, null, 'x'],
    });
  });

  test('takes __proto__ as an ordinary name', () => {
    const document = parse('{"__proto__":{"name":"x"}}') as object;
    expect(Object.keys(document)).toEqual(['__proto__']);
    expect('name' in document).toBe(false);
  });

  test('refuses a repeated name', () => {
    expect(() => parse('{"a":1,"\\u0061":2}')).toThrow(/"a" is given twice/);
  });
});
