/** What a new user has: a clone, empty folders, and Node without a compiler. */
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { tempDir } from '../support/janitor.ts';
import { repoRoot } from '../support/paths.ts';
import { run } from '../support/run.ts';

/** `git submodule`, which npm runs, is a shell script. */
const FOR_GIT = ['basename', 'sed', 'uname'];
const PROGRAMS = ['node', 'npm', 'npx', 'git', 'sh', 'curl', 'kcat', 'seq', 'tail', ...FOR_GIT];

function pathWithOnly(names: readonly string[]): string {
  const folder = tempDir('bin');
  for (const name of names) {
    const candidates = (process.env.PATH ?? '').split(delimiter).map((entry) => join(entry, name));
    const found = candidates.find((path) => existsSync(path));
    if (found === undefined) throw new Error(`This suite needs ${name} on the PATH`);
    symlinkSync(found, join(folder, name));
  }
  return folder;
}

/** Without what `npm run` adds, which would point a nested npm back at this checkout. */
export const userEnv: Record<string, string | undefined> = {
  ...Object.fromEntries(
    Object.keys(process.env)
      .filter((name) =>
        /^(npm_(?!config_)|npm_config_local_prefix|HIGHWATER_|NODE_(ENV|PATH)|INIT_CWD)/.test(name),
      )
      .map((name) => [name, undefined]),
  ),
  PATH: pathWithOnly(PROGRAMS),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
};

/** Runs a command line, and rejects unless it succeeds. Returns what it printed. */
export async function shell(cwd: string, line: string, env = {}): Promise<string> {
  const options = { cwd, env: { ...userEnv, ...env }, check: true, timeoutMs: 850_000 };
  return (await run('sh', ['-c', line], options)).stdout;
}

/** A repository with the files of this working tree, so that changes that are not committed yet are tested too. */
export async function freshClone(): Promise<string> {
  const clone = tempDir('clone');
  const listed = await shell(repoRoot, 'git ls-files -z --cached --others --exclude-standard');
  for (const path of listed.split('\0')) {
    if (path !== '' && existsSync(join(repoRoot, path))) cpSync(join(repoRoot, path), join(clone, path));
  }
  const identity = '-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false';
  await shell(clone, `git init -q && git add -A && git ${identity} commit -qm copy`);
  return clone;
}
