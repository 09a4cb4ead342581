// What `rlock run` and its guard both need in order to control a command and its children.
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

export const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;
const POLL_MS = 20;
/** A killed process takes a moment to end. One that nothing reaps answers signal 0 for ever. */
const KILLED_WAIT_MS = 2000;

/** Milliseconds on a clock that all processes of a machine share, and that nobody sets. */
export function machineTime(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Says whether the group still had a process. */
export function signalGroup(pid: number | undefined, signal: NodeJS.Signals | 0): boolean {
  try {
    return pid !== undefined && process.kill(-pid, signal);
  } catch {
    return false;
  }
}

/** Lets the group end by itself until `deadline`, and then kills what is left of it. */
export async function endGroup(pid: number | undefined, deadline: number): Promise<void> {
  await waitForGroup(pid, deadline);
  if (signalGroup(pid, 'SIGKILL')) await waitForGroup(pid, machineTime() + KILLED_WAIT_MS);
}

async function waitForGroup(pid: number | undefined, deadline: number): Promise<void> {
  while (signalGroup(pid, 0) && machineTime() < deadline) {
    await sleep(Math.min(POLL_MS, Math.max(1, deadline - machineTime())));
  }
}

export function exitCodeOf(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
