// How tsdown builds the package.
import fs from 'node:fs';
import { join } from 'node:path';
import { root } from './commands.mjs';

const ENTRY_POINTS = 'libs/*/src/index.ts';
const PROGRAMS = ['libs/cli/src/main.ts', 'libs/cli/src/guard.ts'];

const SHARED = {
  config: false,
  cwd: root,
  tsconfig: 'tsconfig.build.json',
  target: 'es2023',
  // A file for each source file, so that stack traces name the source and no class is renamed.
  unbundle: true,
  root: 'libs',
  outExtensions: () => ({ js: '.js', dts: '.d.ts' }),
  deps: { skipNodeModulesBundle: true },
  checks: { pluginTimings: false },
  report: false,
  logLevel: 'warn',
};

/**
 * Writes the package twice over. Node loads the ES modules even for `require`, so an app has one
 * copy of each class; the CommonJS build is for Jest and for older releases of Node.
 */
export async function writeLibrary(folder) {
  const { build } = await import('tsdown').catch((cause) => {
    throw new Error(`tsdown did not load. Run npm install.\n${cause.message}`, { cause });
  });
  const [esm, cjs] = [join(folder, 'esm'), join(folder, 'cjs')];
  await build({
    ...SHARED,
    format: 'esm',
    outDir: esm,
    entry: [ENTRY_POINTS, ...PROGRAMS],
    dts: true,
  });
  await build({ ...SHARED, format: 'cjs', outDir: cjs, entry: [ENTRY_POINTS], dts: false });

  // Declarations take most of the time, and read the same in both formats, so they are made once.
  const filter = (path) => path.endsWith('.d.ts') || fs.statSync(path).isDirectory();
  fs.cpSync(esm, cjs, { recursive: true, filter });
  fs.rmSync(join(cjs, 'cli'), { recursive: true });
  fs.writeFileSync(join(cjs, 'package.json'), '{ "type": "commonjs" }\n');
}
