import { execFile } from 'node:child_process';
import { mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { killOnExit, removeOnExit } from '#scripts/children';
import { stopAtEnd } from '../support/cleanup.js';

// Nothing may lead back to the checkout's modules or its repository.
const inherited = Object.entries(process.env).filter(([name]) => !/^(NODE_PATH$|GIT_)/.test(name));
const path = process.env.PATH!.split(delimiter).filter((it) => !it.endsWith('node_modules/.bin'));

const ENVIRONMENT = {
  ...Object.fromEntries(inherited),
  PATH: path.join(delimiter),
  // Unlike flags, these also reach the install that npm runs inside a git dependency.
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
  // A development dependency's install script would report the install to its makers.
  SCARF_ANALYTICS: 'false',
};

/** Runs a program to its end and gives its stdout. A failure carries all of its output. */
export async function run(cwd: string, program: string, args: string[], env = {}): Promise<string> {
  const running = promisify(execFile)(program, args, { cwd, env: { ...ENVIRONMENT, ...env } });
  killOnExit(running.child);
  try {
    return (await running).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`${message}\n${stdout}`);
  }
}

/** A folder outside the checkout, which lasts as long as the spec file. */
export function temporaryFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'rlock-package-')));
  const forget = removeOnExit(folder);
  stopAtEnd(() => rm(folder, { recursive: true, force: true }).then(forget));
  return folder;
}
