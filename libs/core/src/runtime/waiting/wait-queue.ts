import { LockUnavailableError } from '../../model/errors.js';
import type { HandoffPolicy, Turn } from '../../model/kind-rules.js';
import { type Claim, type Handoff, NoEffectError, type WaitMode } from '../../model/store.js';
import { jittered } from '../../model/support.js';
import { Timer } from '../../time/deadline-queue.js';
import { type Outcome, sendAttempt } from './attempt.js';
import { LocalHandoff } from './local-handoff.js';
import { pollDelay } from './retry-policy.js';
import { StorePlaces } from './store-places.js';
import type { WaitQueues } from './wait-queues.js';
import { WaiterList } from './waiter-list.js';
import type { Grant, Waiter } from './waiter.js';
import { WakeUps } from './wake-ups.js';

const OUTAGE_RETRY_MS = 200;
/** Enough to keep the store busy. If it fails them all, each costs a pass over the waiters. */
const MAX_ATTEMPTS_IN_FLIGHT = 256;
/** The most that a lone caller makes up for, so that it cannot starve Java in turn. */
const MAX_LOST_RACES = 8;

/** docs/architecture.md has the diagram. */
type State =
  | { readonly name: 'attempting'; inFlight: number }
  | { readonly name: 'idle' | 'subscribing' | 'sleeping' | 'backingOff' | 'closed' };

/**
 * The wait loop: this process's callers for one name, in arrival order. The first talks to the
 * store, and sleeps between attempts until a wake-up or the time that its refusal gave.
 *
 * A caller whose time is up is not told "busy" from memory. It makes the queue try once more, so
 * that a store that is down is reported as such.
 */
export class WaitQueue extends Timer {
  private state: State = { name: 'idle' };
  private readonly waiters = new WaiterList();
  private readonly wakeUps: WakeUps;
  private readonly places: StorePlaces;
  /** When the next attempt is due: 0 is at once, `Infinity` not known yet. Wake-ups lower it. */
  private retryAt = 0;
  private attemptsSent = 0;
  private wasRefused = false;
  /** Refusals since this process last had the lock, and those that it has yet to make up for. */
  private lostRaces = 0;
  /** When the first of an unbroken run of failed attempts was sent. */
  private outageSince: number | undefined;
  /** The turn that the next grant continues. */
  private turn: Turn | undefined;

  constructor(
    readonly key: string,
    private readonly queues: WaitQueues,
  ) {
    super(true);
    this.wakeUps = new WakeUps(queues.polls);
    this.places = new StorePlaces(queues);
  }

  /** How many waiters have time left. */
  get length(): number {
    return this.waiters.waitingCount;
  }

  /** The waiter that a lease of this process could pass to in memory. */
  get successor(): Waiter | undefined {
    return this.state.name === 'attempting' ? undefined : this.waiters.first;
  }

  join(waiter: Waiter): void {
    const triesAtOnce =
      this.state.name === 'attempting'
        ? this.mayTryInParallel(waiter) && !this.waiters.nextToAttempt
        : !this.waiters.first && (waiter.state === 'overdue' || this.retryAt === 0);
    this.waiters.push(waiter);
    if (triesAtOnce) return this.attempt(waiter);
    if (waiter.state === 'overdue') return this.onDeadline(waiter);
    this.queues.deadlines.set(waiter, waiter.limit.deadline);
    this.places.enqueue(waiter, (error) => this.onCancel(waiter, error));
    this.advance();
  }

  fire(): void {
    this.advance();
  }

  wake(afterMs: number): void {
    this.retryWithin(afterMs);
    this.advance();
  }

  onDeadline(waiter: Waiter): void {
    this.waiters.markOverdue(waiter, this.attemptsSent);
    this.advance();
  }

  onCancel(waiter: Waiter, reason: unknown): void {
    this.giveUp(waiter).reject(reason);
    this.advance();
  }

  rejectWaiters(error: unknown, applies: (waiter: Waiter) => boolean): void {
    for (const waiter of this.waiters.toArray().filter(applies)) this.giveUp(waiter).reject(error);
    this.advance();
  }

  /** Says who follows a lease of this process that is about to be released. */
  chooseHandoff(policy: HandoffPolicy, released: Parameters<HandoffPolicy['choose']>[0]): Handoff {
    const { first } = this.waiters;
    const mode = first ? this.waitMode(first) : 'none';
    if (!first || mode === 'none') return 'none';
    const waiting = { mode, nextLeaseMs: first.claim.leaseMs };
    const handoff = policy.choose(released, waiting, this.now());
    if (handoff !== 'none') this.places.add(first);
    this.turn = handoff === 'local' ? released.turn : undefined;
    return handoff;
  }

  /** A release has made room for one more waiter, besides those whose attempts are in flight. */
  attemptForNext(): void {
    const next = this.hasRoomInFlight && this.waiters.nextToAttempt;
    if (next && next.state === 'waiting') this.attempt(next);
    else this.wake(0);
  }

  /** Lets the successor in on a claim that this process holds already. */
  passTo(successor: Waiter, claim: Claim, grant: Grant): void {
    successor.claim = claim;
    this.remove(successor).resolve(grant);
    if (this.waiters.first) return;
    // Those who passed it on may ask again once they are confirmed.
    this.state = { name: 'idle' };
    this.queues.deadlines.cancel(this);
  }

  /** A caller often asks again within the tick, so the subscription is kept for that long. */
  closeIfIdleAfterTick(): void {
    if (this.state.name !== 'idle') return;
    this.queues.deadlines.clock.nextTick(() => this.state.name === 'idle' && this.close());
  }

  /** This process has released, and should leave the lock to others for `afterMs`. */
  afterRelease(afterMs: number): void {
    this.wakeUps.resetPolls();
    this.wake(this.wakeUps.delay(afterMs));
  }

  /** Makes a new queue hold back its first attempt, so that a waiter elsewhere gets in first. */
  backOff(ms: number): void {
    this.state = { name: 'backingOff' };
    this.retryAt = this.now() + ms;
    this.advance();
  }

  /** Makes a new queue race for the lock at once, if a caller asks again within the tick. */
  makeUpFor(lostRaces: number): void {
    this.lostRaces = lostRaces - 1;
    this.closeIfIdleAfterTick();
  }

  /** Whether attempts are in flight, and one more may join them. */
  private get hasRoomInFlight(): boolean {
    return this.state.name === 'attempting' && this.state.inFlight < MAX_ATTEMPTS_IN_FLIGHT;
  }

  private mayTryInParallel({ target }: Waiter): boolean {
    const isInDoubt = this.wasRefused || this.outageSince !== undefined;
    return this.hasRoomInFlight && target.rules.retry.triesInParallel(isInDoubt);
  }

  /** Called after every event. The end of the last attempt in flight makes up for those it skips. */
  private advance(): void {
    const { name } = this.state;
    if (name === 'attempting' || name === 'closed') return;
    if (name !== 'idle' || this.waiters.first) this.enterNextState();
  }

  private enterNextState(): void {
    const { first, overdue } = this.waiters;
    const isDue = this.retryAt === 0 || this.retryAt <= this.now();
    if (first && (isDue || overdue?.size)) return this.attempt(first);
    if (this.state.name === 'backingOff' && !isDue) return this.sleep('backingOff');
    if (!first) return this.close();
    this.wakeUps.open(first, this);
    this.sleep(this.wakeUps.status === 'pending' ? 'subscribing' : 'sleeping');
  }

  private sleep(name: 'subscribing' | 'sleeping' | 'backingOff'): void {
    this.state = { name };
    this.queues.deadlines.set(this, this.retryAt);
  }

  private attempt(waiter: Waiter): void {
    const { deadlines, storeCalls } = this.queues;
    if (this.state.name !== 'attempting' || this.state.inFlight === 0) {
      this.state = { name: 'attempting', inFlight: 0 };
      this.retryAt = Infinity;
      deadlines.cancel(this);
    }
    const { state } = this;
    const mode = this.waitMode(waiter);
    const number = ++this.attemptsSent;
    if (mode !== 'none') this.places.add(waiter);
    const { added } = this.places;
    state.inFlight++;
    waiter.hasAttemptInFlight = true;
    storeCalls.add();
    sendAttempt(this.queues, waiter, mode, (outcome) => {
      waiter.hasAttemptInFlight = false;
      if (outcome.type !== 'failed') this.outageSince = undefined;
      const leftQueue =
        outcome.type === 'granted' || (outcome.type === 'refused' && mode === 'none');
      if (leftQueue) this.places.forget(waiter, added);
      if (outcome.type === 'granted') this.onGrant(waiter, outcome);
      else if (outcome.type === 'refused') this.onRefusal(waiter, number, mode, outcome);
      else this.onFailure(waiter, outcome);
      if (--state.inFlight === 0) this.afterAttempts(outcome);
      storeCalls.done();
    });
  }

  private afterAttempts({ type }: Outcome): void {
    // A grant puts off the next attempt only if a release will say when to try.
    const awaitsRelease = type === 'granted' && this.retryAt > 0;
    if (!awaitsRelease || this.waiters.first || !this.wakeUps.isOpen) return this.enterNextState();
    this.state = { name: 'idle' };
    this.closeIfIdleAfterTick();
  }

  private close(): void {
    this.state = { name: 'closed' };
    this.queues.deadlines.cancel(this);
    this.wakeUps.close();
    this.queues.onClosed(this);
    this.places.close();
  }

  private onGrant(waiter: Waiter, grant: Outcome & { type: 'granted' }): void {
    const { target, claim, limit } = waiter;
    const { sentAt, answer } = grant;
    const { fencingToken, nextRetryInMs } = answer;
    if (nextRetryInMs !== undefined) this.places.add(waiter);
    if (nextRetryInMs) this.putOff(nextRetryInMs);
    else this.retryAt = 0;
    if (waiter.state === 'settled') return this.queues.releaser.discard(target, claim);

    const turn = target.rules.handoff.turnOfGrant(this.turn, this.now());
    this.turn = undefined;
    const localHandoff =
      answer.allowsLocalHandoff &&
      limit.allowsLocalHandoff &&
      !this.queues.releaser.expectsLateAttempt(claim)
        ? new LocalHandoff(this.queues, target, claim, sentAt, turn)
        : undefined;
    if (this.lostRaces > 0 && target.rules.makesUpForLostRaces)
      this.queues.lostRaces.set(claim, Math.min(this.lostRaces, MAX_LOST_RACES));
    this.lostRaces = 0;
    this.remove(waiter).resolve({ sentAt, fencingToken, turn, localHandoff });
    const others = target.rules.retry.afterGrant(this.wasRefused);
    if (others !== 'next') this.wasRefused = false;
    if (others === 'nobody') {
      for (const overdue of this.waiters.overdue?.keys() ?? []) this.giveUp(overdue).resolve(null);
    }
    for (let next; this.mayTryInParallel(waiter) && (next = this.waiters.nextToAttempt);) {
      this.attempt(next);
    }
    // In a turn, the release of this grant says when to try next.
    const sleepMs = this.wakeUps.isPolling ? pollDelay(Infinity) : claim.leaseMs;
    if (turn) this.retryAt = this.now() + sleepMs;
  }

  private onRefusal(
    waiter: Waiter,
    number: number,
    mode: WaitMode,
    refusal: Outcome & { type: 'refused' },
  ): void {
    this.lostRaces++;
    this.putOff(refusal.retryInMs);
    // Whoever has joined since is not yet queued in the store.
    if (mode === 'none') this.retryAt = 0;
    else this.places.add(waiter);
    if (waiter.state === 'settled') this.leaveStore(waiter, true);
    else if (refusal.isFinal || waiter.limit.deadline <= this.now())
      this.giveUp(waiter).resolve(null);
    // Its timer is set only now, so that taking a free lock needs none.
    else this.queues.deadlines.set(waiter, waiter.limit.deadline);
    // The refusal also answers those whose time was up before it was asked for.
    for (const [overdue, attemptsBefore] of this.waiters.overdue ?? []) {
      const isAnswered = attemptsBefore < number && !overdue.hasAttemptInFlight;
      if (isAnswered) this.giveUp(overdue).resolve(null);
    }
  }

  private onFailure(waiter: Waiter, outcome: Outcome & { type: 'failed' | 'tooSlow' }): void {
    const { type, error, sentAt } = outcome;
    const { target, claim } = waiter;
    const time = this.now();
    if (!(error instanceof NoEffectError)) {
      this.queues.releaser.discard(target, claim);
      this.places.leave(waiter);
      // The release may arrive late, so a later attempt needs a new owner.
      waiter.claim = { ...claim, owner: this.queues.nextOwner() };
    }
    // A lease that is shorter than a round trip is no outage. Retries would hold up the others.
    const isOutage = type === 'failed' && error instanceof LockUnavailableError;
    const since = isOutage ? (this.outageSince ??= sentAt) : undefined;
    // Others of its kind would meet the same failure, one time-out after another.
    const isAffected = (it: Waiter): boolean =>
      it === waiter || (type === 'failed' && it.target.rules === target.rules);
    this.rejectWaiters(error, (it) => {
      const stays = since !== undefined && it.waitsThroughOutage(since, time);
      return isAffected(it) && !it.hasAttemptInFlight && !stays;
    });
    if (waiter.state === 'waiting') this.queues.deadlines.set(waiter, waiter.limit.deadline);
    const { first } = this.waiters;
    this.retryAt = isOutage && first && isAffected(first) ? time + jittered(OUTAGE_RETRY_MS) : 0;
  }

  /** Removes a waiter that got no grant. */
  private giveUp(waiter: Waiter): Waiter {
    const wasFirst = waiter === this.waiters.first;
    if (!this.remove(waiter).hasAttemptInFlight) this.leaveStore(waiter, wasFirst);
    return waiter;
  }

  private leaveStore(waiter: Waiter, wasFirst: boolean): void {
    // The next waiter has a place of its own, and may have a better chance there.
    if (wasFirst && waiter.hasOwnPlace) this.retryAt = 0;
    this.places.leave(waiter);
  }

  private remove(waiter: Waiter): Waiter {
    this.waiters.remove(waiter);
    this.queues.deadlines.cancel(waiter);
    waiter.stopWatchingSignal?.();
    return waiter;
  }

  /** An attempt speaks for its own waiter if each has a place, and otherwise for all of them. */
  private waitMode({ target, state }: Waiter): WaitMode {
    if (target.enqueue ? state !== 'waiting' : this.waiters.waitingCount === 0) return 'none';
    return this.wakeUps.isPolling ? 'polling' : 'subscribed';
  }

  /** The store has no room for this queue's next waiter. */
  private putOff(retryInMs: number): void {
    this.wasRefused = true;
    this.retryWithin(this.wakeUps.delay(retryInMs));
  }

  private retryWithin(ms: number): void {
    this.retryAt = Math.min(this.retryAt, ms === 0 ? 0 : this.now() + ms);
  }

  private now(): number {
    return this.queues.deadlines.clock.now();
  }
}
