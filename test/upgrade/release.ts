/** Builds the released commit from Git, once. Run by itself, it only fills the cache. */
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheDir, repoRoot } from '../support/paths.ts';
import { run } from '../support/run.ts';

const COMMIT = '7898d571483354fab80363f995f53bf104581829';
const folder = join(cacheDir, `release-${COMMIT.slice(0, 7)}`);

export const releasedCli = join(folder, 'dist', 'cli.js');
export const releasedLibrary = join(folder, 'dist', 'index.js');

export async function buildRelease(): Promise<void> {
  const marker = join(folder, 'built');
  if (existsSync(marker)) return;
  if ((await run('git', ['cat-file', '-e', COMMIT], { cwd: repoRoot })).code !== 0)
    throw new Error(`This clone lacks the released commit ${COMMIT}. Run "git fetch --unshallow"`);
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  const archive = join(folder, 'source.tar');
  await run('git', ['archive', '--output', archive, COMMIT], { cwd: repoRoot, check: true });
  const inFolder = { cwd: folder, check: true, timeoutMs: 300_000 };
  await run('tar', ['-xf', archive], inFolder);
  // The libraries are those of its own lock file. The build tools are found above, in this checkout.
  await run('npm', ['ci', '--omit=dev', '--ignore-scripts', '--prefer-offline', '--no-audit'], inFolder);
  await run(process.execPath, ['--import', 'tsx', 'scripts/bundle.ts', '--out-dir', 'dist'], inFolder);
  await writeFile(marker, '');
}

if (process.argv[1] === import.meta.filename) await buildRelease();
