import { expect, test } from 'vitest';
import { applyEdits, type Edit } from './edit.ts';

function mutate(source: string, ...edits: Edit[]) {
  const sources = new Map([
    ['other.ts', 'export function other() { return a.size < limit; }'],
    ['anywhere.ts', source],
  ]);
  const changed = applyEdits(sources, edits);
  expect([...changed.keys()]).toEqual(['anywhere.ts']);
  return changed.get('anywhere.ts');
}

test('layout, comments, parentheses and private names do not hide the code', () => {
  const source = 'class A { m() { return x && (this.#size /* bytes */\n  < (max(1, "a",))); } }';
  expect(mutate(source, ['A', "this.size < max(1, 'a')", 'true'])).toBe(
    'class A { m() { return x && ((true)); } }',
  );
});

test.each(['a.size <= limit', 'a.size < limits', '-a.size < limit', 'a?.size < limit', "'a.size < limit'"])(
  '%s is other code',
  (code) => {
    expect(() => mutate(`const f = ${code};`, ['f', 'a.size < limit', 'true'])).toThrow('f has this 0 times');
  },
);

test('operators count', () => {
  expect(mutate('const f = [!a, -a];', ['f', '-a', '0'])).toBe('const f = [!a, (0)];');
});

test('code that comes twice is refused, unless a member narrows it', () => {
  const source = 'class A { m() { f(1); } #n() { f(2); } }';
  expect(() => mutate(source, ['A', 'f($_)', '0'])).toThrow('A has this 2 times');
  expect(mutate(source, ['A.n', 'f($_)', '0'])).toBe('class A { m() { f(1); } #n() { (0); } }');
  expect(() => mutate(source, ['B', 'f($_)', '0'])).toThrow('no source declares B');
});

test('a replacement binds as the old code did', () => {
  expect(mutate('const f = a || b;', ['f', 'a || b', '2 * $&'])).toBe('const f = (2 * (a || b));');
  expect(mutate('function f() { if (a) b(); c(); }', ['f', 'b();', ''])).toBe(
    'function f() { if (a) {  } c(); }',
  );
  expect(mutate('function f() { if (a) { b(); } c(); }', ['f', 'if (a) $_;', 'c(); $&'])).toBe(
    'function f() { c(); if (a) { b(); } c(); }',
  );
});

test('edits add up, in properties and strings too', () => {
  const edits: Edit[] = [
    ['f', 'a: 1', 'a: 2'],
    ['f', { text: 'and y' }, ''],
  ];
  expect(mutate('const f = { a: 1, b: `x and\n y` };', ...edits)).toBe('const f = { a: 2, b: `x ` };');
});

test('a replacement that does not parse, or uses a name that is gone, is refused', () => {
  const source = 'class A { m() { return this.#a; } }';
  expect(() => mutate(source, ['A', 'this.#a', '1 +'])).toThrow('does not parse');
  expect(() => mutate(source, ['A', 'this.#a', 'this.#b'])).toThrow('uses #b');
  expect(() => mutate(source, ['A', 'this.#a', 'limit'])).toThrow('uses limit');
  expect(mutate(source, ['A', 'this.#a', '$&.map((x) => x ?? Infinity)'])).toContain('Infinity');
});
