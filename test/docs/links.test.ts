import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { repoRoot } from '../support/paths.ts';

const pagesIn = (folder: string): string[] =>
  readdirSync(join(repoRoot, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md') && !name.includes('node_modules'))
    .map((name) => join(folder, name));

function proseOf(page: string): string {
  return readFileSync(join(repoRoot, page), 'utf8').replace(/^ *```.*?^ *```/gms, '');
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

test('every relative link and anchor in the README, the changelog, the docs and the examples leads somewhere', () => {
  const links = ['README.md', 'CHANGELOG.md', ...pagesIn('docs'), ...pagesIn('examples')].flatMap((page) =>
    targetsIn(page)
      .filter((target) => !/^[a-z]+:/.test(target))
      .map((target) => ({ page, target })),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ page, target }) => !resolves(page, target))).toEqual([]);
});
