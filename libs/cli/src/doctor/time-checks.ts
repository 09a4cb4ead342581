import { messageOf, NO_TIME, TIME_LUA } from '../../../core/src/internal.js';
import { type Finding, ok, unknown, warn } from './finding.js';
import type { Server } from './servers.js';

const ROUND_TRIPS = 5;
const SLOW_MS = 50;
const SKEW_MS = 1000;

export async function checkClock({ probe, keys }: Server): Promise<Finding> {
  const before = Date.now();
  const { reply, refusal } = await probe.runScript(TIME_LUA, keys.main);
  const after = Date.now();
  if (reply === 0) {
    return warn(`This server ${NO_TIME}`, 'Grant +time, or keep those on another server.');
  }
  if (refusal) return unknown(`A script cannot read the time: ${refusal}.`);
  const [seconds, micros] = (reply as string[]).map(Number);
  return judgeClock(before, seconds! * 1000 + micros! / 1000, after);
}

/** The server read its clock as `time` at some moment between the two readings of ours. */
export function judgeClock(before: number, time: number, after: number): Finding {
  const skew = Math.max(time - after, before - time);
  if (skew < SKEW_MS) return ok("The server's clock is within a second of this machine's.");
  return warn(
    `The server's clock is ${Math.round(skew / 1000)} s ${time > after ? 'ahead of' : 'behind'} ` +
      "this machine's. If it is set forward, or a replica that is ahead takes over, leases end early.",
    'Run NTP on both, and have it slew the clock, not step it.',
  );
}

export function checkRoundTrip({ probe, keys }: Server): Promise<Finding> {
  const send = async (): Promise<void> => {
    const { refusal } = await probe.runScript('return 1', keys.main);
    if (refusal) throw new Error(refusal);
  };
  return timeRoundTrip('script', send).catch((error) =>
    unknown(`A script cannot be timed: ${messageOf(error)}.`),
  );
}

export async function timeRoundTrip(what: string, send: () => Promise<unknown>): Promise<Finding> {
  const times: number[] = [];
  while (times.length < ROUND_TRIPS) {
    const start = performance.now();
    await send();
    times.push(performance.now() - start);
  }
  const median = times.toSorted((a, b) => a - b)[Math.floor(ROUND_TRIPS / 2)]!;
  const found = `A ${what} takes ${median.toFixed(1)} ms from here.`;
  return median < SLOW_MS
    ? ok(found)
    : warn(
        `${found} A locked call takes at least twice that.`,
        'Run the server nearer to the app.',
      );
}
