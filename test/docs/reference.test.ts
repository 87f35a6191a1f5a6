import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { referencePages } from '../../scripts/docs/pages.ts';
import { repoRoot } from '../support/paths.ts';

test('docs/reference is what the code generates', async () => {
  const folder = join(repoRoot, 'docs/reference');
  const pages = await referencePages();
  expect(
    readdirSync(folder)
      .filter((name) => name.endsWith('.md'))
      .sort(),
  ).toEqual(Object.keys(pages));
  for (const [name, text] of Object.entries(pages)) {
    const stored = readFileSync(join(folder, name), 'utf8');
    expect.soft(stored, `docs/reference/${name} is stale: run npm run docs`).toBe(text);
  }
});
