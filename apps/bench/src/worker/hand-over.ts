import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from './client.js';
import { createGate } from './gate.js';

/**
 * Ends one side of a hand-over. The holder lets go after `afterMs`, and gives the moment at which
 * its work returned. The waiter gives the moment at which its work began.
 */
export type Finish = (afterMs: number) => Promise<number>;

/** Milliseconds on the monotonic clock that all processes of one machine share. */
function sharedClock(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Answering the coordinator at once would take a core from the hand-over that is being timed. */
const QUIET_MS = 2;
/** Long enough for a waiter to have tried, subscribed and tried again. */
const SETTLE_MS = 3;

export async function hold(client: Client, name: string): Promise<Finish> {
  const entered = createGate();
  const leave = createGate();
  let leftAt = NaN;
  const call = client.lock(name)(async () => {
    entered.open();
    await leave.opened;
    leftAt = sharedClock();
  });
  await Promise.race([entered.opened, call]);
  return async (afterMs) => {
    await sleep(afterMs);
    leave.open();
    await call;
    await sleep(QUIET_MS);
    return leftAt;
  };
}

export async function queue(client: Client, name: string): Promise<Finish> {
  let enteredAt = NaN;
  const call = client.lock(name)(async () => {
    enteredAt = sharedClock();
  });
  await sleep(SETTLE_MS);
  return () => call.then(() => enteredAt);
}
