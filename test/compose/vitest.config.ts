/** `npm run test:compose` and `test:compose:tls`. docs/compose.md describes the suites. */
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/compose/*.slow.ts'],
    // Their stacks publish the same ports.
    fileParallelism: false,
    reporters: [['verbose', { summary: false }]],
    chaiConfig: { truncateThreshold: 1_000 },
    testTimeout: 300_000,
    hookTimeout: 900_000,
  },
});
