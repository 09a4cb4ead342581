import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const libs = fileURLToPath(new URL('libs', import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^nestjs-rlock$/, replacement: `${libs}/nest/src/index.ts` },
      { find: /^nestjs-rlock\/(\w+)$/, replacement: `${libs}/$1/src/index.ts` },
      ...(process.env.IOREDIS_MAJOR === '5'
        ? [{ find: /^ioredis$/, replacement: 'ioredis5' }]
        : []),
    ],
  },
  test: {
    include: ['test/**/*.spec.ts'],
    setupFiles: ['test/support/setup.ts'],
    // The specs mostly wait for servers and leases, so they need few cores.
    maxWorkers: 3,
    maxConcurrency: 24,
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
});
