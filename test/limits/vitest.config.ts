import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

/** For `npm run test:limits`: the tests here that `npm test` runs, and the slow ones. */
export default defineConfig({
  test: { ...base.test, include: ['test/limits/*.{test,slow}.ts'], maxWorkers: 1, testTimeout: 180_000 },
});
