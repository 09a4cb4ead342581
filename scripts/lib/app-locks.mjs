// Writes the lockfiles of the apps that test/package installs.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root, say, succeeds } from './commands.mjs';

const APPS = 'test/package/apps';

/** Locks each app of a checkout to the newest versions that its package.json allows. */
export async function lockApps(checkout = root, env = process.env) {
  const scratch = fs.mkdtempSync(join(tmpdir(), 'rlock-app-locks-'));
  try {
    const tarball = await packManifest(checkout, scratch);
    for (const app of fs.readdirSync(join(checkout, APPS))) {
      say(`Locking ${APPS}/${app}.`);
      const folder = join(scratch, app);
      fs.mkdirSync(folder);
      fs.copyFileSync(join(checkout, APPS, app, 'package.json'), join(folder, 'package.json'));
      await npm(['install', '--package-lock-only', '--prefer-online', tarball], {
        cwd: folder,
        env,
      });
      const lock = JSON.parse(fs.readFileSync(join(folder, 'package-lock.json'), 'utf8'));
      const text = JSON.stringify(portable(lock), null, 2);
      fs.writeFileSync(join(checkout, APPS, app, 'package-lock.json'), `${text}\n`);
    }
  } finally {
    fs.rmSync(scratch, { recursive: true });
  }
}

/** The package takes part so that its dependencies are locked too. That needs no build. */
async function packManifest(checkout, scratch) {
  const { scripts: _, ...manifest } = JSON.parse(
    fs.readFileSync(join(checkout, 'package.json'), 'utf8'),
  );
  fs.writeFileSync(join(scratch, 'package.json'), JSON.stringify(manifest));
  await npm(['pack'], { cwd: scratch });
  return join(scratch, `${manifest.name}-${manifest.version}.tgz`);
}

/** Drops the download addresses, and what ties the lockfile to one build of the package. */
function portable(lock) {
  for (const entry of Object.values(lock.packages)) delete entry.resolved;
  delete lock.packages[''].dependencies['nestjs-rlock'];
  delete lock.packages['node_modules/nestjs-rlock'].integrity;
  return lock;
}

async function npm(args, options) {
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  if (await succeeds('npm', [...args, ...flags], { ...options, stdio: ['ignore', 'ignore', 2] }))
    return;
  throw new Error(`npm ${args[0]} failed.`);
}
