import type {
  EndedRun,
  JobPrimitive,
  JobRecord,
  Registration,
  RunRecord,
  TickAnswer,
  TickRequest,
} from '../../../../model/job-store.js';
import { JOB_KEY_PREFIX } from '../../../../model/job-store.js';
import type { JobOutcome, JobSkipReason } from '../../../../model/jobs.js';
import type { KindRules } from '../../../../model/kind-rules.js';
import type { Claim, Release } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import type { Confirmation } from '../../server/batch.js';
import type { LockKeys } from '../../server/lock-keys.js';
import type { Server } from '../../server/server.js';
import { ALWAYS, decodeFlag, decodeRelease } from '../shared/protocol.js';
import { confirmationOfRenewal } from '../shared/redis-primitive.js';
import { NOBODY, script } from './job.lua.js';

type ClaimReply = [time: unknown, findings: string[], answer: [TickAnswer['type'], ...unknown[]]];

const IF_CLAIMED: Confirmation = {
  isGrant: true,
  appliesTo: (it) => (it as ClaimReply)[2][0] === 'granted',
};

/** One hash, with the last tick that was claimed and each run that is not over. */
export class RedisJob implements JobPrimitive {
  private readonly keys: LockKeys;

  constructor(
    private readonly server: Server,
    readonly name: string,
    readonly rules: KindRules,
  ) {
    this.keys = server.keysOf(JOB_KEY_PREFIX + name);
  }

  get shard(): string | undefined {
    return this.server.shardOf(this.keys);
  }

  claimTick({ owner, leaseMs }: Claim, request: TickRequest): Promise<TickAnswer> {
    const { step, tick, overlap, attempts, formerOwners } = request;
    const { staleAt = '', schedule = '', nextTick = 0, date } = request;
    const { main, slot, lockChannel } = this.keys;
    const args = [
      ...[owner, leaseMs, step, tick, overlap, attempts, formerOwners.join(' ')],
      ...[staleAt, schedule, nextTick, date, this.server.settings.fencing, lockChannel],
    ];
    return this.server.batcher.run(
      script.claim,
      slot,
      [main],
      args.map(String),
      decodeAnswer,
      IF_CLAIMED,
    );
  }

  renewRun({ owner }: Claim, tick: number, leaseMs: number): Promise<boolean> {
    const { main, slot } = this.keys;
    const args = [owner, String(tick), String(leaseMs)];
    return this.server.batcher.run(
      script.renew,
      slot,
      [main],
      args,
      decodeFlag,
      confirmationOfRenewal(leaseMs),
    );
  }

  endRun({ owner }: Claim, tick: number, outcome: JobOutcome | undefined): Promise<Release> {
    const { main, slot, lockChannel } = this.keys;
    const args = [owner, String(tick), outcome ?? '', lockChannel];
    // If a failover lost the end of a run, its next attempt would start.
    const confirmation = outcome && ALWAYS;
    return this.server.batcher.run(script.finish, slot, [main], args, decodeRelease, confirmation);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    const { lockChannel, slot } = this.keys;
    return this.server.listen({ channels: [lockChannel], slot }, listener);
  }

  read(registration?: Registration): Promise<JobRecord> {
    const { main, slot } = this.keys;
    const { schedule = '', nextTick = 0, isNew } = registration ?? {};
    const args = [schedule, String(nextTick), isNew ? '1' : '0'];
    return this.server.batcher.run(script.read, slot, [main], args, decodeRecord);
  }
}

function decodeAnswer(reply: unknown, mayRunAgain: boolean): TickAnswer {
  const [time, findings, [type, first, second]] = reply as ClaimReply;
  const [previousTick, futureTick, otherSchedule, formerTicks, ...runs] = findings;
  const common = {
    time: Number(time),
    mayRunAgain,
    previousTick: previousTick === '' ? undefined : Number(previousTick),
    futureTick: futureTick === '' ? undefined : Number(futureTick),
    otherSchedule: otherSchedule || undefined,
    formerTicks: formerTicks!.split(' ').filter(Boolean).map(Number),
    abandoned: runs.flatMap((tick, at) => (at % 2 ? [] : decodeRun(Number(tick), runs[at + 1]!))),
  };
  // Spreading `common` into each takes V8 several times as long.
  if (type === 'reserved') return Object.assign(common, { type });
  if (type === 'skipped') return Object.assign(common, { type, reason: first as JobSkipReason });
  if (type !== 'granted') return Object.assign(common, { type, retryInMs: Number(first) });
  return Object.assign(common, { type, attempt: Number(first), fencingToken: Number(second) });
}

function decodeRecord(reply: unknown): JobRecord {
  const [time, list] = reply as [number, string[]];
  const fields = new Map<string, string>();
  for (let at = 0; at < list.length; at += 2) fields.set(list[at]!, list[at + 1]!);
  const numberAt = (field: string): number | undefined =>
    fields.has(field) ? Number(fields.get(field)) : undefined;
  const runs = [...fields].filter(([field]) => field.startsWith('run:'));
  return {
    time: Number(time),
    schedule: fields.get('schedule'),
    since: numberAt('since'),
    queued: numberAt('queued'),
    tick: numberAt('tick'),
    runs: runs.map(([field, text]) => decodeRun(Number(field.slice('run:'.length)), text)),
    last: fields.has('last') ? decodeEndedRun(fields.get('last')!) : undefined,
  };
}

function decodeRun(tick: number, text: string): RunRecord {
  const [attempt, attempts, startedAt, expiresAt, token, owner] = text.split(' ');
  return {
    tick,
    attempt: Number(attempt),
    attempts: Number(attempts),
    owner: owner === NOBODY ? undefined : owner,
    startedAt: Number(startedAt),
    expiresAt: Number(expiresAt),
    fencingToken: Number(token),
  };
}

function decodeEndedRun(text: string): EndedRun {
  const [tick, attempt, startedAt, endedAt, outcome, owner] = text.split(' ');
  return {
    tick: Number(tick),
    attempt: Number(attempt),
    owner: owner!,
    startedAt: Number(startedAt),
    endedAt: Number(endedAt),
    outcome: outcome as JobOutcome,
  };
}
