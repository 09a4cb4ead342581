import type { LockKind, LockParty } from './inspection.js';
import { printable } from './support.js';

/** One waiter of a deadlock. The next in the cycle holds what it waits for. */
export interface DeadlockWaiter extends LockParty {
  /** The name of the lock that it waits for. */
  readonly waitsFor: string;
  /** The kind of the lock that it waits for. */
  readonly kind: LockKind;
  /** The name of the lock that it holds, and that the waiter before it waits for. */
  readonly holds: string;
  /** `Class.method` of the waiting call, or its `label` option. */
  readonly label?: string;
  /** How long it had waited when the deadlock was found. */
  readonly waitedMs: number;
}

/** The waiters of one deadlock, starting with the one that began to wait last. */
export type DeadlockCycle = readonly DeadlockWaiter[];

/** For messages: each lock, label and host. */
export function describeCycle(cycle: DeadlockCycle): string {
  const steps = cycle.map(({ label, host, pid, holds, waitsFor }) => {
    const who = `${printable(label ?? 'a call')} on ${host} pid ${pid}`;
    return `${who} holds ${JSON.stringify(holds)} and waits for ${JSON.stringify(waitsFor)}`;
  });
  return steps.join('; ');
}
