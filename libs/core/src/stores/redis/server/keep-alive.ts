import type { Redis } from 'ioredis';
import { ignore } from '../../../model/support.js';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';
import { countUnanswered, socketOf } from './driver/internals.js';

interface Reading {
  readonly socket: object;
  readonly bytesRead: number;
  readonly wasPinged: boolean;
}

/**
 * Pings the connections that have been idle for an interval. That keeps a NAT or a proxy from
 * dropping them, and if one has, the silence is noticed before a lock needs the connection.
 */
export class KeepAlive {
  private readonly readings = new WeakMap<Redis, Reading>();
  private timer: Timer | undefined;

  constructor(
    private readonly intervalMs: number,
    private readonly connections: () => Redis[],
    private readonly onUnanswered: (redis: Redis) => void,
  ) {}

  /** Runs for as long as any connection is up, and never keeps the process alive. */
  start(): void {
    this.timer ??= connectionTimers.after(this.intervalMs, () => {
      this.timer = undefined;
      const ready = this.connections().filter(({ status }) => status === 'ready');
      for (const redis of ready) this.check(redis);
      if (ready.length > 0) this.start();
    });
  }

  stop(): void {
    connectionTimers.cancel(this.timer);
    this.timer = undefined;
  }

  private check(redis: Redis): void {
    const socket = socketOf(redis);
    const last = this.readings.get(redis);
    const isQuiet = last?.socket === socket && last.bytesRead === socket.bytesRead;
    if (isQuiet && last.wasPinged) return this.onUnanswered(redis);
    // One that awaits a reply is not idle, and may be blocked on purpose.
    const wasPinged = isQuiet && countUnanswered(redis) === 0;
    if (wasPinged) redis.ping().catch(ignore);
    this.readings.set(redis, { socket, bytesRead: socket.bytesRead, wasPinged });
  }
}
