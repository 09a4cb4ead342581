import type { Redis } from 'ioredis';
import { ignore } from '../../../model/support.js';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';
import { countUnanswered, socketOf } from './driver/internals.js';

/** A connection, how to ping it, and what to do if it does not answer. */
export interface KeepAliveTarget {
  readonly redis: Redis;
  /** Whether it may carry the app's own commands, which can block for any time. */
  readonly mayBlock?: boolean;
  ping(): Promise<unknown>;
  onUnanswered?(): void;
}

interface Reading {
  readonly socket: object;
  readonly bytesRead: number;
  /** It was quiet, and has been owed a reply since. */
  readonly isAnswerDue: boolean;
}

/** Nothing else watches the connections on which ioredis hears of a failover. */
export function sentinelSubscriberTarget(redis: Redis): KeepAliveTarget {
  return {
    redis,
    // ioredis subscribes only once, and stays without a subscription if that has failed.
    ping: () => redis.subscribe('+switch-master'),
    // ioredis then connects it again.
    onUnanswered: () => socketOf(redis).destroy(),
  };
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
    private readonly targets: () => KeepAliveTarget[],
  ) {}

  /** Runs for as long as any connection is up, and never keeps the process alive. */
  start(): void {
    this.timer ??= connectionTimers.after(this.intervalMs, () => {
      this.timer = undefined;
      const ready = this.targets().filter(({ redis }) => redis.status === 'ready');
      for (const target of ready) this.check(target);
      if (ready.length > 0) this.start();
    });
  }

  stop(): void {
    connectionTimers.cancel(this.timer);
    this.timer = undefined;
  }

  private check(target: KeepAliveTarget): void {
    const { redis } = target;
    const socket = socketOf(redis);
    const last = this.readings.get(redis);
    const isQuiet = last?.socket === socket && last.bytesRead === socket.bytesRead;
    if (isQuiet && last.isAnswerDue) return target.onUnanswered?.();
    const isIdle = countUnanswered(redis) === 0;
    if (isQuiet && isIdle) target.ping().catch(ignore);
    const isAnswerDue = isQuiet && (isIdle || !target.mayBlock);
    this.readings.set(redis, { socket, bytesRead: socket.bytesRead, isAnswerDue });
  }
}
