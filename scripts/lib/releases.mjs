// Earlier releases, rebuilt from the git history.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { root, say, succeeds } from './commands.mjs';
import { unlessFresh } from './compile.mjs';

const exec = promisify(execFile);

export const LAST_RELEASE = 'bf74c7d';

/** Only ever added to: what any release stored must open in every later one. */
export const STORED_FORMATS = [
  { version: 1, commit: '39b6530' },
  { version: 2, commit: 'bf74c7d' },
];

const BUILD = `
  import { buildFlashSale, buildLibrary } from './scripts/lib/compile.mjs';
  await Promise.all([buildLibrary(), buildFlashSale()]);`;

/** Builds a release with its own scripts and today's dependencies, and gives its folder. */
export async function buildRelease(release) {
  const commit = await findCommit(release);
  const output = `.cache/releases/${release}`;
  const folder = join(root, output);
  await unlessFresh(output, ['package-lock.json', 'scripts/lib/releases.mjs'], async () => {
    say(`Building release ${release}.`);
    // Built aside, so that an interrupted build is never taken for a whole one.
    const aside = `${folder}.partial`;
    await extract(commit, aside);
    fs.symlinkSync(join(root, 'node_modules'), join(aside, 'node_modules'));
    if (!(await succeeds(process.execPath, ['--input-type=module', '-e', BUILD], { cwd: aside }))) {
      throw new Error(`Release ${release} did not build.`);
    }
    fs.rmSync(folder, { recursive: true, force: true });
    fs.renameSync(aside, folder);
  });
  return folder;
}

export async function buildReleases() {
  const commits = new Set([LAST_RELEASE, ...STORED_FORMATS.map(({ commit }) => commit)]);
  await Promise.all([...commits].map(buildRelease));
}

/** Replaces `folder` with the commit's files. */
async function extract(commit, folder) {
  const archive = `${folder}.tar`;
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  await exec('git', ['archive', '--output', archive, commit], { cwd: root });
  await exec('tar', ['-xf', archive, '-C', folder]);
  fs.rmSync(archive);
}

async function findCommit(release) {
  try {
    const found = await exec('git', ['rev-parse', '--verify', `${release}^{commit}`], {
      cwd: root,
    });
    return found.stdout.trim();
  } catch (cause) {
    throw new Error(
      `Release ${release} is not in the git history. In a shallow clone, run ` +
        `git fetch --unshallow.\n${cause.message.trim()}`,
      { cause },
    );
  }
}
