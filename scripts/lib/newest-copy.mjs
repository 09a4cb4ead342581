// A copy of the checkout that has the newest Nest and ioredis, so that the lockfiles here stay.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { lockApps } from './app-locks.mjs';
import { root, say, succeeds } from './commands.mjs';

const QUIETLY = ['--ignore-scripts', '--include=dev', '--no-audit', '--loglevel=error'];

/** Copies the files as they are now, with the git history, into `folder`. */
export async function makeNewestCopy(folder, env) {
  const step = async (program, ...args) => {
    if (await succeeds(program, args, { cwd: folder, env })) return;
    throw new Error(`${program} ${args[0]} failed in the copy of the checkout.`);
  };
  fs.mkdirSync(folder);
  await step('git', 'clone', '--quiet', '--no-checkout', root, '.');
  for (const file of checkoutFiles()) fs.cpSync(join(root, file), join(folder, file));

  say('Installing the newest Nest and ioredis in a copy of the checkout.');
  const { devDependencies } = JSON.parse(fs.readFileSync(join(root, 'package.json'), 'utf8'));
  const names = Object.keys(devDependencies).filter((name) => /^(@nestjs\/|ioredis)/.test(name));
  await step('npm', 'update', '--package-lock-only', '--prefer-online', ...QUIETLY, ...names);
  await step('npm', 'ci', ...QUIETLY);
  await lockApps(folder, env);
}

/** The version of a package in the lockfile of `folder`. */
export function lockedVersion(folder, name) {
  const { packages } = JSON.parse(fs.readFileSync(join(folder, 'package-lock.json'), 'utf8'));
  return packages[`node_modules/${name}`].version;
}

function checkoutFiles() {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  return execFileSync('git', args, { cwd: root, encoding: 'utf8' })
    .split('\0')
    .filter((file) => file !== '' && fs.existsSync(join(root, file)));
}
