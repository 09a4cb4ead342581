import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { once } from 'node:events';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { killOnExit } from '#scripts/children';
import type { Contender } from '../contenders.js';
import { JAVA, WORKER_BUILD } from '../paths.js';
import type { Tasks } from '../worker/tasks.js';

/** Longer than the longest slice or task, so that only a worker that hangs reaches it. */
const REPLY_LIMIT_MS = 300_000;

const NODE_FLAGS = [
  '--expose-gc',
  // Node's default on a large machine. It has room for a million holds.
  '--max-old-space-size=4096',
  // A worker is idle during the others' slices. V8 would then collect garbage, and discard the
  // compiled code for each class that has no instance left, which undoes the warm-up.
  '--no-memory-reducer',
];

function commandOf({ role, adapter, id }: Contender): [string, string[]] {
  if (role !== 'java') {
    return [process.execPath, [...NODE_FLAGS, join(WORKER_BUILD, 'main.js'), adapter ?? id]];
  }
  const classPath = ['classes', join('dependency', '*')].map((path) => join(JAVA, 'target', path));
  return ['java', ['-cp', classPath.join(delimiter), 'rlock.bench.Worker']];
}

/** One contender's process. It does one task at a time. */
export class Worker {
  readonly #label: string;
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #replies: AsyncIterator<string, undefined>;
  readonly #closed: Promise<unknown>;

  constructor(contender: Contender) {
    this.#label = contender.label;
    this.#child = spawn(...commandOf(contender), { stdio: ['pipe', 'pipe', 'inherit'] });
    killOnExit(this.#child);
    this.#replies = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
    this.#closed = once(this.#child, 'close');
    // Writing to a dead worker fails, and `call` reports that when no reply comes.
    this.#child.stdin.on('error', () => {});
  }

  async call<Task extends keyof Tasks>(
    task: Task,
    ...[input]: Parameters<Tasks[Task]>
  ): Promise<Awaited<ReturnType<Tasks[Task]>>> {
    this.#child.stdin.write(`${JSON.stringify({ task, input })}\n`);
    const limit = setTimeout(() => void this.stop(), REPLY_LIMIT_MS);
    const { value: reply } = await this.#replies.next();
    clearTimeout(limit);
    if (reply === undefined) throw new Error(`${this.#label} failed or hung in the task "${task}"`);
    return JSON.parse(reply).result;
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#closed;
  }
}
