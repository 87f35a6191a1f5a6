/** `npm test` runs the project `quick`, and `npm run test:all` runs both. test/support/tiers.ts sorts the files. */
import { defineConfig } from 'vitest/config';
import { SkipReporter } from './test/support/skip-reporter.ts';
import { filesOf } from './test/support/tiers.ts';

export default defineConfig({
  test: {
    projects: (['quick', 'rest'] as const).map((tier) => ({
      test: {
        name: tier,
        include: filesOf(tier),
        env: { TEST_TIER: tier },
        // Loading the workspaces anew for each of 200 files would take a tenth of the run.
        isolate: false,
        setupFiles: 'test/support/between-files.ts',
        testTimeout: 60_000,
        hookTimeout: 120_000,
      },
    })),
    globalSetup: 'test/support/global-setup.ts',
    reporters: ['default', new SkipReporter()],
    // Three keep two cores busy. test/support/helpers.ts has ports for four.
    maxWorkers: 3,
  },
});
