// A program of its own, which `rlock run` puts between itself and the command. It ends the command
// within the lease if `rlock` is killed or stopped, or cannot renew the lock. It is the command's
// parent, so there is no moment at which the command runs and the guard does not know of it.
//
// It imports little, because every command waits for it to load.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { EXIT } from './exit-codes.js';
import { endGroup, exitCodeOf, machineTime, PASSED_ON, signalGroup } from './process-group.js';
import { startCommand } from './start-command.js';

/** From `rlock`. A `deadline` is the `machineTime` by which the command must be dead. */
export type Order =
  | StartOrder
  | { readonly type: 'renewed'; readonly deadline: number }
  | { readonly type: 'signal'; readonly signal: NodeJS.Signals }
  | { readonly type: 'stop' };

interface StartOrder {
  readonly type: 'start';
  readonly program: readonly string[];
  readonly killAfterMs: number;
  readonly leaseMs: number;
  readonly deadline: number;
}

/** To `rlock`. */
export type Report =
  | { readonly type: 'ready' }
  | { readonly type: 'started'; readonly pid: number | undefined }
  | ({ readonly type: 'ended' } & Outcome);

interface Outcome {
  readonly exitCode: number;
  readonly problem?: string;
}

const NOT_RENEWED = 'the command was stopped, because its lock was not renewed in time';
const RLOCK_GONE = 'the command was stopped, because rlock itself was killed';

class Guard {
  private pid: number | undefined;
  private deadline = 0;
  private timer: NodeJS.Timeout | undefined;
  private stopping: { readonly done: Promise<void>; readonly problem?: string } | undefined;

  constructor(private readonly settings: StartOrder) {}

  async run(): Promise<Outcome> {
    const { program } = this.settings;
    this.setDeadline(this.settings.deadline);
    if (this.timeLeft <= 0) return { exitCode: EXIT.lost, problem: NOT_RENEWED };
    try {
      const child = startCommand(program);
      this.pid = child.pid;
      void report({ type: 'started', pid: child.pid });
      const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
      return await this.finish(code ?? exitCodeOf(signal));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      const exitCode = code === 'ENOENT' ? EXIT.notFound : EXIT.cannotExecute;
      return { exitCode, problem: `cannot run ${program[0]}: ${code}` };
    }
  }

  setDeadline(deadline: number): void {
    this.deadline = deadline;
    clearTimeout(this.timer);
    // If this process was held up, word of a renewal may be waiting. It is read before immediates.
    const check = (): unknown =>
      this.timeLeft > 0 ? this.setDeadline(this.deadline) : this.stop(NOT_RENEWED);
    this.timer = setTimeout(() => setImmediate(check), Math.max(1, this.timeLeft));
  }

  signal(signal: NodeJS.Signals): void {
    signalGroup(this.pid, signal);
  }

  stop(problem?: string): void {
    if (this.stopping) return;
    this.signal('SIGTERM');
    const killAt = Math.min(machineTime() + this.settings.killAfterMs, this.deadline);
    this.stopping = { done: endGroup(this.pid, killAt), problem };
  }

  /** Until `SIGTERM` is due. A long `--kill-after` must leave time for renewals. */
  private get timeLeft(): number {
    const { killAfterMs, leaseMs } = this.settings;
    return this.deadline - Math.min(killAfterMs, leaseMs / 4) - machineTime();
  }

  private async finish(exitCode: number): Promise<Outcome> {
    // A signal may end a wrapping shell at once, while what it has started still cleans up.
    if (exitCode > 128 && !this.stopping)
      await endGroup(this.pid, machineTime() + this.settings.killAfterMs);
    if (!this.stopping) return { exitCode };
    await this.stopping.done;
    return { exitCode: EXIT.lost, problem: this.stopping.problem };
  }
}

/** Says whether `rlock` was still there. */
function report(message: Report): Promise<boolean> {
  return new Promise((resolve) => process.send!(message, (error: unknown) => resolve(!error)));
}

async function exitWith(outcome: Outcome): Promise<void> {
  try {
    const isHeard = await report({ type: 'ended', ...outcome });
    if (!isHeard && outcome.problem === RLOCK_GONE) writeSync(2, `rlock: ${RLOCK_GONE}\n`);
  } finally {
    process.exit();
  }
}

function main(): void {
  // A kill that picks `rlock` by its name, or as a `node` process, must miss the guard.
  process.title = 'lock-guard';
  let guard: Guard | undefined;
  for (const signal of PASSED_ON) process.on(signal, () => guard?.signal(signal));
  process.on('disconnect', () => guard?.stop(RLOCK_GONE));
  process.on('message', (order: Order) => {
    if (order.type === 'start') void (guard = new Guard(order)).run().then(exitWith);
    else if (order.type === 'renewed') guard?.setDeadline(order.deadline);
    else if (order.type === 'signal') guard?.signal(order.signal);
    else if (guard) guard.stop();
    else void exitWith({ exitCode: EXIT.lost });
  });
  void report({ type: 'ready' });
}

main();
