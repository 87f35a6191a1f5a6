import { defineConfig } from 'vitest/config';
import { SlowFirstSequencer } from './test/support/sequencer.ts';
import { SkipReporter } from './test/support/skip-reporter.ts';

export default defineConfig({
  test: {
    include: ['{packages,services}/*/test/**/*.test.ts', '{test,bench}/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // Loading the workspaces anew for each of 200 files would take a tenth of the run.
    isolate: false,
    setupFiles: 'test/support/between-files.ts',
    reporters: ['default', new SkipReporter()],
    // Three keep two cores busy. test/support/helpers.ts has ports for four.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirstSequencer },
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
});
