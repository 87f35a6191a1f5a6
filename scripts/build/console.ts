import { relative, sep } from 'node:path';
import type { Plugin } from 'esbuild';
import { compileConsole } from '../../services/gateway/src/console/files.ts';

/**
 * Compiles the web console. The plugin puts its files in place of the module that would compile them at run time,
 * which the gateway imports at the first visit. `inputs` are relative to `root`, with slashes as esbuild's are, for the third-party notices.
 */
export async function embedConsole(root: string): Promise<{ plugin: Plugin; inputs: string[] }> {
  const { files, inputs } = await compileConsole();
  const contents = `export const loadFiles = async () => (${JSON.stringify(files)});`;
  return {
    plugin: {
      name: 'embed-console',
      setup: (bundler) => bundler.onLoad({ filter: /gateway.src.console.files\.ts$/ }, () => ({ contents })),
    },
    inputs: inputs.map((input) => relative(root, input).replaceAll(sep, '/')),
  };
}
