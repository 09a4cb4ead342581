// Re-entry reads stack traces, so it must not depend on how an app is built or run.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build, type BuildOptions } from 'esbuild';
import { expect, it, onTestFinished } from 'vitest';
import { root } from '#scripts/commands';
import { useRedis } from '../support/use-redis.js';
import { AWAITED, NOT_AWAITED } from './forms.js';

const redis = useRedis();

async function outcomesOf(options: BuildOptions, nodeFlags: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), 'rlock-bundle-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const outfile = join(folder, 'app.cjs');
  await build({
    entryPoints: [join(import.meta.dirname, 'print-outcomes.ts')],
    alias: { 'nestjs-rlock/core': join(root, 'libs/core/src/index.ts') },
    bundle: true,
    platform: 'node',
    target: 'node20',
    outfile,
    ...options,
  });
  const args = [...nodeFlags, outfile, redis.server.url];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

const expected = (awaited: string) => ({
  ...Object.fromEntries(Object.keys(AWAITED).map((name) => [name, awaited])),
  ...Object.fromEntries(Object.keys(NOT_AWAITED).map((name) => [name, 'busy'])),
  'reentrant: true': 'entered',
});

it.each([
  ['a minified bundle', { minify: true }, []],
  ['a minified bundle that keeps names', { minify: true, keepNames: true }, []],
  ['a bundle with source maps on', { minify: true, sourcemap: true }, ['--enable-source-maps']],
  ['a process that keeps no stack traces', {}, ['--stack-trace-limit=0']],
])('in %s, just the awaited calls re-enter', async (_, options, flags) => {
  expect(await outcomesOf(options, flags)).toEqual(expected('entered'));
});

it.each([
  ['code compiled for ES2016', { target: 'es2016' }, []],
  ['an engine with no async stack traces', {}, ['--no-async-stack-traces']],
])('in %s, only reentrant: true re-enters', async (_, options, flags) => {
  expect(await outcomesOf(options, flags)).toEqual(expected('busy'));
});
