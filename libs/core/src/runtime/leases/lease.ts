import { LockLostError } from '../../model/errors.js';
import { type Claim, KeyCollisionError, type Primitive } from '../../model/store.js';
import { jittered, messageOf, printable } from '../../model/support.js';
import { Timer } from '../../time/deadline-queue.js';
import type { Runtime } from '../runtime.js';
import type { Grant } from '../waiting/waiter.js';
import type { Acquisition } from './acquisition.js';
import { checkTime, renewalTime, trustedUntil } from './lease-times.js';
import type { Verdict } from './releaser.js';

const MAX_RETRY_MS = 1000;
export const GONE =
  'it is no longer held in Redis (forced open, expired, evicted, or lost in a restart or a ' +
  'failover). If your app also writes or deletes a key of this name, set the prefix option';

/** docs/architecture.md has the diagram. `failure` is why the last renewal failed, if it did. */
type State =
  | { readonly name: 'held'; readonly failure?: unknown }
  | {
      readonly name: 'renewing';
      readonly failure?: unknown;
      readonly renewal: Promise<void>;
      readonly holdCount: number;
    }
  | { readonly name: 'releasing' | 'released'; readonly release: Promise<void> }
  | { readonly name: 'lost'; readonly error: LockLostError };

const HELD: State = { name: 'held' };

/** One grant in the store, to its release or loss. As a timer, it fires to renew, check or expire. */
export class Lease extends Timer {
  /** The first acquisition, and its re-entries. */
  holders: readonly Acquisition[] = [];
  /** Others stay out until this time, however early the last holder leaves. */
  keepUntil = 0;
  trustedUntil: number;
  private state = HELD;
  private hasWarned = false;

  constructor(
    readonly runtime: Runtime,
    readonly primitive: Primitive,
    readonly claim: Claim,
    readonly grant: Grant,
    leaseMs = claim.leaseMs,
  ) {
    super(false);
    this.trustedUntil = trustedUntil(grant.sentAt, leaseMs);
    runtime.activeLeases.add();
    if (grant.localHandoff) grant.localHandoff.holder = this;
  }

  /** Loses the lease if its time is up, so that a stalled holder need not wait for the timer. */
  detectLoss(): LockLostError | undefined {
    if (this.isActive && this.runtime.clock.now() >= this.trustedUntil)
      return this.lose(this.whyExpired());
    return this.state.name === 'lost' ? this.state.error : undefined;
  }

  assertNotLost(): void {
    const loss = this.detectLoss();
    if (loss) throw loss;
  }

  addHolder(holder: Acquisition): void {
    // Not `push`, which would make room for 16 more in each of many leases.
    this.holders = this.holders.length === 0 ? [holder] : [...this.holders, holder];
    if (this.holders.length === 1) this.scheduleRenewal(this.grant.sentAt);
  }

  /** Rejects if the lease was lost, or if the store did not answer. `ticket` takes the lock over. */
  removeHolder(holder: Acquisition, ticket?: Claim): Promise<void> {
    const loss = this.detectLoss();
    this.holders = this.holders.toSpliced(this.holders.lastIndexOf(holder), 1);
    if (this.holders.length > 0) {
      return this.refresh(0).catch((error: unknown) => {
        if (error instanceof LockLostError) holder.onLoss(error);
        throw error;
      });
    }
    if (!loss) return this.release(holder, ticket);
    holder.onLoss(loss);
    // Redis may keep it a little longer than we trusted it. The answer would change nothing.
    if (!this.keepUntil) this.runtime.queues.releaser.discard(this.primitive, this.claim);
    return Promise.reject(loss);
  }

  /** Records the hold count and makes the lease at least `leaseMs`. Rejects if it is lost. */
  async refresh(leaseMs: number, isRenewal = false): Promise<void> {
    this.assertNotLost();
    const sentAt = this.runtime.clock.now();
    const [stateAtSend, holdCount] = [this.state, this.holders.length];
    let held: boolean;
    try {
      held = await this.primitive.renew(this.claim, leaseMs, holdCount);
    } catch (error) {
      throw error instanceof KeyCollisionError ? this.lose(error.message) : error;
    }
    // After the release has been sent, only its own answer means anything. A renewal must not wait
    // for that answer, since the release may be waiting for the renewal.
    if ('release' in this.state) return held || isRenewal ? undefined : this.state.release;
    if (!held) throw this.lose(GONE);
    const { state } = this;
    if (state === stateAtSend && state.name === 'renewing' && state.holdCount !== holdCount) {
      // This has overtaken a renewal that is being sent again, and that will restore the old count.
      await state.renewal;
      if (!('release' in this.state)) await this.refresh(0);
    }
    if (leaseMs === 0) return;
    this.assertNotLost();
    this.trustedUntil = Math.max(this.trustedUntil, trustedUntil(sentAt, leaseMs));
    if (this.state.name === 'held') this.scheduleRenewal(sentAt);
  }

  /** Tells every holder, and leaves the key to expire: their work may still be running. */
  lose(reason: string): LockLostError {
    if (this.state.name === 'lost') return this.state.error;
    const error = new LockLostError(this.primitive.name, reason);
    this.end({ name: 'lost', error });
    this.grant.localHandoff?.onLoss(this);
    this.warn(error.message);
    for (const holder of this.holders) holder.onLoss(error);
    this.runtime.queues.wake(this.primitive, this.claim);
    return error;
  }

  onGone(reason = GONE): void {
    this.lose(reason);
  }

  /** The store may have lost it. A renewal that is in flight will show that too. */
  checkNow(): void {
    if (this.state.name === 'held') this.runtime.deadlines.set(this, this.runtime.clock.now());
  }

  fire(): void {
    if (this.detectLoss()) return;
    this.runtime.deadlines.set(this, this.trustedUntil);
    this.runtime.renewals.request(this);
  }

  /** A fixed lease is renewed for 0 ms, which only shows whether the store still has it. */
  startRenewal(): void {
    const { renewMs, state } = this;
    if (state.name !== 'held' || this.detectLoss()) return;
    const [renewal, holdCount] = [this.renew(renewMs), this.holders.length];
    // Unless it has expired in this very instant.
    if (this.state === state)
      this.state = { name: 'renewing', failure: state.failure, renewal, holdCount };
    if (renewMs > 0) this.warnOfLongHold();
  }

  private get isActive(): boolean {
    return this.state.name === 'held' || this.state.name === 'renewing';
  }

  private get renewMs(): number {
    return this.holders.reduce((longest, { renewMs }) => Math.max(longest, renewMs), 0);
  }

  private async renew(leaseMs: number): Promise<void> {
    const { clock, renewals } = this.runtime;
    const sentAt = clock.now();
    renewals.onStart();
    try {
      await this.refresh(leaseMs, true);
      if (this.state.name === 'renewing') this.scheduleRenewal(sentAt);
    } catch (error) {
      if (this.state.name === 'renewing') this.scheduleRetry(error);
    }
    renewals.onEnd();
  }

  private scheduleRenewal(confirmedAt: number): void {
    const { renewMs } = this;
    // A confirmation for less than the full lease is no reason to put off the renewal.
    const fullSince = Math.ceil(this.trustedUntil - trustedUntil(0, renewMs));
    const startedAt = Math.min(confirmedAt, fullSince);
    const renewAt = renewMs ? renewalTime(startedAt, renewMs) : Infinity;
    this.hold(HELD, Math.min(renewAt, checkTime(confirmedAt)));
  }

  private scheduleRetry(failure: unknown): void {
    const delay = jittered(Math.min((this.renewMs || Infinity) / 10, MAX_RETRY_MS));
    this.hold({ name: 'held', failure }, this.runtime.clock.now() + delay);
    if (this.renewMs > 0) for (const holder of this.holders) holder.onRenewalFailure(failure);
  }

  private hold(state: State, renewAt: number): void {
    this.state = state;
    this.runtime.deadlines.set(this, Math.min(renewAt, this.trustedUntil));
  }

  private release(last: Acquisition, ticket: Claim | undefined): Promise<void> {
    const { trustedUntil: leaseEndsAt } = this;
    const { localHandoff } = this.grant;
    const fail = (reason: string): never => {
      const loss = this.lose(reason);
      last.onLoss(loss);
      throw loss;
    };
    const done = (held: Verdict): void => {
      if (typeof held === 'string') return fail(held);
      // A lease that ran out while the release was on its way still covered all the work.
      if (held || (!ticket && this.runtime.clock.now() >= leaseEndsAt))
        return this.end({ name: 'released', release });
      fail(localHandoff?.collision ?? GONE);
    };
    const passed = ticket || this.keepUntil ? undefined : localHandoff?.pass(leaseEndsAt);
    const release: Promise<void> = passed ? passed.then(done) : this.sendRelease(ticket, done);
    if (!passed) localHandoff?.onRelease(release);
    this.end({ name: 'releasing', release });
    return release;
  }

  private sendRelease(ticket: Claim | undefined, done: (held: Verdict) => void): Promise<void> {
    const { primitive, claim, state, keepUntil, trustedUntil: leaseEndsAt, grant } = this;
    const { releaser, storeCalls } = this.runtime.queues;
    if (ticket) return releaser.transfer(primitive, claim, ticket, done);
    const options = { turn: (grant.localHandoff ?? grant).turn, leaseEndsAt, keepUntil };
    if (!keepUntil || state.name !== 'renewing')
      return releaser.release(primitive, claim, options, done);
    // A renewal that overtook a delayed release would stretch it to a whole lease.
    return storeCalls.track(
      state.renewal.then(() => releaser.release(primitive, claim, options, done)),
    );
  }

  private end(state: State): void {
    if (this.isActive) this.runtime.activeLeases.done();
    this.runtime.deadlines.cancel(this);
    this.state = state;
  }

  private whyExpired(): string {
    if (this.renewMs === 0) return 'its lease ran out';
    const failure = 'failure' in this.state && this.state.failure;
    const cause = messageOf(failure || 'Redis was silent or this process stalled');
    return `it could not be renewed within its lease (${cause})`;
  }

  private warnOfLongHold(): void {
    const { longHoldMs } = this.runtime.settings;
    if (this.hasWarned || this.primitive.rules.isLongLived) return;
    if (this.runtime.clock.now() < this.grant.sentAt + longHoldMs) return;
    this.hasWarned = true;
    const by = this.claim.label ? ` by ${printable(this.claim.label)}` : '';
    this.warn(
      `Lock ${JSON.stringify(this.primitive.name)} has been held${by} for over ${longHoldMs} ms. ` +
        'If that is meant, raise longHoldWarning.',
    );
  }

  /** With no holder left, this runs under the last one's `unlock`, in its context already. */
  private warn(message: string): void {
    const log = (): void => this.runtime.settings.logger.warn(message);
    if (this.holders[0]) this.holders[0].runInCallerContext(log);
    else log();
  }
}
