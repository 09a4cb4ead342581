// Starts a command so that `rlock` has its pid before it runs, even if the guard dies meanwhile.
// Node cannot act between fork and exec. So a shell writes its own pid, and then execs the command.
import { type ChildProcess, spawn } from 'node:child_process';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** The guard's descriptor of the pipe on which `rlock` reads the pid. */
export const PID_FD = 4;

const ANNOUNCE = 'echo $$ >&3 && exec "$@" 3>&-';
const SYSTEM_FOLDERS = ['/usr/bin', '/bin'];
/** A shell exports these even if it was not given them. */
const ADDED_BY_SHELLS = ['PWD', 'OLDPWD', 'SHLVL', '_'];
/** A shell resets these, or acts on them. */
const USED_BY_SHELLS =
  /^(IFS|OPT(ARG|ERR|IND)|PS[0-4]|PPID|LINENO|S?RANDOM|SECONDS|SHELLOPTS|HISTCMD|COMP_WORDBREAKS|EPOCH(SECONDS|REALTIME)|BASH(OPTS|PID|_\w+)?)$/;

/** In a process group of its own, so that stopping it stops what it has started too. */
export function startCommand([file = '', ...args]: readonly string[]): ChildProcess {
  const [sh, env, nice] = ['sh', 'env', 'nice'].map(systemProgram);
  // An image may have nothing but Node. There, only the guard's report gives the pid.
  if (!sh || !env || !nice) return spawn(file, args, { stdio: 'inherit', detached: true });
  checkCanRun(file);

  // env(1) restores what the shell would alter. The rest stays out of the arguments, which ps shows.
  const variables = Object.entries(process.env);
  const restore = [
    ...ADDED_BY_SHELLS.flatMap((name) => ['-u', name]),
    '--',
    ...variables.filter(([name]) => !survivesShell(name)).map((it) => it.join('=')),
  ];
  // env(1) would read such a name as a variable or an option. nice(1) only passes it on.
  const program = /=|^-$/.test(file) ? [nice, '-n', '0', '--', file] : [file];
  return spawn(sh, ['-c', ANNOUNCE, 'sh', env, ...restore, ...program, ...args], {
    env: Object.fromEntries(variables.filter(([name]) => survivesShell(name))),
    stdio: ['inherit', 'inherit', 'inherit', PID_FD],
    detached: true,
  });
}

function systemProgram(name: string): string | undefined {
  return SYSTEM_FOLDERS.map((folder) => join(folder, name)).find(existsSync);
}

function survivesShell(name: string): boolean {
  const isShellName = /^[A-Za-z_]\w*$/.test(name);
  return isShellName && !ADDED_BY_SHELLS.includes(name) && !USED_BY_SHELLS.test(name);
}

/** Throws as `spawn` would, so that the complaint is `rlock`'s and not that of env(1). */
function checkCanRun(file: string): void {
  const folders = process.env.PATH?.split(delimiter) ?? SYSTEM_FOLDERS;
  const paths = file.includes('/') ? [file] : folders.map((it) => `${it || '.'}/${file}`);
  const obstacles = paths.map(obstacleTo);
  if (obstacles.includes(undefined)) return;
  const code = obstacles.includes('EACCES') ? 'EACCES' : obstacles.at(-1);
  throw Object.assign(new Error(code), { code });
}

function obstacleTo(path: string): string | undefined {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile() ? undefined : 'EACCES';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}
