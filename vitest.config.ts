import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These work from the packed tarball: npm run test:package
    exclude: ['test/package/**'],
    setupFiles: ['test/support/setup.ts'],
    // A device fault lasts as long as its process, so each file gets its own.
    pool: 'forks',
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    server: { deps: { external: [/\/(dist|entry)\//] } },
  },
});
