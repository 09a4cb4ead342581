import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LockBusyError, type LockHandle, LockLostError } from '../../core/src/index.js';
import { ignore, lockOfKind } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import type { Session } from './connect.js';
import { EXIT } from './exit-codes.js';
import { GuardedCommand } from './guarded-command.js';
import { complain } from './output.js';
import { exitCodeOf, machineTime, PASSED_ON } from './process-group.js';

const DEFAULT_LEASE_MS = 30_000;
/** The rest of a lease allows for clocks that drift, and for a timer that fires late. */
const USABLE_PART = 0.9;
const RENEWALS_PER_LEASE = 10;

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
    const deadline = await renew(handle, leaseMs);
    waiting.signal.throwIfAborted();
    running = command;
    command.order({ type: 'start', program, killAfterMs, leaseMs, deadline });
    handle.signal.addEventListener('abort', () => command.order({ type: 'stop' }));
    await keepRenewing(handle, leaseMs, command);
    return await command.ended;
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

/**
 * Gives the time by which the command must be dead. The client's own renewals would keep the lock,
 * but they do not tell until when.
 */
async function renew(handle: LockHandle, leaseMs: number): Promise<number> {
  const sentAt = machineTime();
  await handle.extend(leaseMs);
  return sentAt + leaseMs * USABLE_PART;
}

/** Returns with no renewal in flight, since one that came late would outlast `--hold-at-least`. */
async function keepRenewing(
  handle: LockHandle,
  leaseMs: number,
  command: GuardedCommand,
): Promise<void> {
  const ended = new AbortController();
  void command.ended.then(() => ended.abort());
  const { signal } = ended;
  while (await sleep(leaseMs / RENEWALS_PER_LEASE, true, { signal }).catch(() => false)) {
    // A failure needs no answer: the guard keeps to the last deadline that it was given.
    const deadline = await renew(handle, leaseMs).catch(ignore);
    if (deadline) command.order({ type: 'renewed', deadline });
  }
}
