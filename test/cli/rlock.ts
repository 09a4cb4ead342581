import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { killOnExit } from '#scripts/children';
import { until } from '../support/until.js';

const BIN = fileURLToPath(new URL('../../dist/esm/cli/src/main.js', import.meta.url));

/** Starts the built command line. It never sees the environment's own servers. */
export function startRlock(args: string[], redisUrl = '', env: NodeJS.ProcessEnv = {}) {
  const child = spawn(process.execPath, [BIN, ...args], {
    env: { ...process.env, REDIS_URL: redisUrl, RLOCK_POSTGRES_URL: '', ...env },
    // In a process group of its own, which a test can kill.
    detached: true,
  });
  killOnExit(child);
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  }
  return {
    child,
    output,
    said: (text: string) => until(() => (output.stdout + output.stderr).includes(text)),
    // `close` waits for every process that has the pipes, the command's children too.
    ended: new Promise<typeof output & { code: number | null }>((resolve) => {
      child.once('close', (code) => resolve({ ...output, code }));
    }),
  };
}

export function rlock(args: string[], redisUrl?: string, input = '') {
  const { child, ended } = startRlock(args, redisUrl);
  child.stdin.on('error', () => {}).end(input);
  return ended;
}
