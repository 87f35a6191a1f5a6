import { join } from 'node:path';
import { build } from 'esbuild';
import { cacheDir, repoRoot } from './paths.ts';

/** Bundles a long-running test program into the cache, where it starts sooner and runs faster than under tsx. Returns its path. */
export async function bundleProgram(entryPoint: string, name: string): Promise<string> {
  const outfile = join(cacheDir, name);
  await build({
    entryPoints: [join(repoRoot, entryPoint)],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    sourcemap: true,
    sourcesContent: false,
    plugins: [
      {
        name: 'bundle-workspaces-only',
        setup: (bundler) =>
          bundler.onResolve({ filter: /^[^./]/ }, ({ path }) =>
            path.startsWith('@highwater/') ? undefined : { external: true },
          ),
      },
    ],
  });
  return outfile;
}
