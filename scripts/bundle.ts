/** Bundles the workspaces into the package that users install. Silent unless it fails. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { embedConsole } from './build/console.ts';
import { dependencyProblems, readManifest, readWorkspaces } from './build/dependencies.ts';
import { thirdPartyNotices } from './build/notices.ts';

const root = join(import.meta.dirname, '..');
const entries = {
  cli: join(root, 'packages/highwater/src/cli.ts'),
  index: join(root, 'packages/highwater/src/index.ts'),
  'cluster-host': join(root, 'packages/highwater/src/test-cluster/host.ts'),
};
const shebang = '#!/usr/bin/env node\n';
const chunkName = /-[A-Z0-9]{8}\.js(\.map)?$/;

/** Bundled CommonJS packages call `require` for Node's own modules, and an ES module has none. */
const defineRequire =
  "import { createRequire as __createRequire } from 'node:module'; " +
  'const require = __createRequire(import.meta.url);';

/** ESLint's old Ajv takes the top of node_modules, so each part of Fastify has its own copy. One is enough. */
function fastifysAjv(): string {
  const compiler = createRequire(import.meta.url).resolve('@fastify/ajv-compiler');
  return dirname(createRequire(compiler).resolve('ajv/package.json'));
}

/** Returns the files of the bundle by name. Each lazily imported module gets a chunk of its own. */
async function compile(outDir: string, external: string[]): Promise<Map<string, string>> {
  const webConsole = await embedConsole(root);
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: entries,
    outdir: outDir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    external,
    alias: { ajv: fastifysAjv() },
    plugins: [webConsole.plugin],
    banner: { js: defineRequire },
    sourcemap: true,
    sourcesContent: false,
    metafile: true,
    write: false,
    logLevel: 'silent',
  });
  const files = new Map(outputFiles.map((file) => [basename(file.path), file.text]));
  files.set(
    'THIRD-PARTY-NOTICES.txt',
    thirdPartyNotices(root, [...Object.keys(metafile.inputs), ...webConsole.inputs]),
  );
  return files;
}

/** Leaves unchanged files alone, because a server started from `outDir` may be about to load one. */
function write(outDir: string, files: Map<string, string>): void {
  mkdirSync(outDir, { recursive: true });
  for (const [name, text] of files) {
    const path = join(outDir, name);
    if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
    rmSync(path, { force: true });
    writeFileSync(path, text, { mode: text.startsWith(shebang) ? 0o755 : 0o644 });
  }
  for (const name of readdirSync(outDir)) {
    if (chunkName.test(name) && !files.has(name)) rmSync(join(outDir, name));
  }
}

/** Gives cli.js a shebang if its source has none, and moves its source map down a line to match. */
function makeRunnable(files: Map<string, string>): void {
  const code = files.get('cli.js') ?? '';
  if (code.startsWith(shebang)) return;
  const map = JSON.parse(files.get('cli.js.map') ?? '') as { mappings: string };
  files.set('cli.js', shebang + code);
  files.set('cli.js.map', JSON.stringify({ ...map, mappings: `;${map.mappings}` }));
}

/**
 * Plain files, since Windows lets only privileged users make a symbolic link. npm installs the commands of dependencies
 * but not the root package's own. Its scripts use `exec`, so that a signal reaches Node and not a shell, and the shell
 * of Windows has no such word.
 */
const commands = {
  highwater: '#!/bin/sh\nexec node "$(dirname "$0")/../../dist/cli.js" "$@"\n',
  'highwater.cmd': '@node "%~dp0..\\..\\dist\\cli.js" %*\r\n',
  'exec.cmd': '@%*\r\n',
};

function installCommands(): void {
  for (const [name, text] of Object.entries(commands)) {
    const path = join(root, 'node_modules', '.bin', name);
    rmSync(path, { force: true });
    writeFileSync(path, text, { mode: 0o755 });
  }
}

async function main(): Promise<void> {
  const { values } = parseArgs({ options: { 'out-dir': { type: 'string' }, types: { type: 'boolean' } } });
  const outDir = resolve(values['out-dir'] ?? join(root, 'dist'));

  const manifest = readManifest(root);
  const problems = dependencyProblems(manifest, readWorkspaces(root));
  if (problems.length > 0) throw new Error(problems.join('\n'));

  const files = await compile(outDir, Object.keys(manifest.dependencies ?? {}));
  makeRunnable(files);
  if (values.types) {
    const { bundleDeclarations } = await import('./build/declarations.ts');
    files.set('index.d.ts', await bundleDeclarations(root, entries.index));
  }
  write(outDir, files);
  if (values['out-dir'] === undefined) installCommands();
}

try {
  await main();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
