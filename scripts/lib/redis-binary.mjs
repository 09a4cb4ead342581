import { join, resolve } from 'node:path';
import { isExecutable, root, say, succeeds, which } from './commands.mjs';
import { condaClient, installFromCondaForge } from './conda.mjs';

/** Pinned, so that a new release of Redis cannot change what `npm test` finds. */
const PINNED_VERSION = '8.8.0';
const PINNED_FOLDER = `redis-${PINNED_VERSION}`;

const cache = join(root, '.cache');
const servers = ['redis-server', 'valkey-server'];

export function findRedis() {
  const override = process.env.REDIS_SERVER_BIN?.trim();
  if (override) {
    const bin = override.includes('/') ? resolve(override) : which(override);
    if (bin && isExecutable(bin)) return bin;
    throw new Error(`REDIS_SERVER_BIN is "${override}", which is not a program that can be run.`);
  }
  return servers.map(which).find(Boolean) ?? serverIn(join(cache, PINNED_FOLDER));
}

export async function ensureRedis() {
  const found = findRedis();
  if (found) return found;

  say('Neither redis-server nor valkey-server is on PATH.');
  const installers = [
    { source: 'conda-forge', usable: condaClient(), install: installConda },
    { source: 'Debian', usable: process.getuid() === 0 && which('apt-get'), install: installApt },
    { source: 'Homebrew', usable: which('brew'), install: installBrew },
  ];
  for (const { source, install } of installers.filter(({ usable }) => usable)) {
    say(`Installing ${source}'s build of Redis.`);
    await install().catch((error) => say(error.message));
    const installed = findRedis();
    if (installed) return installed;
  }
  const remedy = which('apt-get') ? 'sudo apt-get install redis-server' : 'brew install redis';
  throw new Error(`Could not install Redis. Run this, then try again:\n\n  ${remedy}\n`);
}

export function serverIn(prefix) {
  return servers.map((server) => join(prefix, 'bin', server)).find(isExecutable);
}

function installConda() {
  return installFromCondaForge(`redis-server==${PINNED_VERSION}`, join(cache, PINNED_FOLDER));
}

async function installApt() {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  await succeeds('apt-get', ['update', '-qq'], { env });
  await succeeds('apt-get', ['install', '-qq', '--no-install-recommends', 'redis-server'], { env });
}

function installBrew() {
  return succeeds('brew', ['install', 'redis']);
}
