import { Command } from 'commander';
import { expect, test } from 'vitest';
import { addSubcommands, withSubcommand } from '../src/terminal/commander.ts';
import { printable, toJson } from '../src/terminal/output.ts';
import { describeProgress } from '../src/terminal/progress.ts';
import { table } from '../src/terminal/table.ts';

test('text cannot act on a terminal, and JSON still gives it back', () => {
  const text = 'é\x1b]0;x\x07\x9b\x7f\u202e\u2066\u2028\r\n👩‍💻';
  expect(printable(text)).toBe('é\\u001b]0;x\\u0007\\u009b\\u007f\\u202e\\u2066\\u2028\\r\\n👩‍💻');
  expect(toJson(text)).toBe(`"${printable(text)}"`);
  expect(JSON.parse(toJson(text))).toBe(text);
});

test('a table lines up wide and combining characters, and numbers on the right', () => {
  const rows = [['日本語', 1] as const, ['e\u0301', 200] as const, ['🌊', null] as const];
  expect(
    table(rows, [
      ['NAME', (row) => row[0]],
      ['N', (row) => row[1]],
    ]),
  ).toEqual(['NAME      N', '日本語    1', 'e\u0301       200', '🌊        -']);
});

test('progress has a bar only if a total is known', () => {
  const state = { label: 'Reading', unit: 'batches', count: 1500, bytes: 2 ** 21 };
  expect(describeProgress(state, 2000)).toBe('Reading  1,500 batches  2.0 MiB  1.0 MiB/s');
  expect(describeProgress({ ...state, totalBytes: 2 ** 23 }, 2000)).toContain('[#####---------------] 25%');
});

test.each([
  ['topics', 'topics list'],
  ['topics --bootstrap delete', 'topics list --bootstrap delete'],
  ['topics --json --bootstrap h:1 delete x', 'topics delete --json --bootstrap h:1 x'],
  ['topics lsit', 'topics lsit'],
  ['topics --help', 'topics --help'],
])('"%s" is read as "%s"', (given, read) => {
  const list = new Command('list').option('--bootstrap <address>').option('--json');
  const program = new Command().addCommand(addSubcommands(new Command('topics'), list));
  expect(withSubcommand(program, given.split(' ')).join(' ')).toBe(read);
});
