import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { repoRoot } from '../support/paths.ts';

const FOLDERS = ['bench', 'deploy', 'docs', 'examples', 'packages', 'scripts', 'services', 'test'];

function filesIn(folder: string, name: RegExp): string[] {
  return readdirSync(join(repoRoot, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return /^(node_modules$|\.)/.test(entry.name) ? [] : filesIn(path, name);
    return name.test(entry.name) ? [path] : [];
  });
}

const pagesIn = (folder: string): string[] => filesIn(folder, /\.md$/);
const read = (file: string): string => readFileSync(join(repoRoot, file), 'utf8');

function proseOf(page: string): string {
  return read(page).replace(/^ *```.*?^ *```/gms, '');
}

/** Inline links and pictures, the definitions of reference links, and HTML's attributes. */
function targetsIn(page: string): string[] {
  const links = proseOf(page)
    .replace(/`[^`\n]*`/g, '')
    .matchAll(/\]\(([^)\s]+)|^\[[^\]]+\]: +(\S+)|\b(?:href|src)="([^"]+)"/gm);
  return [...links].map(([, inline, reference, attribute]) => inline ?? reference ?? attribute);
}

/** As GitHub makes them: lower case, without punctuation, and numbered if they repeat. */
function anchorsIn(page: string): string[] {
  const slugs = [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .replace(/\]\([^)]*\)/g, '')
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const earlierCount = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlierCount === 0 ? slug : `${slug}-${earlierCount}`;
  });
}

function resolves(page: string, target: string): boolean {
  const [path, anchor] = target.split('#').map(decodeURIComponent);
  const file = path === '' ? page : join(dirname(page), path);
  return existsSync(join(repoRoot, file)) && (anchor === undefined || anchorsIn(file).includes(anchor));
}

const PAGES = ['README.md', 'CHANGELOG.md', ...['docs', 'examples', 'test'].flatMap(pagesIn)];
/** The changelog speaks of earlier releases too. */
const PRESENT_PAGES = PAGES.filter((page) => page !== 'CHANGELOG.md');

/** Each match of `pattern` in the files, with the file that it is in. */
const mentions = (files: string[], pattern: RegExp) =>
  files.flatMap((file) => (read(file).match(pattern) ?? []).map((text) => ({ file, text })));

test('every relative link and anchor leads somewhere', () => {
  const links = PAGES.flatMap((page) =>
    targetsIn(page)
      .filter((target) => !/^[a-z]+:/.test(target))
      .map((target) => ({ page, target })),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ page, target }) => !resolves(page, target))).toEqual([]);
});

test('every path from the root that a page names exists', () => {
  const paths = mentions(PRESENT_PAGES, new RegExp(`(?<=\`)(${FOLDERS.join('|')})/[\\w./-]+(?=\`)`, 'g'));
  expect(paths.length).toBeGreaterThan(10);
  expect(paths.filter(({ text }) => !existsSync(join(repoRoot, text)))).toEqual([]);
});

test('every npm script that a page names exists', () => {
  const { scripts } = JSON.parse(read('package.json'));
  const named = mentions(PRESENT_PAGES, /(?<=npm run )[a-z][\w:-]*\w/g);
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter(({ text }) => !(text in scripts))).toEqual([]);
});

test('every page and anchor that the code names exists', () => {
  const files = FOLDERS.flatMap((folder) => filesIn(folder, /\.(tsx?|mjs|json|yml|properties)$/));
  const named = mentions(files, /\bdocs\/[\w/-]+\.md(#[\w-]+)?/g);
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter(({ text }) => !resolves('README.md', text))).toEqual([]);
});

test('no page holds a placeholder, or the marker of a merge conflict', () => {
  // Prettier accepts the markers in Markdown, and turns the last into a nested quotation.
  expect(mentions(PAGES, /^(<{7} |={7}$|(> ?){7}|[A-Z_]{4,}$)/gm)).toEqual([]);
});
