import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BROKER_SETTINGS } from '@highwater/broker';
import { ALL_TOPIC_SETTINGS } from '@highwater/metadata';
import { expect, test } from 'vitest';
import { repoRoot } from '../support/paths.ts';
import { FIGURES } from './limit-figures.ts';

const page = readFileSync(join(repoRoot, 'docs/limits.md'), 'utf8');
const rows = page
  .split('\n')
  .filter((line) => line.startsWith('|'))
  .map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );

test("each row gives the code's figures", () => {
  const stale = Object.entries(FIGURES).filter(([label, figures]) => {
    const cells = rows.find(([first]) => first === label)?.slice(1) ?? [];
    const inOrder = figures.map((figure) => `(?<![\\d,])${figure}(?!,?\\d)`).join('.*');
    return !new RegExp(inOrder).test(cells.join(' | '));
  });
  expect(stale).toEqual([]);
});

test('each setting that it names exists', () => {
  const known = [...BROKER_SETTINGS, ...ALL_TOPIC_SETTINGS].map(({ name }) => name);
  const named = rows.flatMap((cells) =>
    [...(cells.at(-1) ?? '').matchAll(/`(\w+(?:\.\w+)+)`/g)].map(([, name]) => name),
  );
  expect(named).toContain('queued.max.request.bytes');
  expect(named.filter((name) => !known.includes(name))).toEqual([]);
});
