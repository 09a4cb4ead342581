// Behind the npm scripts: sets up a fresh clone, and then runs one task.
import { lockApps } from './lib/app-locks.mjs';
import { run, say } from './lib/commands.mjs';
import { buildFlashSale, buildLibrary } from './lib/compile.mjs';
import { ensureDependencies } from './lib/dependencies.mjs';
import { matrix } from './lib/matrix.mjs';
import { mutation } from './lib/mutation.mjs';
import { ensureRedis } from './lib/redis-binary.mjs';
import { buildReleases } from './lib/releases.mjs';
import { apiReports, checkTarball, reference } from './lib/tools.mjs';
import { MAIN_PROJECTS, vitest } from './lib/vitest.mjs';

const [name, ...args] = process.argv.slice(2);
const node = (...program) => run(process.execPath, [...program, ...args]);

async function launch(launcher) {
  await buildFlashSale();
  return node(`build/flash-sale/launch/${launcher}.js`);
}

async function test() {
  await buildFlashSale();
  return vitest('test', [...MAIN_PROJECTS, ...args]);
}

async function compat() {
  await Promise.all([buildFlashSale(), buildReleases()]);
  return vitest('compat', ['--project=compat', ...args]);
}

async function full() {
  await Promise.all([buildFlashSale(), buildReleases()]);
  return vitest('full', args, { env: { FULL_RUN: '1' } });
}

// The flash sale finds a Redis itself, since it may have been given one by REDIS_URL.
const TASKS = {
  start: { run: () => launch('start') },
  rush: { run: () => launch('rush') },
  test: { needsRedis: true, run: test },
  'test:compat': { needsRedis: true, run: compat },
  'test:interop': {
    needsRedis: true,
    run: () => vitest('interop', ['--project=interop', ...args]),
  },
  'test:full': { needsRedis: true, run: full },
  'test:matrix': { run: () => matrix(args) },
  'lock:apps': { run: () => lockApps() },
  mutation: { run: () => mutation(args) },
  faults: { needsRedis: true, run: () => node('--import', 'tsx', 'apps/fault-run/src/main.ts') },
  simulate: { run: () => node('--import', 'tsx', 'test/simulation/main.ts') },
  ticks: { needsRedis: true, run: () => node('--import', 'tsx', 'test/schedule/ticks/main.ts') },
  bench: { needsRedis: true, run: () => node('--import', 'tsx', 'apps/bench/src/main.ts') },
  api: { run: () => apiReports(args) },
  docs: { run: () => reference(args) },
  'lint:package': { run: checkTarball },
};

try {
  const task = TASKS[name];
  if (!task) throw new Error(`The task must be one of ${Object.keys(TASKS).join(', ')}.`);
  await ensureDependencies();
  if (task.needsRedis) await ensureRedis();
  await buildLibrary();
  process.exitCode = await task.run();
} catch (error) {
  say(error.message);
  process.exitCode = 1;
}
