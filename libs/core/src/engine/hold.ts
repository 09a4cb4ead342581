import { LockLostError } from '../model/errors.js';
import type { Settings } from '../model/settings.js';
import type { Claim, Primitive } from '../model/store.js';
import { ignore, jittered, messageOf, now } from '../model/support.js';
import type { Activity } from './activity.js';
import type { Seat } from './gate.js';
import { renewalTime, trustedUntil } from './lease.js';
import type { Lines } from './lines.js';
import type { Grant, Turn } from './waiter.js';
import type { Watchdog, Watched } from './watchdog.js';

const SLOWEST_RETRY_MS = 1000;
const GONE = 'it is no longer held in Redis (forced open, expired, evicted or lost in a failover)';

export interface HoldContext {
  readonly settings: Settings;
  readonly lines: Lines;
  readonly watchdog: Watchdog<Hold>;
  /** Holds that have been neither released nor lost. */
  readonly holding: Activity;
}

/** One of the acquisitions that share a hold. */
export interface Tenant {
  /** The lease to renew with while it stays, or 0. */
  readonly renewMs: number;
  onLoss(loss: LockLostError): void;
  onRenewalFailure(error: unknown): void;
}

/** One grant in the store, from its start to its release or loss. Re-entry adds tenants to it. */
export class Hold implements Watched {
  dueAt = Infinity;
  position = -1;
  tenants: readonly Tenant[] = [];
  readonly fencingToken: number | undefined;
  /** Others stay out until this time, however early the last tenant leaves. */
  keepUntil = 0;
  /** Where a reader sits, if it was asked for inside a writer. */
  seat: Seat | undefined;
  private readonly turn: Turn | undefined;
  private confirmedAt: number;
  private deadline: number;
  private renewAt = Infinity;
  private renewal: Promise<void> | undefined;
  private renewalFailure: unknown;
  private warnAt: number;
  private knownLoss: LockLostError | undefined;
  private ending: Promise<void> | undefined;

  constructor(
    readonly context: HoldContext,
    readonly primitive: Primitive,
    readonly claim: Claim,
    grant: Grant,
  ) {
    this.fencingToken = grant.fencingToken;
    this.turn = grant.turn;
    this.confirmedAt = grant.sentAt;
    this.deadline = trustedUntil(grant.sentAt, claim.leaseMs);
    this.warnAt = grant.sentAt + context.settings.longHoldMs;
    context.holding.begin();
  }

  /** Reads the clock, so that a stalled holder learns of its loss before any timer has run. */
  get loss(): LockLostError | undefined {
    if (this.isWatched && now() >= this.deadline) this.lose(this.whyExpired());
    return this.knownLoss;
  }

  private get isWatched(): boolean {
    return this.position !== -1;
  }

  private get renewMs(): number {
    return this.tenants.reduce((longest, { renewMs }) => Math.max(longest, renewMs), 0);
  }

  admit(tenant: Tenant): void {
    // Not `push`, which would make room for 16 more in each of many holds.
    this.tenants = this.tenants.length === 0 ? [tenant] : [...this.tenants, tenant];
    if (this.tenants.length > 1) return;
    this.renewAt = tenant.renewMs ? renewalTime(this.confirmedAt, tenant.renewMs) : Infinity;
    this.schedule();
  }

  /** Records the hold count and makes the lease at least `leaseMs`. Rejects if it is lost. */
  async confirm(leaseMs: number): Promise<void> {
    if (this.loss) throw this.loss;
    const sentAt = now();
    const held = await this.primitive.renew(this.claim, leaseMs, this.tenants.length);
    // After the release has been sent, only its own answer means anything.
    if (this.ending) return held ? undefined : this.ending;
    if (!held) throw this.lose(GONE);
    if (leaseMs === 0) return;
    if (this.loss) throw this.loss;
    this.deadline = Math.max(this.deadline, trustedUntil(sentAt, leaseMs));
    this.renewalFailure = undefined;
    const { renewMs } = this;
    if (renewMs > leaseMs) {
      // A shorter lease is no reason to put off the full renewal.
      this.renewAt = Math.min(this.renewAt, renewalTime(sentAt, leaseMs));
    } else if (renewMs) {
      this.renewAt = renewalTime(sentAt, renewMs);
    }
    this.schedule();
  }

  /** Asks the store now, in place of waiting for the next renewal to notice a loss. */
  verify(): Promise<void> {
    return this.confirm(0).catch(ignore);
  }

  /** Rejects if the hold was lost, or if the store did not answer. */
  leave(tenant: Tenant): Promise<void> {
    const { loss } = this;
    this.tenants = this.tenants.toSpliced(this.tenants.lastIndexOf(tenant), 1);
    if (this.tenants.length > 0) {
      return this.confirm(0).catch((error: unknown) => {
        if (error instanceof LockLostError) tenant.onLoss(error);
        throw error;
      });
    }
    this.seat?.gate.leave(this.seat.claim);
    if (!loss) return (this.ending = this.release(tenant));
    tenant.onLoss(loss);
    // Redis may keep it a little longer than we trusted it. The answer would change nothing.
    if (!this.keepUntil) this.context.lines.discard(this.primitive, this.claim);
    return Promise.reject(loss);
  }

  /** Tells every tenant, and leaves the key to lapse: their work may still be running. */
  lose(reason: string): LockLostError {
    if (this.knownLoss) return this.knownLoss;
    const loss = (this.knownLoss = new LockLostError(this.primitive.name, reason));
    this.stopWatching();
    this.context.settings.logger.warn(loss.message);
    for (const tenant of this.tenants) tenant.onLoss(loss);
    this.context.lines.wake(this.primitive);
    return loss;
  }

  onDue(time: number): void {
    if (this.loss) return;
    this.renewAt = Infinity;
    this.schedule();
    const { renewMs } = this;
    if (renewMs === 0) return;
    this.renewal = this.confirm(renewMs).catch((error: unknown) => this.onRenewalFailure(error));
    if (time >= this.warnAt) this.warnOfLongHold();
  }

  private release(last: Tenant): Promise<void> {
    const { turn, deadline, keepUntil, renewal } = this;
    const { lines } = this.context;
    const parting = { turn, leaseEndsAt: deadline, keepUntil };
    const send = (): Promise<void> =>
      lines.release(this.primitive, this.claim, parting, () => {
        // A lease that ran out while the release was on its way still covered all the work.
        if (now() >= deadline) return;
        last.onLoss(this.lose(GONE));
        throw this.knownLoss;
      });
    // A renewal that overtook a lingering release would stretch it to a whole lease.
    const reply = keepUntil && renewal ? lines.activity.track(renewal.then(send)) : send();
    this.stopWatching();
    return reply;
  }

  private onRenewalFailure(error: unknown): void {
    if (!this.isWatched) return;
    this.renewalFailure = error;
    this.renewAt = now() + jittered(Math.min((this.renewMs || Infinity) / 10, SLOWEST_RETRY_MS));
    this.schedule();
    for (const tenant of this.tenants) tenant.onRenewalFailure(error);
  }

  private schedule(): void {
    this.dueAt = Math.min(this.renewAt, this.deadline);
    this.context.watchdog.watch(this);
  }

  private stopWatching(): void {
    if (!this.isWatched) return;
    this.context.watchdog.forget(this);
    this.context.holding.end();
  }

  private whyExpired(): string {
    if (this.renewMs === 0) return 'its lease ran out';
    const cause = this.renewalFailure
      ? messageOf(this.renewalFailure)
      : 'Redis was silent or this process stalled';
    return `it could not be renewed within its lease (${cause})`;
  }

  private warnOfLongHold(): void {
    const { logger, longHoldMs } = this.context.settings;
    const by = this.claim.label ? ` by ${this.claim.label}` : '';
    this.warnAt = Infinity;
    logger.warn(
      `Lock ${JSON.stringify(this.primitive.name)} has been held${by} for over ${longHoldMs} ms. ` +
        'If that is meant, raise longHoldWarning.',
    );
  }
}
