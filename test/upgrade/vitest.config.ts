/** `npm run test:upgrade`. It needs Git's history, Redis and kcat, and npm's registry the first time. */
import { defineConfig } from 'vitest/config';
import { SkipReporter } from '../support/skip-reporter.ts';

export default defineConfig({
  test: {
    include: ['test/upgrade/*.slow.ts'],
    globalSetup: 'test/support/global-setup.ts',
    reporters: [['verbose', { summary: false }], new SkipReporter()],
    testTimeout: 400_000,
    hookTimeout: 400_000,
  },
});
