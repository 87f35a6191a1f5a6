/**
 * Compiles the web console, for a gateway that runs from source. In the bundle, scripts/build/console.ts replaces
 * this module with one whose `loadFiles` returns the result, so an installed gateway needs no compiler.
 */
import { basename, join } from 'node:path';
import { build } from 'esbuild';

/** Each file's text, by its name. */
export type ConsoleFiles = Readonly<Record<string, string>>;

const SOURCE_DIR = join(import.meta.dirname, '../../console');

/** `inputs` has the path of every file that went in. */
export async function compileConsole(): Promise<{ files: ConsoleFiles; inputs: string[] }> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: SOURCE_DIR,
    entryPoints: ['main.tsx', 'styles/main.css', 'index.html', 'icon.svg'],
    loader: { '.html': 'copy', '.svg': 'copy' },
    outdir: 'unwritten',
    write: false,
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2023',
    metafile: true,
    logLevel: 'silent',
  });
  return {
    files: Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text])),
    inputs: Object.keys(metafile.inputs).map((input) => join(SOURCE_DIR, input)),
  };
}

export async function loadFiles(): Promise<ConsoleFiles> {
  return (await compileConsole()).files;
}
