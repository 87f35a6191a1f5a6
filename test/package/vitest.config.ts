/** `npm run test:package`. It needs npm's registry, git, curl, kcat, and the default ports of `highwater dev` free. */
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/package/*.slow.ts'],
    reporters: [['verbose', { summary: false }]],
    testTimeout: 900_000,
    hookTimeout: 900_000,
  },
});
