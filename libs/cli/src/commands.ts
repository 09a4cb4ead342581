import { type Invocation, OPTIONS_HELP, type Syntax } from './arguments.js';
import { deadlocks } from './deadlocks.js';
import { doctor } from './doctor/doctor.js';
import { jobs } from './jobs.js';
import { inspect, list, unlock } from './lock-commands.js';
import { table } from './output.js';
import { run } from './run.js';
import type { Session } from './session.js';

interface Command extends Syntax {
  /** Its line in the help: what follows its name, and what it does. */
  readonly help: readonly [string, string];
  /** Returns the exit code. */
  execute(session: Session, invocation: Invocation): Promise<number>;
}

export const COMMANDS: Readonly<Record<string, Command>> = {
  list: {
    help: ['[pattern]', "List held locks, limiters and leaders, by a glob such as 'order:*'"],
    takes: 'pattern',
    options: ['json'],
    execute: list,
  },
  inspect: {
    help: ['<name>', 'Show who holds a lock, and who waits for it'],
    takes: 'name',
    options: ['json'],
    execute: inspect,
  },
  unlock: {
    help: ['<name> [--yes]', 'Force a lock open, after asking'],
    takes: 'name',
    options: ['json', 'yes'],
    execute: unlock,
  },
  run: {
    help: ['<name> -- <command>', 'Run a command while holding a lock'],
    takes: 'name and program',
    options: [
      'wait',
      'busy-exit',
      'kind',
      'hold-at-least',
      'watchdog',
      'kill-after',
      'replicas',
      'fencing',
      'eviction',
    ],
    execute: run,
  },
  jobs: {
    help: ['[pattern]', 'Show how each job last ran, and who runs it now'],
    takes: 'pattern',
    options: ['json'],
    execute: jobs,
  },
  deadlocks: {
    help: ['', 'List the calls that wait for each other in a cycle'],
    takes: 'nothing',
    options: ['json'],
    execute: deadlocks,
  },
  doctor: {
    help: ['', 'Check that locks are safe on this server, and say what to change'],
    takes: 'nothing',
    options: ['json', 'replicas'],
    execute: doctor,
  },
};

const lines = Object.entries(COMMANDS).map(([name, { help }]) => [
  `  rlock ${name} ${help[0]}`,
  help[1],
]);

export const USAGE = `Usage:\n${table(lines)}\n\n${OPTIONS_HELP}`;
