import type { Redis } from 'ioredis';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';
import { countUnanswered, socketOf } from './driver/internals.js';

const CHECKS = 8;

/**
 * Drops each socket of this client that owes a reply and stays silent for `limitMs`, so that ioredis
 * replaces it. TCP alone would take minutes to notice.
 *
 * ioredis's `socketTimeout` costs a timer for each command, and after a pause of this process it
 * drops a healthy socket whose reply has yet to be read. Here a pause counts as a single check.
 */
export function dropWhenSilent(redis: Redis, limitMs: number): void {
  let timer: Timer | undefined;
  let last = { socket: undefined as object | undefined, bytesRead: 0, silentChecks: 0 };
  const check = (): void => {
    const socket = socketOf(redis);
    if (socket.destroyed) return;
    const { bytesRead } = socket;
    const isQuiet = socket === last.socket && bytesRead === last.bytesRead;
    const silentChecks = isQuiet && countUnanswered(redis) > 0 ? last.silentChecks + 1 : 0;
    last = { socket, bytesRead, silentChecks };
    if (silentChecks > CHECKS) socket.destroy(new Error(`No reply came for ${limitMs} ms`));
    else timer = connectionTimers.after(limitMs / CHECKS, check);
  };
  redis.on('connect', check);
  redis.on('close', () => connectionTimers.cancel(timer));
}
