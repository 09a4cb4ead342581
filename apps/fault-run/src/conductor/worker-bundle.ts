import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'tsdown';
import { removeOnExit } from '#scripts/children';

const ROOT = fileURLToPath(new URL('../../../..', import.meta.url));

type Ioredis = 'ioredis' | 'ioredis5';

const bundles: Partial<Record<Ioredis, Promise<string>>> = {};

/**
 * The path of the worker, compiled with today's library and this ioredis. Workers start by the
 * dozen, and loading the sources one by one would take each of them seconds.
 */
export function workerBundle(ioredis: Ioredis): Promise<string> {
  return (bundles[ioredis] ??= compile(ioredis));
}

async function compile(ioredis: Ioredis): Promise<string> {
  // In the project, where the worker finds its dependencies.
  mkdirSync(join(ROOT, 'build'), { recursive: true });
  const outDir = mkdtempSync(join(ROOT, 'build/fault-run-'));
  removeOnExit(outDir);
  await build({
    config: false,
    cwd: ROOT,
    entry: 'apps/fault-run/src/worker/main.ts',
    outDir,
    target: 'es2023',
    alias: {
      'nestjs-rlock/core': join(ROOT, 'libs/core/src/index.ts'),
      'nestjs-rlock/postgres': join(ROOT, 'libs/postgres/src/index.ts'),
    },
    outputOptions: { paths: { ioredis } },
    dts: false,
    checks: { pluginTimings: false },
    report: false,
    logLevel: 'warn',
  });
  return join(outDir, 'main.mjs');
}
