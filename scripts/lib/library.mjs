// How tsdown builds the package.
import fs from 'node:fs';
import { basename, join, sep } from 'node:path';
import { root } from './commands.mjs';

const ENTRY_POINTS = 'libs/*/src/index.ts';
const PROGRAMS = ['libs/cli/src/main.ts', 'libs/cli/src/guard.ts'];

/** It must stay a CommonJS file of its own. It says why. */
const LOADER = 'libs/core/src/stores/redis/server/driver/load-ioredis.cjs';

const SHARED = {
  config: false,
  cwd: root,
  tsconfig: 'tsconfig.build.json',
  target: 'es2023',
  root: 'libs',
  outExtensions: () => ({ js: '.js', dts: '.d.ts' }),
  deps: { skipNodeModulesBundle: true },
  checks: { pluginTimings: false },
  report: false,
  logLevel: 'warn',
};

/**
 * Node spends far longer on finding and linking a file than on its code, so there are few files: one
 * for each entry point, and one for each library that others import.
 */
const BUNDLED = {
  ...SHARED,
  dts: false,
  outputOptions: {
    chunkFileNames: 'shared/[name].js',
    codeSplitting: {
      // A module goes to the first group that has it, so the core's file has nothing of Nest.
      groups: ['core', 'nest'].map((name) => ({
        name,
        test: (path) => path.startsWith(join(root, 'libs', name, sep)),
      })),
    },
    // Two classes or functions may have one name. Nest, logs and stack traces show it.
    keepNames: true,
    minifyInternalExports: false,
    // Editors read them from the declarations. Here they are a fifth of what Node has to read.
    comments: { jsdoc: false },
  },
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
  const loaderName = basename(LOADER);
  const keepLoader = {
    name: 'keep-loader',
    resolveId: (id) => (id.endsWith(loaderName) ? { id: `./${loaderName}`, external: true } : null),
  };
  const entry = [ENTRY_POINTS, ...PROGRAMS];
  await build({ ...BUNDLED, format: 'esm', outDir: esm, entry, plugins: [keepLoader] });
  fs.copyFileSync(join(root, LOADER), join(esm, 'shared', loaderName));
  await build({ ...BUNDLED, format: 'cjs', outDir: cjs, entry: [ENTRY_POINTS] });

  // Declarations take most of the time, and read the same in both formats, so they are made once.
  const types = join(folder, 'types');
  const dts = { emitDtsOnly: true };
  await build({
    ...SHARED,
    format: 'esm',
    outDir: types,
    entry: [ENTRY_POINTS],
    unbundle: true,
    dts,
  });
  for (const format of [esm, cjs]) fs.cpSync(types, format, { recursive: true });
  fs.rmSync(types, { recursive: true });
  fs.writeFileSync(join(cjs, 'package.json'), '{ "type": "commonjs" }\n');
}
