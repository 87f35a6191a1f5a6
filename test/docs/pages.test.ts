import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const ROOT = new URL('../../', import.meta.url);
const PAGES = readdirSync(new URL('docs/', ROOT))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
/** Prettier accepts the markers in Markdown, and turns the last into a nested quotation. */
const CONFLICT_MARKER = /^(<{7} |={7}$|(> ?){7})/;
const PLACEHOLDER = /^[A-Z_]{4,}$/;

test.each(['README.md', ...PAGES])('%s holds no placeholder, and no marker of a merge conflict', (page) => {
  const lines = readFileSync(new URL(page, ROOT), 'utf8').split('\n');
  expect(lines.filter((line) => CONFLICT_MARKER.test(line) || PLACEHOLDER.test(line))).toEqual([]);
});
