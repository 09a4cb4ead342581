import type { JobOptions, JobRun, LockClientOptions, LockEvent } from 'nestjs-rlock/core';
import { LockClient, scheduleJob } from '../../../libs/core/src/internal.js';
import { DirectRecords } from '../../support/direct-records.js';
import { START } from './jobs.js';
import { ManualClock, settle } from './manual-clock.js';

export interface ReplicaOptions extends JobOptions {
  /** The period. Default: 10 s. */
  readonly everyMs?: number;
  /** How far the ticks lie after the multiples of the period. */
  readonly offsetMs?: number;
  readonly work?: (run: JobRun) => unknown;
  readonly client?: Partial<LockClientOptions>;
}

/** Replicas of one job, on the store in memory and a manual clock. Ticks are in seconds from the start. */
export function setUpReplicas(defaults: ReplicaOptions = {}) {
  const clock = new ManualClock();
  const state = new DirectRecords(clock);
  const ran: number[] = [];
  const warnings: string[] = [];
  const events: LockEvent[] = [];
  const secondOf = (tick: Date) => (tick.getTime() - START) / 1000;

  /** Lets time pass up to this second. */
  async function goTo(second: number): Promise<void> {
    for (let left; (left = START + second * 1000 - clock.epochMs()) > 0;)
      await clock.advance(Math.min(left, clock.timers.size > 0 ? 600_000 : Infinity));
    await settle();
  }

  function connect(options?: Partial<LockClientOptions>): LockClient {
    const logger = { warn: (message: string) => void warnings.push(message) };
    const all = { redis: 'memory', shutdownTimeout: 0, logger, ...options };
    const client = new LockClient(all, () => state.open(), clock);
    client.observe({ onEvent: (event) => void events.push(event) });
    return client;
  }

  async function start(own: ReplicaOptions = {}) {
    const { everyMs = 10_000, offsetMs = 0, work, client, ...options } = { ...defaults, ...own };
    const ticks = {
      description: `every ${everyMs} ms from ${offsetMs}`,
      nextAfter: (time: number) => time - ((time - offsetMs) % everyMs) + everyMs,
    };
    const locks = connect(client);
    const run = (it: JobRun) => (ran.push(secondOf(it.tick)), work?.(it));
    scheduleJob(locks, 'a', options, () => ticks, run).start();
    await settle();
    return {
      locks,
      /** A run that is going on is left to lapse. */
      close: () => Promise.all([locks.close(), clock.advance(1)]),
    };
  }

  return {
    clock,
    state,
    ran,
    warnings,
    goTo,
    connect,
    start,
    dropped: () =>
      events.flatMap((it) =>
        it.type === 'ticksDropped' ? [`${it.reason}: ${it.count} from ${secondOf(it.tick)}`] : [],
      ),
    lost: () => events.flatMap((it) => (it.type === 'runLost' ? [secondOf(it.run.tick)] : [])),
  };
}
