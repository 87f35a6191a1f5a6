import { expect, test } from 'vitest';
import { MAX_ALLOCATION_BYTES, parsed, REFUSED, trySeeds } from './target.ts';
import { targets } from './targets/index.ts';

test.each(Object.keys(targets))('%s: damaged input is refused or read soundly', async (name) => {
  const count = name === 'recovery' ? 300 : 2000;
  const soundCount = await trySeeds(await targets[name](), 1, count);
  // Inputs that all ended one way would leave the other untested.
  expect(soundCount).toBeGreaterThan(count / 100);
  expect(soundCount).toBeLessThan(count * 0.9);
});

test.each([
  ['batches', 18_275],
  ['recovery', 39_030],
  ['recovery', 214_724],
])('%s: seed %i, which once failed, passes', async (name, seed) => {
  await expect(trySeeds(await targets[name](), seed, 1)).resolves.toBeLessThanOrEqual(1);
});

test('a wrong error or a large allocation fails, and names its seed', async () => {
  const throwing = () => parsed(() => Buffer.alloc(0).readInt8(), SyntaxError) !== REFUSED;
  await expect(trySeeds(throwing, 5, 1)).rejects.toThrow(/Seed 5 failed: RangeError/);
  const greedy = () => Buffer.allocUnsafe(MAX_ALLOCATION_BYTES + 1).length > 0;
  await expect(trySeeds(greedy, 6, 1)).rejects.toThrow(/Seed 6 failed: .* allocated/);
});
