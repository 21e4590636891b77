import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These work from the packed tarball: npm run test:package
    exclude: ['test/package/**'],
    setupFiles: ['test/support/setup.ts'],
    // A device fault lasts as long as its process, so each file gets its own.
    pool: 'forks',
    // One more than CI has cores, since many tests spend their time waiting.
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    server: { deps: { external: [/\/(dist|entry)\//] } },
  },
});
