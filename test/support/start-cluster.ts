import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type * as Highwater from '../../packages/highwater/src/index.ts';
import { highwaterCli } from './shared.ts';

/** The bundle's `startCluster`, since it runs a file that only the bundle has. */
export const startCluster: typeof Highwater.startCluster = async (options) => {
  const index = join(dirname(await highwaterCli()), 'index.js');
  return (createRequire(import.meta.url)(index) as typeof Highwater).startCluster(options);
};
