import { KeyCollisionError } from '../../model/claim.js';
import type { Claim, Ending, Granted, Verdict } from '../../model/claim.js';
import { LockLostError } from '../../model/errors.js';
import type { Settings } from '../../model/settings.js';
import type { Primitive } from '../../model/store.js';
import { jittered, messageOf, printable } from '../../model/support.js';
import { type DeadlineQueue, Timer } from '../../time/deadline-queue.js';
import { checkTime, renewalTime, trustedUntil } from '../../time/lease-times.js';
import type { OnVerdict, Releaser } from '../claims/releaser.js';
import type { WaitGroup } from '../wait-group.js';
import type { WaitQueues } from '../waiting/wait-queues.js';
import type { Renewals } from './renewals.js';

const MAX_RETRY_MS = 1000;
export const GONE =
  'it is no longer held in the store (forced open, expired, evicted, or lost in a restart or a ' +
  'failover). If your app also writes or deletes a key of this name, set the prefix option';

/** What all the leases of a client share. */
export interface LeaseServices {
  readonly deadlines: DeadlineQueue;
  readonly renewals: Renewals;
  /** Counts the leases that are held or renewing. */
  readonly active: WaitGroup;
  readonly queues: Pick<WaitQueues, 'release' | 'afterRelease'>;
  readonly storeCalls: WaitGroup;
  readonly releaser: Pick<Releaser, 'discard' | 'transfer'>;
  readonly settings: Pick<Settings, 'logger' | 'longHoldMs'>;
}

/** One call that relies on a lease. */
export interface LeaseHolder {
  /** The lease to renew with while it holds, or 0. */
  readonly renewMs: number;
  onLoss(loss: LockLostError): void;
  onRenewalFailure(error: unknown): void;
  runInCallerContext(work: () => void): void;
}

/** A class, because V8 allocates a much-used object literal in its old generation, which is costly. */
class Renewing {
  readonly name = 'renewing';

  constructor(
    readonly renewal: Promise<void>,
    readonly holdCount: number,
    readonly failure: unknown,
  ) {}
}

/** docs/architecture.md has the diagram. `failure` is why the last renewal failed, if it did. */
type State =
  | { readonly name: 'held'; readonly failure?: unknown }
  | Renewing
  | { readonly name: 'released'; readonly release: Promise<void> }
  | { readonly name: 'lost'; readonly error: LockLostError };

const HELD: State = { name: 'held' };
const NOBODY: readonly LeaseHolder[] = [];

/** One grant in the store, to its release or loss. As a timer, it fires to renew, check or expire. */
export class Lease extends Timer {
  /** The first call, and its re-entries. */
  holders = NOBODY;
  /** Others stay out until this time, however early the last holder leaves. */
  keepUntil = 0;
  trustedUntil: number;
  private state = HELD;
  private hasWarned = false;

  constructor(
    readonly services: LeaseServices,
    readonly primitive: Primitive,
    readonly claim: Claim,
    readonly grant: Granted,
    /** When the command that granted it was sent. */
    private readonly provenAt: number,
  ) {
    super();
    this.trustedUntil = trustedUntil(provenAt, claim.leaseMs);
    services.active.add();
    grant.turn?.sharedClaim?.onStart(this);
  }

  get keepsProcessAlive(): boolean {
    return false;
  }

  /** Loses the lease if its time is up, so that a stalled holder need not wait for the timer. */
  detectLoss(time = this.now()): LockLostError | undefined {
    if (time >= this.trustedUntil && this.isActive) return this.lose(this.whyExpired());
    return this.state.name === 'lost' ? this.state.error : undefined;
  }

  assertNotLost(): void {
    const loss = this.detectLoss();
    if (loss) throw loss;
  }

  addHolder(holder: LeaseHolder): void {
    // Not `push`, which would make room for 16 more in each of many leases.
    this.holders = this.holders === NOBODY ? [holder] : [...this.holders, holder];
    if (this.holders.length === 1) this.scheduleRenewal(this.provenAt);
  }

  /** Rejects if the lease was lost, or if the store did not answer. `ticket` takes the lock over. */
  removeHolder(holder: LeaseHolder, ticket?: Claim): Promise<void> {
    const loss = this.detectLoss();
    if (this.holders.length > 1) {
      this.holders = this.holders.toSpliced(this.holders.lastIndexOf(holder), 1);
      return this.refresh(0).catch((error: unknown) => {
        if (error instanceof LockLostError) holder.onLoss(error);
        throw error;
      });
    }
    this.holders = NOBODY;
    if (!loss) return this.release(holder, ticket);
    holder.onLoss(loss);
    // Redis may keep it a little longer than we trusted it. The answer would change nothing.
    if (!this.keepUntil && this.ownsClaim)
      this.services.releaser.discard(this.primitive, this.claim);
    return Promise.reject(loss);
  }

  /** Records the hold count and makes the lease at least `leaseMs`. Rejects if it is lost. */
  async refresh(leaseMs: number): Promise<void> {
    const sentAt = this.now();
    const loss = this.detectLoss(sentAt);
    if (loss) throw loss;
    const [stateAtSend, holdCount] = [this.state, this.holders.length];
    let held: boolean;
    try {
      held = await this.sendRenewal(leaseMs, holdCount);
    } catch (error) {
      throw error instanceof KeyCollisionError ? this.lose(error.message) : error;
    }
    // After the release has been sent, only its own answer means anything.
    if (this.state.name === 'released') return held ? undefined : this.state.release;
    if (!held) throw this.lose(GONE);
    const { state } = this;
    if (state === stateAtSend && state.name === 'renewing' && state.holdCount !== holdCount) {
      // This has overtaken a renewal that is being sent again, and that will restore the old count.
      await state.renewal;
      if (!('release' in this.state)) await this.refresh(0);
    }
    if (leaseMs === 0) return;
    this.assertNotLost();
    this.prolong(leaseMs, sentAt);
    if (this.state.name === 'held') this.scheduleRenewal(sentAt);
  }

  /** Tells every holder, and leaves the key to expire: their work may still be running. */
  lose(reason: string): LockLostError {
    if (this.state.name === 'lost') return this.state.error;
    const error = new LockLostError(this.primitive.name, reason);
    this.end({ name: 'lost', error });
    this.grant.turn?.sharedClaim?.onLoss(this);
    this.warn(error.message);
    for (const holder of this.holders) holder.onLoss(error);
    this.services.queues.afterRelease(this.primitive, this.claim, 0);
    return error;
  }

  onGone(reason = GONE): void {
    this.lose(reason);
  }

  /** The store may have lost it. A renewal that is in flight will show that too. */
  checkNow(): void {
    if (this.state.name === 'held') this.services.deadlines.set(this, this.now());
  }

  fire(): void {
    if (this.detectLoss()) return;
    this.services.deadlines.set(this, this.trustedUntil);
    this.services.renewals.request(this);
  }

  /**
   * A fixed lease is renewed for 0 ms, which only shows whether the store still has it. This is not
   * an async function: with very many leases, each promise is a measurable cost.
   */
  startRenewal(): void {
    const { renewMs, state, holders } = this;
    const { renewals } = this.services;
    const sentAt = this.now();
    if (state.name !== 'held' || this.detectLoss(sentAt)) return;
    renewals.onStart();
    const renewal = this.sendRenewal(renewMs, holders.length).then(
      (held) => (this.onRenewed(held, renewMs, sentAt), renewals.onEnd()),
      (error: unknown) => (this.onRenewalFailure(error), renewals.onEnd()),
    );
    this.state = new Renewing(renewal, holders.length, state.failure);
    if (renewMs > 0) this.warnOfLongHold(sentAt);
  }

  /** Whether its end is the end of the claim. */
  protected get ownsClaim(): boolean {
    return true;
  }

  protected sendRenewal(leaseMs: number, holdCount: number): Promise<boolean> {
    return this.primitive.renew(this.claim, leaseMs, holdCount);
  }

  private get isActive(): boolean {
    return this.state.name === 'held' || this.state.name === 'renewing';
  }

  private get renewMs(): number {
    let longest = 0;
    for (const { renewMs } of this.holders) longest = Math.max(longest, renewMs);
    return longest;
  }

  private onRenewed(held: boolean, leaseMs: number, sentAt: number): void {
    // After the release has been sent, only its own answer means anything.
    if (this.state.name !== 'renewing') return;
    if (!held) return this.onGone();
    if (this.detectLoss()) return;
    this.prolong(leaseMs, sentAt);
    this.scheduleRenewal(sentAt);
  }

  private onRenewalFailure(failure: unknown): void {
    if (failure instanceof KeyCollisionError) this.lose(failure.message);
    if (this.state.name !== 'renewing') return;
    const delay = jittered(Math.min((this.renewMs || Infinity) / 10, MAX_RETRY_MS));
    this.hold({ name: 'held', failure }, this.now() + delay);
    if (this.renewMs > 0) for (const holder of this.holders) holder.onRenewalFailure(failure);
  }

  private prolong(leaseMs: number, sentAt: number): void {
    this.trustedUntil = Math.max(this.trustedUntil, trustedUntil(sentAt, leaseMs));
  }

  private scheduleRenewal(confirmedAt: number): void {
    const { renewMs } = this;
    // A confirmation for less than the full lease is no reason to put off the renewal.
    const fullSince = Math.ceil(this.trustedUntil - trustedUntil(0, renewMs));
    const startedAt = Math.min(confirmedAt, fullSince);
    const renewAt = renewMs ? renewalTime(startedAt, renewMs) : Infinity;
    this.hold(HELD, Math.min(renewAt, checkTime(confirmedAt)));
  }

  private hold(state: State, renewAt: number): void {
    this.state = state;
    this.services.deadlines.set(this, Math.min(renewAt, this.trustedUntil));
  }

  private release(last: LeaseHolder, ticket: Claim | undefined): Promise<void> {
    const release = this.sendRelease(ticket, (verdict) => {
      if (verdict === true || this.hadRunOut(verdict, ticket)) return;
      const loss = this.lose(verdict || (this.grant.turn?.sharedClaim?.collision ?? GONE));
      last.onLoss(loss);
      throw loss;
    });
    // If the claim was passed on in memory just now, it has a new holder and ignores this.
    this.grant.turn?.sharedClaim?.onEnd(this, release);
    this.end({ name: 'released', release });
    return release;
  }

  /** A lease that ran out while its release was on its way still covered all the work. */
  private hadRunOut(verdict: Verdict, ticket: Claim | undefined): boolean {
    return verdict === false && !ticket && this.now() >= this.trustedUntil;
  }

  private sendRelease(ticket: Claim | undefined, onVerdict: OnVerdict): Promise<void> {
    const { primitive: target, claim, state, keepUntil, provenAt } = this;
    const { queues, releaser, storeCalls } = this.services;
    if (!this.ownsClaim) return Promise.resolve();
    if (ticket) {
      // After a hand-off in memory the store may still have an earlier label, which the ticket would keep.
      this.grant.turn?.sharedClaim?.confirm();
      return releaser.transfer(target, claim, ticket, onVerdict);
    }
    const [leaseEndsAt, { turn }] = [this.trustedUntil, this.grant];
    const ending: Ending<Primitive> = { target, claim, provenAt, leaseEndsAt, keepUntil, turn };
    if (!keepUntil || state.name !== 'renewing') return queues.release(ending, onVerdict);
    // A renewal that overtook a delayed release would stretch it to a whole lease.
    return storeCalls.track(state.renewal.then(() => queues.release(ending, onVerdict)));
  }

  private end(state: State): void {
    if (this.isActive) this.services.active.done();
    this.services.deadlines.cancel(this);
    this.state = state;
  }

  private whyExpired(): string {
    if (this.renewMs === 0) return 'its lease ran out';
    const failure = 'failure' in this.state && this.state.failure;
    const cause = messageOf(failure || 'the store was silent or this process stalled');
    return `it could not be renewed within its lease (${cause})`;
  }

  private warnOfLongHold(time: number): void {
    const { longHoldMs } = this.services.settings;
    if (this.hasWarned || this.primitive.rules.isLongLived) return;
    if (time < this.provenAt + longHoldMs) return;
    this.hasWarned = true;
    const by = this.claim.label ? ` by ${printable(this.claim.label)}` : '';
    this.warn(
      `Lock ${JSON.stringify(this.primitive.name)} has been held${by} for over ${longHoldMs} ms. ` +
        'If that is meant, raise longHoldWarning.',
    );
  }

  /** With no holder left, this runs under the last one's `unlock`, in its context already. */
  private warn(message: string): void {
    const log = (): void => this.services.settings.logger.warn(message);
    if (this.holders[0]) this.holders[0].runInCallerContext(log);
    else log();
  }

  private now(): number {
    return this.services.deadlines.clock.now();
  }
}
