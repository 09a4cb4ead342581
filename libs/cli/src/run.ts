import { basename } from 'node:path';
import { LockBusyError, type LockHandle, LockLostError } from '../../core/src/index.js';
import { type Handle, ignore, lockOfKind } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import { EXIT } from './exit-codes.js';
import { GuardedCommand } from './guarded-command.js';
import { complain } from './output.js';
import { exitCodeOf, machineTime, PASSED_ON } from './process-group.js';
import type { Session } from './session.js';

const DEFAULT_LEASE_MS = 30_000;
/** The part of a lease that allows for a timer of the guard that fires late. */
const MARGIN = 0.04;
const REPORTS_PER_LEASE = 20;

/** Like flock(1): waits for the lock, runs the command, and exits as the command did. */
export async function run({ locks }: Session, invocation: Invocation): Promise<number> {
  const { kind, name, waitTime, holdAtLeast, program, killAfterMs } = invocation;
  const leaseMs = invocation.watchdogTimeout ?? DEFAULT_LEASE_MS;
  const waiting = new AbortController();
  let running: GuardedCommand | undefined;
  const passOn = (signal: NodeJS.Signals): void =>
    running ? running.order({ type: 'signal', signal }) : waiting.abort(signal);
  for (const signal of PASSED_ON) process.on(signal, passOn);
  // Ctrl-Z would stop the renewals, and with them the command.
  process.on('SIGTSTP', ignore);

  async function runCommand(handle: LockHandle): Promise<number> {
    const env = { ...process.env, RLOCK_FENCING_TOKEN: handle.fencingToken?.toString() };
    await using command = new GuardedCommand(env, killAfterMs);
    await command.ready;
    waiting.signal.throwIfAborted();
    handle.assertHeld();
    const deadline = (): number =>
      machineTime() + (handle as Handle).trustedForMs - leaseMs * MARGIN;
    running = command;
    command.order({ type: 'start', program, killAfterMs, leaseMs, deadline: deadline() });
    handle.signal.addEventListener('abort', () => command.order({ type: 'stop' }));
    const report = (): void => command.order({ type: 'renewed', deadline: deadline() });
    const reporting = setInterval(report, leaseMs / REPORTS_PER_LEASE);
    return await command.ended.finally(() => clearInterval(reporting));
  }

  const label = `rlock run ${basename(program[0]!)}`;
  const options = { waitTime, holdAtLeast, label, signal: waiting.signal };
  try {
    return await lockOfKind(locks, kind, name).withLock(options, runCommand);
  } catch (error) {
    if (waiting.signal.aborted) return exitCodeOf(waiting.signal.reason as NodeJS.Signals);
    // The client has already logged the loss.
    if (error instanceof LockLostError) return EXIT.lost;
    if (!(error instanceof LockBusyError)) throw error;
    if (invocation.busyExit !== EXIT.done) complain(error.message);
    return invocation.busyExit;
  } finally {
    for (const signal of PASSED_ON) process.off(signal, passOn);
    process.off('SIGTSTP', ignore);
  }
}
