import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, relative } from 'node:path';
import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';
import ts from 'typescript';

/** For `Buffer` and `await using`, whatever the user's own `types` and `lib` say. */
const REFERENCES = '/// <reference types="node" />\n/// <reference lib="esnext.disposable" />\n';

/** Writes a declaration file for `entry` and for each source file that it reaches, mirroring `root`. */
function emitDeclarations(root: string, entry: string, outDir: string): void {
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), (path) => ts.sys.readFile(path)) as {
    config: unknown;
  };
  const options = {
    ...ts.parseJsonConfigFileContent(config, ts.sys, root).options,
    noEmit: false,
    // Checking is left to `npm run typecheck`, since every install from a clone waits for this.
    noCheck: true,
    declaration: true,
    emitDeclarationOnly: true,
    rootDir: root,
    outDir,
  };
  // TypeScript takes a workspace imported by name for a library, and emits it only if it is listed.
  const host = ts.createCompilerHost(options);
  const reached = ts.createProgram([entry], options, host).getSourceFiles();
  const parsed = new Map(reached.map((file) => [file.fileName, file]));
  const sources = reached.filter((file) => !file.isDeclarationFile).map((file) => file.fileName);
  const getSourceFile = (name: string): ts.SourceFile | undefined => parsed.get(name);
  const { diagnostics } = ts.createProgram(sources, options, { ...host, getSourceFile }).emit();
  if (diagnostics.length > 0) throw new Error(ts.formatDiagnostics(diagnostics, host));
}

/**
 * One declaration file for `entry` that imports nothing but Node's own modules. The plugin could start from
 * the sources, but it would compile them one program per file, which takes minutes.
 */
export async function bundleDeclarations(root: string, entry: string): Promise<string> {
  mkdirSync(join(root, '.cache'), { recursive: true });
  const outDir = mkdtempSync(join(root, '.cache', 'types-'));
  const declarationOf = (source: string): string =>
    join(outDir, relative(root, source).replace(/\.ts$/, '.d.ts'));
  const resolveWorkspace = (id: string): string | undefined =>
    id.startsWith('@highwater/') ? declarationOf(createRequire(entry).resolve(id)) : undefined;
  try {
    emitDeclarations(root, entry, outDir);
    const build = await rollup({
      input: declarationOf(entry),
      external: (id) => id.startsWith('node:'),
      treeshake: { moduleSideEffects: false },
      plugins: [
        { name: 'workspaces', resolveId: resolveWorkspace },
        dts({
          respectExternal: true,
          compilerOptions: { moduleResolution: ts.ModuleResolutionKind.Bundler },
        }),
      ],
      onwarn(warning) {
        if (warning.code === 'UNRESOLVED_IMPORT') throw new Error(warning.message);
      },
    });
    const { output } = await build.generate({ format: 'es' });
    await build.close();
    return REFERENCES + output[0].code;
  } finally {
    rmSync(outDir, { recursive: true, force: true });
  }
}
