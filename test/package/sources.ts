import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { run, temporaryFolder } from './shell.js';

const checkout = fileURLToPath(new URL('../..', import.meta.url));

/** Packs the build that is there: other specs are using it, so it must not be made again. */
export async function pack(): Promise<{ tarball: string; files: string[] }> {
  const folder = temporaryFolder();
  const args = ['pack', '--ignore-scripts', '--json', '--pack-destination', folder];
  const [{ filename, files }] = JSON.parse(await run(checkout, 'npm', args));
  return {
    tarball: `file:${join(folder, filename)}`,
    files: files.map(({ path }: { path: string }) => path),
  };
}

/** Commits the files as they are now to a new repository, since the checkout need not be one. */
export async function gitUrl(): Promise<string> {
  const repository = temporaryFolder();
  const settings = { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
  await run(repository, 'git', ['init', '--bare', '--quiet'], settings);
  const git = (...args: string[]) =>
    run(checkout, 'git', args, { ...settings, GIT_DIR: repository, GIT_WORK_TREE: checkout });
  await git('add', '--all');
  await git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'All');
  return `git+${pathToFileURL(repository).href}`;
}
