/** The suites that are too long for `npm run test:all`. Each has a script in package.json that picks its folder. */
import { defineConfig } from 'vitest/config';
import { SkipReporter } from './test/support/skip-reporter.ts';

export default defineConfig({
  test: {
    // `npm run test:limits` also repeats the tests of its folder that `npm run test:all` runs.
    include: ['**/*.slow.ts', 'test/limits/*.test.ts'],
    exclude: ['**/node_modules/**', '.*/**'],
    globalSetup: 'test/support/global-setup.ts',
    // Some listen on the default ports, and some need the machine to themselves.
    fileParallelism: false,
    // The Compose scripts name their own reporter, since they may skip Grafana even under CI.
    reporters: [['verbose', { summary: false }], new SkipReporter()],
    chaiConfig: { truncateThreshold: 1_000 },
    testTimeout: 900_000,
    hookTimeout: 900_000,
  },
});
