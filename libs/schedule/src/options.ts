import type { Duration, JobOptions } from '../../core/src/index.js';

/** The options that `@DistributedInterval` and `@DistributedCron` share. */
export interface DistributedJobOptions extends JobOptions {
  /**
   * The job's name in Redis and in Nest's `SchedulerRegistry`. It is required: without one, the app
   * stops at start-up. Replicas that use different names each run every tick.
   */
  name?: string;
  /** The `name` of a `LockModule.forRoot`, to keep the job there and not in the default Redis. */
  connection?: string;
  /**
   * Registers the job without starting it. Start it with `registry.getCronJob(name).start()`.
   *
   * @default false
   */
  disabled?: boolean;
  /**
   * How long after start-up this replica begins to run the job. Other replicas run it meanwhile.
   *
   * @default 0
   */
  initialDelay?: Duration;
}

/** Every option of `@Cron`, and those of a distributed job. */
export interface DistributedCronOptions extends DistributedJobOptions {
  /**
   * The time zone of the expression, such as `'Europe/Paris'`. It is required where the system's zone
   * would give other ticks than UTC does, since replicas in different zones would each run their own.
   *
   * @default 'UTC'
   */
  timeZone?: string;
  /** A fixed offset from UTC in minutes, in place of `timeZone`. */
  utcOffset?: number;
  /**
   * `true` means `overlap: 'skip'`, and `false` means `overlap: 'allow'`. It is ignored if `overlap`
   * is set. The default differs from that of `@Cron`, whose runs overlap.
   *
   * @default true
   */
  waitForCompletion?: boolean;
  /** Has no effect: a tick is not dropped because a replica was busy when it was due. */
  threshold?: number;
  /** Has no effect: the connection to Redis keeps the process alive until the app closes. */
  unrefTimeout?: boolean;
}
