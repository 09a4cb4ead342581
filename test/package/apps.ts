import { copyFileSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, temporaryFolder } from './shell.js';

export interface App {
  /** Its folder in `apps`, which has its package.json and its lockfile. */
  readonly name: string;
  readonly compilerOptions: Record<string, string | boolean>;
  readonly fixtures: string[];
}

const COMMON_FIXTURES = [
  'orders.ts',
  'replicas.ts',
  'framework.ts',
  'misuse.ts',
  'copies.mjs',
  'compile.cjs',
];
const WITH_OPTIONAL_PEERS = [
  ...COMMON_FIXTURES,
  'integrations.ts',
  'jobs.ts',
  'fleet.ts',
  'stores.ts',
  'required-postgres.cjs',
];
const NODE_NEXT = { module: 'nodenext', target: 'ES2023' };

export const NEST_12: App = {
  name: 'nest-12',
  compilerOptions: NODE_NEXT,
  fixtures: WITH_OPTIONAL_PEERS,
};

export const NEST_11: App = {
  name: 'nest-11',
  compilerOptions: NODE_NEXT,
  fixtures: [...COMMON_FIXTURES, 'on-redis.mjs'],
};

export const NEST_10: App = {
  name: 'nest-10',
  compilerOptions: { module: 'commonjs', moduleResolution: 'node10', target: 'ES2021' },
  fixtures: WITH_OPTIONAL_PEERS,
};

export const JEST: App = {
  name: 'jest',
  compilerOptions: NODE_NEXT,
  fixtures: ['orders.ts', 'orders.test.ts', 'jobs.ts', 'jobs.test.ts'],
};

/** Makes the app in a new folder, with the package taken from `source`, and gives the folder. */
export async function install(app: App, source: string): Promise<string> {
  const folder = temporaryFolder();
  cpSync(new URL(`apps/${app.name}`, import.meta.url), folder, { recursive: true });
  for (const name of app.fixtures) {
    copyFileSync(new URL(`fixtures/${name}`, import.meta.url), join(folder, name));
  }
  // No `lib` or `paths`: the package's declarations must need no help.
  const compilerOptions = {
    strict: true,
    isolatedModules: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    types: ['node'],
    outDir: 'dist',
    ...app.compilerOptions,
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));

  // Not `npm ci`, since no lockfile can hold the checksum of a package that changes with each edit.
  const locked = dependenciesOf(folder);
  await run(folder, 'npm', ['install', source]);
  const unlocked = dependenciesOf(folder).filter((it) => !locked.includes(it));
  if (unlocked.length > 0) {
    throw new Error(
      `The lockfile of ${app.name} lacks ${unlocked.join(', ')}. Run npm run lock:apps.`,
    );
  }
  return folder;
}

/** Each name and version in an app's lockfile, but for the app and the package itself. */
function dependenciesOf(folder: string): string[] {
  const { packages } = JSON.parse(readFileSync(join(folder, 'package-lock.json'), 'utf8'));
  return Object.entries<{ version: string }>(packages)
    .map(([path, { version }]) => ({ name: path.split('node_modules/').at(-1), version }))
    .filter(({ name }) => name !== '' && name !== 'nestjs-rlock')
    .map(({ name, version }) => `${name}@${version}`);
}
