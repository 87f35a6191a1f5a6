/** Bundles `npm run sim`. */
import { bundleProgram } from '../support/bundle-program.ts';

await bundleProgram('test/sim/main.ts', 'sim/main.js');
