/** The quick tier's share of the random runs. seeds.test.ts has more, and `npm run sim` as many as you ask for. */
import { expect, test } from 'vitest';
import { runSeed } from './random/run-seed.ts';

test.each([1, 2, 3, 4, 5])('seed %i loses nothing and recovers', async (seed) => {
  expect((await runSeed(seed))['records acknowledged']).toBeGreaterThan(0);
});
