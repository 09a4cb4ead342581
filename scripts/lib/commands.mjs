// Running other programs from the repository's scripts.
import { spawn } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { constants as os } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The root of the checkout. */
export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Progress goes to stderr, so that a task's stdout holds nothing but its own output. */
export function say(message) {
  console.error(message);
}

export function isExecutable(file) {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The full path of a program on PATH, or `undefined`. */
export function which(program) {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find(isExecutable);
}

/** Runs a program to its end, passing signals on, and gives its exit code as a shell would. */
export function run(program, args, options = {}) {
  const child = spawn(program, args, { cwd: root, stdio: 'inherit', ...options });
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'];
  const forward = (signal) => child.kill(signal);
  for (const signal of signals) process.on(signal, forward);
  return new Promise((resolve, reject) => {
    child.on('error', reject);
    child.on('exit', (code, signal) => resolve(code ?? 128 + os.signals[signal]));
  }).finally(() => {
    for (const signal of signals) process.off(signal, forward);
  });
}

/** Runs a set-up step with its output on stderr, and says whether it worked. Ctrl-C ends us too. */
export async function succeeds(program, args, options = {}) {
  const code = await run(program, args, { stdio: ['ignore', 2, 2], ...options });
  if (code === 128 + os.signals.SIGINT || code === 128 + os.signals.SIGTERM) process.exit(code);
  return code === 0;
}
