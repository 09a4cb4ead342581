import type { JobOptions } from 'nestjs-rlock';

export interface JobSpec extends JobOptions {
  readonly name: string;
  /** A cron expression, or an interval's period. It must give a tick in each second. */
  readonly when: { readonly cron: string } | { readonly period: number };
  /** A run locks items in turn for one of these times, chosen by its tick. Default: one item. */
  readonly durationsMs?: readonly number[];
}

export interface ReplicaSettings {
  readonly redis: string;
  /** How far the replica's wall clock is ahead. */
  readonly skewMs: number;
  readonly jobs: readonly JobSpec[];
  /** Given, the replica stands in an election with this lease. */
  readonly leaderLeaseMs?: number;
}

export type Command =
  | { readonly type: 'close' }
  /** The first attempt at this tick of this job never ends. */
  | { readonly type: 'hang'; readonly job: string; readonly tick: number }
  /** That many callers try to adopt the ticket at once. The one that wins keeps the lock. */
  | { readonly type: 'adopt'; readonly ticket: string; readonly callers: number }
  /** That many callers call a method that has `limit: 2`. */
  | { readonly type: 'export'; readonly callers: number };

export type Report =
  | { readonly type: 'ready' | 'closing' | 'elected' | 'deposed' }
  | { readonly type: 'adopted' | 'refused' | 'entered' | 'left' }
  | {
      /** `dropped` and `lost` are what the library reports. A dropped tick has the attempt 0. */
      readonly type: 'started' | 'ended' | 'dropped' | 'lost';
      readonly job: string;
      readonly tick: number;
      readonly attempt: number;
    };

/** A report, with its time by `monotonicMs`. */
export type Message = Report & { readonly at: number };

export function durationOf({ durationsMs = [0] }: JobSpec, tick: number): number {
  return durationsMs[Math.floor(tick / 1000) % durationsMs.length]!;
}

/** The machine's monotonic clock, which all processes share and no skew touches. */
export function monotonicMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}
