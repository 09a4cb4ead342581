import { type LockCall, type LockName, LockUsageError } from '../../core/src/index.js';
import { checkName, clientOf, Election, findSchedule } from '../../core/src/internal.js';
import { LEADER_KEY_PREFIX, type LockClient, engineOf } from '../../core/src/internal.js';
import { type LockRecord, nameOf, partyOf } from '../../core/src/internal.js';
import type { TestBed } from './test-bed.js';

/** One call that got its lock. */
export interface Acquisition {
  /** The lock's name. For a multi-lock, the members' names, sorted and joined by commas. */
  readonly name: string;
  /** The kind of lock, or `'job'` for a run and `'leader'` for a term. */
  readonly kind: LockCall['kind'];
  /** `Class.method` for a decorated call. */
  readonly label: string | undefined;
  /** Whether its caller held the lock already. */
  readonly reentered: boolean;
}

/**
 * Acts as the other replicas, and as Redis, in a test. `LockTestingModule` provides it.
 *
 * @example
 * ```ts
 * import type { TestingModule } from '@nestjs/testing';
 * import { LockTester } from 'nestjs-rlock/testing';
 *
 * declare const app: TestingModule;
 * const free = app.get(LockTester).occupy('order:42'); // calls for this lock are now busy
 * free();
 * ```
 */
export class LockTester {
  private recorded: Acquisition[] = [];

  /** @internal */
  constructor(
    private readonly bed: TestBed,
    private readonly locks: LockClient,
  ) {
    locks.observe({
      onEvent: (event) => {
        if (event.type !== 'acquired') return;
        const { name, kind, label, reentered } = event;
        this.recorded.push({ name, kind, label, reentered });
      },
    });
  }

  /** Every call that got its lock so far, in order. */
  get acquisitions(): readonly Acquisition[] {
    return [...this.recorded];
  }

  /**
   * Makes `name` busy, as if another replica held it.
   * @returns A function that frees it.
   * @throws `LockUsageError` if it is held.
   */
  occupy(name: LockName): () => void {
    const text = checkName(name);
    // A reservation for a waiter is undone too, since that waiter is now refused.
    if (this.bed.change(text, (it) => ({ ...it, reservation: undefined })).holders.length > 0) {
      throw new LockUsageError(
        `${JSON.stringify(text)} is held, so it cannot be occupied. Lose it first.`,
      );
    }
    this.bed.occupied.set(text, undefined);
    return () => this.free(name);
  }

  /** Undoes `occupy`, and lets waiters in. */
  free(name: LockName): void {
    this.bed.free(checkName(name));
  }

  /**
   * Takes `name` away from its holders, whose signals have aborted by the time this returns.
   * @throws `LockUsageError` if it is not held.
   */
  lose(name: LockName): void {
    const text = checkName(name);
    if (this.bed.change(text, (it) => endLeases(it, () => true)).holders.length === 0) {
      throw new LockUsageError(`${JSON.stringify(text)} is not held, so it cannot be lost`);
    }
    for (const lease of this.replicas.flatMap((it) => engineOf(it).leases.all())) {
      if (lease.primitive.name === text) lease.lose('LockTester took it away');
    }
  }

  /**
   * Fires one tick of a scheduled job now, in every app that shares the store, so that one of them
   * runs it. It resolves when the tick is over, and rejects with the job's error if it failed.
   * @throws `LockUsageError` if no app has a job of this name.
   */
  async fireTick(name: string): Promise<void> {
    const schedules = this.replicas.flatMap((it) => findSchedule(it, name) ?? []);
    if (schedules.length === 0) {
      throw new LockUsageError(
        `There is no job named ${JSON.stringify(name)}. Jobs are scheduled by app.init().`,
      );
    }
    // Each tick must be later than the last, even if fake timers hold the date still.
    this.bed.aheadMs++;
    const tick = this.bed.epochMs;
    await Promise.all(schedules.map((schedule) => schedule.runNow(tick)));
  }

  /**
   * Makes this app the leader, and resolves once it is. The former leader has stopped by then.
   * @throws `LockUsageError` if this app has not started the election.
   */
  async makeLeader(name: LockName): Promise<void> {
    if (!electionOf(this.locks, name)) {
      throw new LockUsageError(
        `This app has not started the election ${JSON.stringify(checkName(name))}. Elections are started by app.init().`,
      );
    }
    await this.elect(name, this.locks);
  }

  /**
   * Ends the current leader's term, and resolves once another app that shares the store leads. If
   * there is no other app, this one stays a follower until `makeLeader` or `reset`.
   */
  async handOverLeadership(name: LockName): Promise<void> {
    const candidates = this.replicas.filter((it) => electionOf(it, name));
    const leader = candidates.find((it) => electionOf(it, name)!.isLeader) ?? this.locks;
    await this.elect(
      name,
      candidates.find((it) => it !== leader),
    );
  }

  /**
   * Simulates an outage. Calls and waiters get `LockUnavailableError`, and holders lose their locks
   * when their leases end.
   */
  takeRedisDown(): void {
    this.bed.setDown(true);
  }

  /** Undoes `takeRedisDown`. */
  bringRedisBack(): void {
    this.bed.setDown(false);
  }

  /**
   * Cleans up between tests that share an app. It brings Redis back, forgets which ticks have run,
   * clears `acquisitions`, and frees the locks that are occupied, detached or kept by `holdAtLeast`.
   */
  reset(): void {
    this.bringRedisBack();
    const { bed } = this;
    bed.occupied.clear();
    const hasLeft = (owner: string): boolean =>
      bed.kept.has(owner) || partyOf(owner).detached === true;
    for (const key of bed.memory.keys()) {
      bed.change(nameOf(key, bed.memory.peek(key).value!), ({ job, ...record }) => ({
        ...endLeases(record, hasLeft),
        job: job && { runs: job.runs, lastToken: job.lastToken },
      }));
    }
    bed.kept.clear();
    this.recorded = [];
  }

  /** The apps that share the store and are not closed, starting with this one. */
  private get replicas(): LockClient[] {
    const all = new Set([this.locks, ...this.bed.clients]);
    return [...all].filter((it) => it === this.locks || engineOf(it).lifecycle.takesNewCalls);
  }

  private async elect(name: LockName, winner: LockClient | undefined): Promise<void> {
    const lockName = LEADER_KEY_PREFIX + checkName(name);
    const election = winner && electionOf(winner, name);
    if (election?.isLeader) return;
    this.bed.occupied.set(lockName, winner && clientOf(engineOf(winner).nextOwner()));
    const elected = new Promise<void>((resolve) => {
      const stop = election?.onChange((isLeader) => isLeader && (stop!(), resolve()));
      if (!stop) resolve();
    });
    const others = this.replicas.filter((it) => it !== winner);
    await Promise.all(others.map(async (it) => electionOf(it, name)?.resign()));
    // The turn may have gone to a candidate that is not to win.
    this.bed.change(lockName, (it) => ({ ...it, reservation: undefined }));
    await elected;
    if (winner) this.bed.occupied.delete(lockName);
  }
}

/** Ends the leases of some owners, as if they had lapsed. */
function endLeases(record: LockRecord, applies: (owner: string) => boolean): LockRecord {
  const holders = record.holders.map((it) => (applies(it.owner) ? { ...it, expiresAt: 0 } : it));
  return { ...record, holders };
}

/** The client's election, if it has been started. */
function electionOf(locks: LockClient, name: LockName): Election | undefined {
  const election = Election.find(engineOf(locks), checkName(name));
  return election?.isCandidate ? election : undefined;
}
