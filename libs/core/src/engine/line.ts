import { LockUnavailableError } from '../model/errors.js';
import { NoEffectError } from '../model/store.js';
import type { Claim, Listener, Stay, Succession, Waitable } from '../model/store.js';
import { jittered, now } from '../model/support.js';
import type { Activity } from './activity.js';
import { Alarm } from '../model/alarm.js';
import { trustedUntil } from './lease.js';
import { WaiterList } from './waiter.js';
import type { Turn, Waiter, WaiterHost } from './waiter.js';
import type { Watchdog } from './watchdog.js';

/** A process keeps a contended lock for this many grants or this long, and then yields. */
const TURN_GRANTS = 16;
const TURN_MS = 20;
const FIRST_POLL_MS = 8;
const SLOWEST_POLL_MS = 128;
const MOST_STALE_GRANTS = 3;

export interface LineHost {
  readonly activity: Activity;
  readonly deadlines: Watchdog<Waiter>;
  /** Releases a claim that nobody wants, in case it holds. */
  discard(target: Waitable, claim: Claim): void;
  /** The line is finished. `queued` is a waiter whose place in the store must be given up. */
  retire(line: Line, queued: Waiter | undefined): void;
}

/**
 * The wait loop: this process's callers for one name, in arrival order. The first talks to the
 * store, and sleeps between tries until a wake-up or the time that its refusal gave.
 *
 * A caller whose time is up is not told "busy" from memory. It makes the line try once more, so
 * that a store that is down is reported as such.
 */
export class Line implements Listener, WaiterHost {
  private readonly waiters = new WaiterList();
  /** Overdue waiters, each with the number of tries sent before: only a later one speaks for it. */
  private overdue: Map<Waiter, number> | undefined;
  private staying = 0;
  private tries = 0;
  private inFlight = 0;
  private refused = false;
  private dueAt = 0;
  private alarm: Alarm | undefined;
  private stopListening: (() => void) | undefined;
  private pollMs = FIRST_POLL_MS;
  private resting = false;
  private lingering = false;
  private queued: Waiter | undefined;
  private turn: Turn | undefined;

  constructor(
    readonly key: string,
    private readonly host: LineHost,
    /** Whether to use wake-ups at all. */
    private readonly listens: boolean,
    private hearing = listens,
  ) {}

  get deadlines(): Watchdog<Waiter> {
    return this.host.deadlines;
  }

  join(waiter: Waiter): void {
    const triesAtOnce =
      this.inFlight === 0
        ? !this.waiters.first && (waiter.overdue || this.dueAt === 0)
        : waiter.target.admits !== 'one' && !this.refused;
    this.waiters.push(waiter);
    if (!waiter.overdue) this.staying++;
    if (triesAtOnce) return this.try(waiter);
    if (waiter.overdue) this.awaitVerdict(waiter);
    else waiter.watchDeadline();
    this.advance();
  }

  wake(afterMs: number): void {
    this.tryWithin(afterMs);
    this.advance();
  }

  setHearing(hearing: boolean): void {
    this.hearing = hearing;
    this.wake(0);
  }

  onOverdue(waiter: Waiter): void {
    waiter.overdue = true;
    this.staying--;
    this.awaitVerdict(waiter);
    this.advance();
  }

  onCancel(waiter: Waiter, reason: unknown): void {
    this.remove(waiter).reject(reason);
    this.advance();
  }

  /** Rejects the waiters that `applies` picks. */
  dismiss(error: unknown, applies: (waiter: Waiter) => boolean): void {
    for (const waiter of this.waiters.toArray()) {
      if (applies(waiter)) this.remove(waiter).reject(error);
    }
    this.advance();
  }

  /** Says who follows a hold of this process that is about to be released. */
  succession(turn: Turn | undefined, leaseEndsAt: number): Succession {
    const next = this.waiters.first;
    this.turn = undefined;
    if (!next || this.staying === 0) return 'leaves';
    this.queued = next;
    const time = now();
    const turnGoesOn = turn && turn.grants < TURN_GRANTS && time - turn.startedAt < TURN_MS;
    // Other processes sleep on the old lease, so they must hear of a shorter one.
    if (!turnGoesOn || time + next.claim.leaseMs < leaseEndsAt) return this.stay();
    this.turn = turn;
    return 'keeps';
  }

  /** This process has released, and should leave the lock to others for `afterMs`. */
  afterRelease(afterMs: number): void {
    this.pollMs = FIRST_POLL_MS;
    this.pause(afterMs);
    this.advance();
  }

  /** Makes a new line hold back its first try, so that a waiter elsewhere gets in first. */
  rest(ms: number): void {
    this.resting = true;
    this.dueAt = now() + ms;
    this.advance();
  }

  private advance(): void {
    if (this.inFlight > 0) return;
    const { first } = this.waiters;
    const isDue = this.dueAt === 0 || this.dueAt <= now();
    if (first && (isDue || this.overdue?.size)) return this.try(first);
    if (!first && (isDue || !this.resting)) return this.retire();
    (this.alarm ??= new Alarm(() => this.advance())).ringBy(this.dueAt);
    if (first && this.listens && !this.resting) {
      this.stopListening ??= first.target.listen(first.claim, this);
    }
  }

  private try(waiter: Waiter): void {
    if (this.inFlight++ === 0) this.dueAt = Infinity;
    this.resting = this.lingering = false;
    waiter.trying = true;
    const stay = this.stay();
    const number = ++this.tries;
    const sentAt = now();
    if (stay !== 'leaves') this.queued = waiter;
    this.host.activity.begin();
    waiter.target.attempt(waiter.claim, stay).then(
      (attempt) => {
        waiter.trying = false;
        if (attempt.granted) this.onGrant(waiter, sentAt, attempt.fencingToken);
        else this.onRefusal(waiter, number, stay, attempt.retryInMs);
        this.afterTry();
      },
      (error: unknown) => {
        waiter.trying = false;
        this.onFailure(waiter, error);
        this.afterTry();
      },
    );
  }

  private afterTry(): void {
    this.inFlight--;
    this.advance();
    this.host.activity.end();
  }

  private onGrant(waiter: Waiter, sentAt: number, fencingToken: number | undefined): void {
    const { target, claim } = waiter;
    const time = now();
    this.queued = undefined;
    this.dueAt = 0;
    if (waiter.settled) return this.host.discard(target, claim);
    if (time >= trustedUntil(sentAt, claim.leaseMs)) return this.onStaleGrant(waiter);

    const turn = target.takesTurns
      ? { startedAt: this.turn?.startedAt ?? time, grants: (this.turn?.grants ?? 0) + 1 }
      : undefined;
    this.turn = undefined;
    this.remove(waiter).answer({ sentAt, fencingToken, turn });

    if (target.admits === 'one' && this.overdue?.size) {
      for (const overdue of this.overdue.keys()) this.remove(overdue).answer(null);
    } else if (target.admits === 'all' && this.refused) {
      this.refused = false;
      for (const other of this.waiters.toArray()) if (!other.trying) this.try(other);
    }
    if (target.takesTurns) {
      // The holder is in this process, and its release will say when to try.
      this.dueAt = time + (this.hearing ? claim.leaseMs : SLOWEST_POLL_MS);
      if (!this.waiters.first && this.stopListening) this.linger();
    }
  }

  private onStaleGrant(waiter: Waiter): void {
    if (++waiter.staleGrants < MOST_STALE_GRANTS) return this.try(waiter);
    const { target, claim } = waiter;
    this.host.discard(target, claim);
    this.remove(waiter).reject(
      new LockUnavailableError(
        `Redis took longer to grant ${JSON.stringify(target.name)} than its lease of ${claim.leaseMs} ms`,
      ),
    );
  }

  private onRefusal(waiter: Waiter, number: number, stay: Stay, retryInMs: number): void {
    this.refused = true;
    this.pause(retryInMs);
    if (stay === 'leaves') {
      // Whoever has joined since is not yet queued in the store.
      this.queued = undefined;
      this.dueAt = 0;
    }
    const leaves = waiter.settled || waiter.patience.deadline <= now();
    if (!leaves) waiter.watchDeadline();
    else if (!waiter.settled) this.remove(waiter).answer(null);

    for (const [overdue, triesBefore] of this.overdue ?? []) {
      const mayStillFit = leaves && overdue.claim.permits < waiter.claim.permits;
      if (triesBefore < number && !overdue.trying && !mayStillFit) {
        this.remove(overdue).answer(null);
      }
    }
  }

  private onFailure(waiter: Waiter, error: unknown): void {
    const { target, claim } = waiter;
    this.dueAt = 0;
    if (!(error instanceof NoEffectError)) this.host.discard(target, claim);
    // The others would meet the same failure, one time-out after another.
    this.dismiss(error, (other) => other.target.kind === target.kind && !other.trying);
  }

  private remove(waiter: Waiter): Waiter {
    // The next in line may want fewer permits.
    if (waiter === this.waiters.first && waiter.target.admits === 'some') this.dueAt = 0;
    this.waiters.remove(waiter);
    if (waiter.overdue) this.overdue?.delete(waiter);
    else this.staying--;
    waiter.settle();
    return waiter;
  }

  private awaitVerdict(waiter: Waiter): void {
    (this.overdue ??= new Map()).set(waiter, this.tries);
  }

  private stay(): Stay {
    if (this.staying === 0) return 'leaves';
    return this.hearing ? 'listens' : 'polls';
  }

  private pause(ms: number): void {
    if (this.hearing) return this.tryWithin(ms);
    this.tryWithin(Math.min(ms, jittered(this.pollMs)));
    this.pollMs = Math.min(this.pollMs * 2, SLOWEST_POLL_MS);
  }

  private tryWithin(ms: number): void {
    this.dueAt = Math.min(this.dueAt, ms === 0 ? 0 : now() + ms);
  }

  /** A caller that has just released often asks again in the same tick: keep the subscription. */
  private linger(): void {
    this.lingering = true;
    process.nextTick(() => {
      if (!this.lingering) return;
      this.lingering = false;
      this.advance();
    });
  }

  private retire(): void {
    if (this.lingering) return;
    this.alarm?.cancel();
    this.stopListening?.();
    this.stopListening = undefined;
    this.host.retire(this, this.queued);
  }
}
