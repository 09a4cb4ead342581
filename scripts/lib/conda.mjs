// Installing programs from conda-forge.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { succeeds, which } from './commands.mjs';

export const condaClient = () => ['micromamba', 'mamba', 'conda'].map(which).find(Boolean);

/** Installs a package into the folder `prefix`, unless that is there. Gives the folder. */
export async function installFromCondaForge(spec, prefix) {
  if (existsSync(prefix)) return prefix;

  const client = condaClient();
  if (!client) throw new Error(`Installing ${spec} needs micromamba, mamba or conda on PATH.`);
  // Installed aside, so that an interrupted download is never taken for a whole one.
  mkdirSync(dirname(prefix), { recursive: true });
  const aside = mkdtempSync(`${prefix}-`);
  try {
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    const args = ['create', '--yes', '--quiet', '--prefix', join(aside, 'new'), ...channel, spec];
    if (!(await succeeds(client, args))) throw new Error(`conda-forge did not install ${spec}.`);
    if (!existsSync(prefix)) renameSync(join(aside, 'new'), prefix);
  } finally {
    rmSync(aside, { recursive: true, force: true });
  }
  return prefix;
}
