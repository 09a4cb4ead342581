import { type ChildProcess, fork, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { ignore, messageOf } from '../../core/src/internal.js';
import { EXIT } from './exit-codes.js';
import type { Order, Report } from './guard.js';
import { complain } from './output.js';
import { endGroup, machineTime, signalGroup } from './process-group.js';
import { PID_FD } from './start-command.js';

const GUARD = new URL('./guard.js', import.meta.url);

/** `rlock`'s end of the line to the guard, which runs the command. */
export class GuardedCommand implements AsyncDisposable {
  /** The guard has loaded, or never will. */
  readonly ready: Promise<unknown>;
  /** The exit code. The guard is gone by then. */
  readonly ended: Promise<number>;
  private readonly guard: ChildProcess;
  private lastReport: Report | undefined;
  private announcedPid: number | undefined;
  private deadline = 0;

  constructor(env: NodeJS.ProcessEnv, killAfterMs: number) {
    const stdio: StdioOptions = ['inherit', 'inherit', 'inherit', 'ipc', 'pipe'];
    // Detached, so that it outlives a kill of this process's whole group.
    this.guard = fork(GUARD, { detached: true, env, execArgv: [], stdio });
    // `close` waits for this pipe, so it comes after the pid of any command that can still start.
    this.guard.stdio[PID_FD]?.on('data', (pid: Buffer) => (this.announcedPid = Number(pid)));
    this.guard.on('message', (report: Report) => (this.lastReport = report));
    this.ended = once(this.guard, 'close').then(
      ([code, signal]) => this.finish(String(signal ?? `exit code ${code}`), killAfterMs),
      (error: unknown) => this.finish(messageOf(error), killAfterMs),
    );
    this.ready = Promise.race([once(this.guard, 'message').catch(ignore), this.ended]);
  }

  order(order: Order): void {
    if ('deadline' in order) this.deadline = order.deadline;
    if (this.guard.connected) this.guard.send(order, ignore);
  }

  /** Ends a guard that was never told to start. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.order({ type: 'stop' });
    await this.ended;
  }

  private async finish(cause: string, killAfterMs: number): Promise<number> {
    const report = this.lastReport;
    if (report?.type === 'ended') {
      if (report.problem) complain(report.problem);
      return report.exitCode;
    }
    // Nothing is left to tell when the command ends, so it must not outlive the lock unseen.
    const pid = report?.type === 'started' ? report.pid : this.announcedPid;
    signalGroup(pid, 'SIGTERM');
    await endGroup(pid, Math.min(machineTime() + killAfterMs, this.deadline));
    complain(`the command was stopped, because its guard process ended (${cause})`);
    return EXIT.lost;
  }
}
