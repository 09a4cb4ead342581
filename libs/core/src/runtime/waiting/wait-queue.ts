import { NoEffectError } from '../../model/claim.js';
import type { Attempt, Claim, Ending, Granted, Refused, WaitMode } from '../../model/claim.js';
import { LockUnavailableError, LockUsageError } from '../../model/errors.js';
import type { LocalQueue, StoreQueue, Waitable } from '../../model/store-queue.js';
import { jittered } from '../../model/support.js';
import { type DeadlineQueue, Timer } from '../../time/deadline-queue.js';
import type { Attempts, Failure } from '../claims/attempts.js';
import type { OnVerdict, Releaser } from '../claims/releaser.js';
import type { WaitGroup } from '../wait-group.js';
import { WaiterList } from './waiter-list.js';
import type { Waiter, WaiterEvents } from './waiter.js';
import { WakeUps } from './wake-ups.js';

const OUTAGE_RETRY_MS = 200;
/** Enough to keep the store busy. If it fails them all, each costs a pass over the waiters. */
const MAX_ATTEMPTS_IN_FLIGHT = 256;

/** What all the wait queues of a client share. */
export interface QueueServices {
  readonly deadlines: DeadlineQueue;
  readonly attempts: Attempts;
  readonly releaser: Releaser;
  readonly storeCalls: WaitGroup;
  readonly alwaysPolls: boolean;
  readonly nextOwner: () => string;
  readonly isClosed: () => boolean;
}

/**
 * docs/architecture.md has the diagram. `until` is when the next attempt is due, and wake-ups
 * bring it forward. `backingOff`: this process has just released, and lets others go first.
 */
type State =
  | { readonly name: 'attempting'; until: number; inFlight: number }
  | { readonly name: 'sleeping' | 'backingOff' | 'closed'; until: number };

/**
 * The wait loop: this process's callers for one name, in arrival order. The first talks to the
 * store, and sleeps between attempts until a wake-up or the time that its refusal gave.
 *
 * A caller whose time is up is not told "busy" from memory. It makes the queue try once more, so
 * that a store that is down is reported as such.
 */
export class WaitQueue extends Timer implements LocalQueue, WaiterEvents {
  readonly keepsProcessAlive = true;
  private state: State;
  private readonly waiters = new WaiterList();
  private readonly wakeUps: WakeUps;
  private readonly inStore: StoreQueue;
  /** Whether the store has had no room since it last let everybody in. */
  private wasRefused = false;
  /** When the first of an unbroken run of failed attempts was sent. */
  private outageSince: number | undefined;
  /** Their callers may ask again once they are answered, so the queue stays open for them. */
  private releasesInFlight = 0;

  constructor(
    private readonly services: QueueServices,
    openInStore: (queue: LocalQueue) => StoreQueue,
    private readonly onClosed: () => void,
  ) {
    super();
    this.state = { name: 'sleeping', until: this.now() };
    this.wakeUps = new WakeUps(services.alwaysPolls, (afterMs) => this.wake(afterMs));
    this.inStore = openInStore(this);
  }

  get first(): Waiter | undefined {
    return this.waiters.first;
  }

  get length(): number {
    return this.waiters.waitingCount;
  }

  get waitMode(): WaitMode {
    return this.first ? this.modeOf(this.first) : 'none';
  }

  /** Takes in a caller whose attempt was sent before there was a queue. */
  takeOver(waiter: Waiter): void {
    waiter.events = this;
    this.waiters.push(waiter);
    this.markAttempting(waiter);
  }

  join(waiter: Waiter): void {
    waiter.events = this;
    const triesAtOnce =
      this.state.name === 'attempting'
        ? this.mayTryInParallel(waiter) && !this.waiters.nextToAttempt
        : !this.first && this.state.until <= this.now();
    this.waiters.push(waiter);
    if (triesAtOnce) return this.attempt(waiter);
    if (waiter.state === 'waiting') {
      this.services.deadlines.set(waiter, waiter.call.deadline);
      // An outage is left for the first waiter to find.
      this.inStore.join(waiter)?.catch((error: unknown) => {
        if (error instanceof LockUsageError && !waiter.hasLeft) this.onCancel(waiter, error);
      });
    }
    this.advance();
  }

  wake(afterMs: number): void {
    this.retryWithin(afterMs);
    this.advance();
  }

  fire(): void {
    this.advance();
  }

  /** Ends a lease of this process. The store chooses who follows. */
  release(ending: Ending<Waitable>, onVerdict: OnVerdict): Promise<void> {
    const passed = this.mayPass(ending) ? this.inStore.pass(ending) : undefined;
    const released = passed ? passed.then(onVerdict) : this.sendRelease(ending, onVerdict);
    this.releasesInFlight++;
    released.then(this.onReleaseEnded, this.onReleaseEnded);
    return released;
  }

  /** This process has released, and should leave the lock to others for `afterMs`. */
  afterRelease(afterMs: number): void {
    this.wakeUps.resetPolls();
    if (!isBackOff(afterMs) || this.first || this.state.name !== 'sleeping')
      return this.wake(this.wakeUps.delay(afterMs));
    this.state = { name: 'backingOff', until: this.now() + afterMs };
    this.inStore.onBackOff();
    this.advance();
  }

  admitFirst(claim: Claim, grant: Granted, provenAt: number): void {
    const waiter = this.remove(this.first!);
    waiter.claim = claim;
    waiter.enter(grant, provenAt);
    if (!this.first) this.services.deadlines.cancel(this);
  }

  track<T>(command: Promise<T>): Promise<T> {
    return this.services.storeCalls.track(command);
  }

  rejectWaiters(error: unknown, applies: (waiter: Waiter) => boolean): void {
    for (const waiter of this.waiters.toArray().filter(applies)) this.giveUp(waiter).fail(error);
    this.advance();
  }

  onDeadline(waiter: Waiter): void {
    this.waiters.markOverdue(waiter);
    this.advance();
  }

  onCancel(waiter: Waiter, reason: unknown): void {
    this.giveUp(waiter).fail(reason);
    this.advance();
  }

  onAnswer(waiter: Waiter, sent: Attempt, sentAt: number): void {
    const { mode, number } = waiter.attempt!;
    waiter.attempt = this.outageSince = undefined;
    const answer = this.inStore.onAnswer(waiter, mode, sent, sentAt);
    if (answer.granted) this.onGrant(waiter, answer, sentAt);
    else this.onRefusal(waiter, answer, sentAt, mode, number);
    this.afterAttempt(answer.granted);
  }

  onFailure(waiter: Waiter, { error, isTooSlow }: Failure, sentAt: number): void {
    const time = this.now();
    waiter.attempt = undefined;
    if (!(error instanceof NoEffectError)) {
      this.inStore.leave(waiter);
      // Its release may arrive late, so a later attempt needs a new owner.
      waiter.claim = { ...waiter.claim, owner: this.services.nextOwner() };
    }
    // A lease that is shorter than a round trip is no outage. Retries would hold up the others.
    const isOutage = !isTooSlow && error instanceof LockUnavailableError;
    const since = (this.outageSince = isOutage ? (this.outageSince ?? sentAt) : undefined);
    // Others of its kind would meet the same failure, one time-out after another.
    const isAffected = (it: Waiter): boolean =>
      it === waiter || (!isTooSlow && it.target.rules === waiter.target.rules);
    this.rejectWaiters(error, (it) => {
      const stays = since !== undefined && it.waitsThroughOutage(since, time);
      return isAffected(it) && !it.attempt && !stays;
    });
    if (waiter.state === 'waiting') this.services.deadlines.set(waiter, waiter.call.deadline);
    const pauses = isOutage && this.first && isAffected(this.first);
    this.state.until = pauses ? time + jittered(OUTAGE_RETRY_MS) : time;
    this.afterAttempt(false);
  }

  /** Called after every event. The end of the last attempt in flight makes up for those it skips. */
  private advance(ifEmpty: 'close' | 'closeAfterTick' = 'close'): void {
    const { state, first, waiters } = this;
    if (state.name === 'attempting' || state.name === 'closed') return;
    if (!first && this.services.isClosed()) return this.close();
    const isDue = state.until <= this.now();
    if (first && (isDue || waiters.hasOverdue)) return this.attempt(first);
    if (state.name === 'sleeping' && first) this.wakeUps.open(first);
    const { deadlines } = this.services;
    if (first || (state.name === 'backingOff' && !isDue)) return deadlines.set(this, state.until);
    deadlines.cancel(this);
    if (this.releasesInFlight > 0) return;
    // A caller often asks again within the tick, so the subscription is kept for that long.
    if (ifEmpty === 'closeAfterTick') deadlines.clock.nextTick(() => this.first || this.advance());
    else this.close();
  }

  private close(): void {
    this.state = { name: 'closed', until: Infinity };
    this.services.deadlines.cancel(this);
    this.wakeUps.close();
    this.onClosed();
    this.inStore.close();
  }

  private attempt(waiter: Waiter): void {
    const mode = this.markAttempting(waiter);
    this.services.attempts.send(waiter, mode, this.waiters.backlogOf(waiter, this.now()));
  }

  private markAttempting(waiter: Waiter): WaitMode {
    if (this.state.name !== 'attempting') {
      this.state = { name: 'attempting', until: Infinity, inFlight: 0 };
      this.services.deadlines.cancel(this);
    }
    this.state.inFlight++;
    const mode = this.modeOf(waiter);
    this.waiters.markAttempting(waiter, mode);
    this.inStore.onAttempt(waiter, mode);
    return mode;
  }

  private afterAttempt(wasGranted: boolean): void {
    const { state } = this;
    if (state.name !== 'attempting' || --state.inFlight > 0) return;
    this.state = { name: 'sleeping', until: state.until };
    this.advance(wasGranted && state.until > this.now() ? 'closeAfterTick' : 'close');
  }

  private onGrant(waiter: Waiter, grant: Granted, sentAt: number): void {
    const { target, claim } = waiter;
    const { admits } = target.rules;
    // Whatever has woken the queue meanwhile, the lock is now taken.
    if (admits === 'one') this.state.until = Infinity;
    if (grant.nextRetryInMs) this.putOff(grant.nextRetryInMs);
    else this.retryWithin(0);
    if (waiter.hasLeft) return this.services.releaser.discard(target, claim);

    this.remove(waiter).enter(grant, sentAt);
    if (admits === 'all') this.wasRefused = false;
    if (admits === 'one') this.answerOverdue(Infinity);
    for (let next; this.mayTryInParallel(waiter) && (next = this.waiters.nextToAttempt);)
      this.attempt(next);
  }

  private onRefusal(
    waiter: Waiter,
    { retryInMs, final }: Refused,
    sentAt: number,
    mode: WaitMode,
    attemptNumber: number,
  ): void {
    const time = this.now();
    // The holder's lease kept running while the answer was on its way, or this process stalled.
    this.putOff(Math.max(0, retryInMs - (time - sentAt)));
    // Whoever has joined since is not yet queued in the store.
    if (mode === 'none') this.retryWithin(0);
    if (waiter.hasLeft) this.leaveStore(waiter, true);
    else if (final) this.giveUp(waiter).fail(final);
    else if (waiter.call.deadline <= time) this.giveUp(waiter).answerBusy();
    // Its timer is set only now, so that taking a free lock needs none.
    else this.services.deadlines.set(waiter, waiter.call.deadline);
    this.answerOverdue(attemptNumber);
  }

  /** An attempt that leaves no room also answers those whose time was up before it was sent. */
  private answerOverdue(attemptNumber: number): void {
    if (!this.waiters.hasOverdue) return;
    for (const it of this.waiters.overdueBefore(attemptNumber)) this.giveUp(it).answerBusy();
  }

  /** Not while an attempt is in flight or may yet arrive, since that could be granted as well. */
  private mayPass({ claim }: Ending): boolean {
    const { releaser } = this.services;
    if (!this.first || this.state.name === 'attempting') return false;
    return !releaser.expectsLateAttempt(claim) && !releaser.expectsLateAttempt(this.first.claim);
  }

  private sendRelease(ending: Ending<Waitable>, onVerdict: OnVerdict): Promise<void> {
    const handoff = this.inStore.handoffOf(ending);
    const released = this.services.releaser.release(ending, handoff, onVerdict);
    if (handoff !== 'local') return released;
    // The next attempt travels with the release, in one round trip.
    const hasRoom = ending.target.rules.admits === 'several' && this.hasRoomInFlight;
    const next = hasRoom ? this.waiters.nextToAttempt : undefined;
    if (next?.state === 'waiting') this.attempt(next);
    else this.wake(0);
    return released;
  }

  private readonly onReleaseEnded = (): void => {
    if (--this.releasesInFlight === 0 && !this.first) this.advance('closeAfterTick');
  };

  /** Whether attempts are in flight, and one more may join them. */
  private get hasRoomInFlight(): boolean {
    return this.state.name === 'attempting' && this.state.inFlight < MAX_ATTEMPTS_IN_FLIGHT;
  }

  private mayTryInParallel({ target: { rules } }: Waiter): boolean {
    if (this.wasRefused || this.outageSince !== undefined) return false;
    return (rules.admits === 'several' || rules.admits === 'all') && this.hasRoomInFlight;
  }

  /** Removes a waiter that gets no grant. */
  private giveUp(waiter: Waiter): Waiter {
    const wasFirst = waiter === this.first;
    if (!this.remove(waiter).attempt) this.leaveStore(waiter, wasFirst);
    return waiter;
  }

  private leaveStore(waiter: Waiter, wasFirst: boolean): void {
    // The next waiter has a place of its own, and may have a better chance there.
    if (this.inStore.leave(waiter) && wasFirst) this.retryWithin(0);
    this.services.releaser.discardIfLate(waiter.target, waiter.claim);
  }

  private remove(waiter: Waiter): Waiter {
    this.waiters.remove(waiter);
    this.services.deadlines.cancel(waiter);
    return waiter;
  }

  /** An attempt speaks for its own waiter if each has a place, and otherwise for all of them. */
  private modeOf({ target, state }: Waiter): WaitMode {
    const waits = target.enqueue ? state === 'waiting' : this.length > 0;
    return waits ? this.wakeUps.mode : 'none';
  }

  /** The store has no room for this queue's next waiter. */
  private putOff(retryInMs: number): void {
    this.wasRefused = true;
    this.retryWithin(this.wakeUps.delay(retryInMs));
  }

  private retryWithin(ms: number): void {
    this.state.until = Math.min(this.state.until, this.now() + ms);
  }

  private now(): number {
    return this.services.deadlines.clock.now();
  }
}

/** Whether the answer to a release asks for a pause. `Infinity` leaves that to the next attempt. */
export function isBackOff(retryInMs: number): boolean {
  return retryInMs > 0 && retryInMs < Infinity;
}
