import { types } from 'node:util';
import { LockUsageError } from '../model/errors.js';
import { describeRun, type JobRecord } from '../model/job-store.js';
import type { Job, JobInspection, JobOptions, JobResult, JobRunner } from '../model/jobs.js';
import { readCount, readDuration, shown } from '../model/numbers.js';
import type { ResolvedJobOptions } from '../model/settings.js';
import { type JobWork, type RunnerServices, TickRunner } from '../features/jobs/tick-runner.js';
import type { Ticks } from '../features/jobs/ticks.js';
import type { Engine } from './engine.js';
import { readAcquireOptions, readWatchdogTimeout } from './acquire-options.js';
import { checkOptions, checkWork, readChoice, readFlag } from './checks.js';

type JobServices = RunnerServices & Pick<Engine, 'store' | 'settings'>;

const OPTIONS = ['overlap', 'attempts', 'catchUp', 'timeout', 'watchdogTimeout'];
const DEFAULT_LEASE_MS = 10_000;
const MAX_ATTEMPTS = 1000;
/** The last time that a `Date` can have. */
const MAX_TICK = 8.64e15;

export function readJobOptions(options: JobOptions = {}): ResolvedJobOptions {
  checkOptions("A job's options", options, OPTIONS);
  return {
    overlap: readChoice('overlap', options.overlap, ['skip', 'queue', 'allow']),
    attempts: readCount('attempts', options.attempts, { min: 1, max: MAX_ATTEMPTS }) ?? 1,
    catchUp: readFlag('catchUp', options.catchUp, undefined),
    timeoutMs: readDuration('timeout', options.timeout, { min: 1 }),
    leaseMs: readWatchdogTimeout(options.watchdogTimeout) ?? DEFAULT_LEASE_MS,
  };
}

export function openRunner(engine: JobServices, name: string, options?: JobOptions, ticks?: () => Ticks): TickRunner {
  const resolved = readJobOptions(options);
  const call = { waitTime: Infinity, watchdogTimeout: resolved.leaseMs, label: name };
  // A schedule does not wait through an outage. It asks for the latest tick when that is over.
  const callOptions = readAcquireOptions(call, ticks ? undefined : engine.settings);
  return new TickRunner(engine, engine.store.open('job', name), resolved, callOptions, ticks);
}

export class NamedJob implements Job {
  readonly #runner: TickRunner;

  constructor(
    engine: JobServices,
    readonly name: string,
    options: JobOptions | undefined,
  ) {
    this.#runner = openRunner(engine, name, options);
  }

  async run<T>(tick: Date | number, work: JobWork<T>): Promise<JobResult<T>> {
    const result = await this.#runner.run(readTick(tick), checkWork(work));
    if (result.failure) throw result.failure.error;
    return result.ran ? result : { ran: false, reason: result.reason };
  }

  async inspect(): Promise<JobInspection> {
    return describeJob(this.name, await this.#runner.read());
  }
}

function readTick(tick: unknown): number {
  const time = types.isDate(tick) ? tick.getTime() : tick;
  if (Number.isInteger(time) && Number(time) >= 0 && Number(time) <= MAX_TICK) return Number(time);
  throw new LockUsageError(
    `A tick must be a Date, or whole milliseconds since 1970, not ${shown(tick)}`,
  );
}

function describeJob(name: string, { time, tick, runs, last }: JobRecord): JobInspection {
  const running: JobRunner[] = [];
  let latest = last;
  for (const { owner, expiresAt, ...run } of runs.toSorted((a, b) => a.tick - b.tick)) {
    if (owner === undefined || run.fencingToken === 0) continue;
    if (expiresAt > time) running.push(describeRun({ ...run, owner, endedAt: time }));
    // The store records a lost run only when the next one starts.
    else if (expiresAt > (latest?.endedAt ?? 0))
      latest = { ...run, owner, endedAt: expiresAt, outcome: 'lost' };
  }
  return {
    name,
    lastTick: tick === undefined ? undefined : new Date(tick),
    lastRun: latest && { ...describeRun(latest), outcome: latest.outcome },
    running,
  };
}
