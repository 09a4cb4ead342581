import type { Claimable } from '../../model/claim.js';
import { LockLostError, LockUnavailableError } from '../../model/errors.js';
import type { MultiAttempt, Primitive, Store } from '../../model/store.js';
import { ignore, jittered } from '../../model/support.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import { unlessAborted } from '../abort.js';
import type { Acquirer } from '../acquirer.js';
import type { Call } from '../call.js';
import { Acquisition, releaseAll } from '../leases/acquisition.js';
import type { Leases } from '../leases/leases.js';
import type { Lifecycle } from '../lifecycle.js';
import type { NestedCall } from '../scopes/lock-scope.js';
import type { NestedCalls } from '../scopes/nested-calls.js';
import { waitInMemory } from '../waiting/wait-in-memory.js';
import type { Admission } from './admission.js';
import { Arrival, type Arrivals } from './arrival-order.js';
import { Refusal, type Refusals } from './refusal-order.js';

/** The calls ahead may be waiting for something else, or even for this caller. */
const MAX_ARRIVAL_WAIT_MS = 500;
/** The shortest wait for one member while others are held. */
const MIN_HOLDING_WAIT_MS = 1000;
/** A lease that is too short to be kept up would otherwise have it start again for ever. */
const MAX_LOSSES = 3;

export interface MultiLockServices {
  readonly acquirer: Acquirer;
  readonly nestedCalls: NestedCalls;
  readonly leases: Pick<Leases, 'start'>;
  readonly lifecycle: Pick<Lifecycle, 'admits'>;
  readonly deadlines: DeadlineQueue;
  readonly store: Pick<Store, 'atomicMultiLock'>;
  /** Hears which member a nested call is waiting for. */
  readonly deadlocks: { onBlocked(call: NestedCall, member: Primitive): void };
}

type AnyCall = Call | NestedCall;

/**
 * Takes all the members of a multi-lock, or none.
 *
 * A caller first waits until no other multi-lock of its process is using its members, and so seldom
 * has to hold one member while it waits for another.
 *
 * Every caller sorts its members alike, and waits only while it holds nothing that sorts later, so
 * multi-locks cannot deadlock each other. A scope or a Java caller may hold members out of that
 * order, so a wait while it holds members is bounded, and then it releases them all.
 */
export class MultiLockCall {
  private readonly held = new Map<Primitive, Acquisition>();
  private readonly call: AnyCall;
  private readonly once: AnyCall;
  /** Those for which it takes a place among the calls of its process. */
  private readonly ordered: readonly Primitive[];
  private refusal: Refusal | undefined;
  private steps = 0;
  private losses = 0;

  constructor(
    private readonly services: MultiLockServices,
    private readonly order: { readonly arrivals: Arrivals; readonly refusals: Refusals },
    private readonly members: readonly Primitive[],
    private readonly asked: AnyCall,
  ) {
    // Even a fixed lease is renewed until the last member is taken.
    this.call = { ...asked, renewMs: asked.renewMs || asked.leaseMs };
    this.once = { ...this.call, deadline: 0 };
    // The calls ahead may be waiting for what a nested call's scope holds, so that takes no place.
    this.ordered = asked.isInsideLock ? [] : members;
  }

  async run(): Promise<Acquisition[] | null> {
    const { asked, members } = this;
    const arrival = new Arrival(this.order.arrivals, this.ordered);
    try {
      if (!arrival.isAdmitted && asked.options.waitMs > 0) await this.waitUntilAdmitted(arrival);
      if (!arrival.isAdmitted) arrival.leave();
      if (await this.acquireAll(arrival)) {
        for (const acquisition of this.held.values()) acquisition.link({ onEnd: arrival.leave });
        return [...this.held.values()];
      }
      arrival.leave();
      await this.release(members);
      return null;
    } catch (error) {
      arrival.leave();
      const release = this.release(members);
      if (!(error instanceof LockUnavailableError)) await release;
      throw error;
    } finally {
      this.refusal?.leave();
    }
  }

  private async waitUntilAdmitted(admission: Admission): Promise<void> {
    if (admission.isAdmitted) return;
    const { deadline, askedAt, signal } = this.asked;
    const limit = { deadline: Math.min(deadline, askedAt + MAX_ARRIVAL_WAIT_MS), signal };
    await waitInMemory(this.services.deadlines, limit, (admit) => admission.listen(admit));
  }

  private async acquireAll(arrival: Arrival): Promise<boolean> {
    for (;;) {
      const blocker = (await this.tryMissing()) ?? (await this.startLeases());
      if (!blocker) return true;
      if (this.now() >= this.asked.deadline) return false;
      if (!this.refusal && (await this.letEarlierCallsGo(arrival))) continue;
      await this.release(this.members.slice(this.members.indexOf(blocker)));
      arrival.keepOnly([...this.held.keys(), blocker]);
      if (!(await this.waitFor(blocker))) return false;
    }
  }

  /** Says whether there were any. Then it holds nothing, and starts again. */
  private async letEarlierCallsGo(arrival: Arrival): Promise<boolean> {
    const refusal = new Refusal(this.order.refusals, this.ordered);
    this.refusal = refusal;
    if (refusal.isAdmitted || this.now() >= this.asked.askedAt + MAX_ARRIVAL_WAIT_MS) return false;
    await this.release(this.members);
    arrival.leave();
    await this.waitUntilAdmitted(refusal);
    this.steps = 0;
    return true;
  }

  /** Tries each missing member once, and gives the first that is busy. */
  private async tryMissing(): Promise<Primitive | undefined> {
    const { acquirer, store } = this.services;
    const scope = 'scope' in this.asked ? this.asked.scope : undefined;
    const fresh = this.missing().filter((it) => !scope || !acquirer.heldIn(scope, it));
    const atomic = fresh.length > 1 ? store.atomicMultiLock?.(fresh) : undefined;
    const blocker = atomic && (await this.tryTogether(atomic, fresh));
    // At first it waits while holding nothing. Later it goes in order, which is sure to advance.
    if (blocker) return this.steps === 1 ? blocker : this.missing()[0];
    if (this.held.size === this.members.length) return undefined;
    // The first alone, so that two callers with the same members do not each get a part.
    const [first, ...rest] = this.missing();
    if (!first || !(await this.tryOnce(first))) return first;
    const outcomes = await Promise.allSettled(rest.map((member) => this.tryOnce(member)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return this.missing()[0];
  }

  /** Gives the member that was busy, if one was. */
  private async tryTogether(
    atomic: Claimable<MultiAttempt>,
    members: readonly Primitive[],
  ): Promise<Primitive | undefined> {
    const { acquirer, leases } = this.services;
    const { once } = this;
    const claim = acquirer.claimFor(once);
    this.steps++;
    const attempt = acquirer.tryOnce(atomic, claim, once, ({ fencingTokens }, provenAt) => {
      members.forEach((member, position) => {
        const grant = { granted: true, fencingToken: fencingTokens[position] } as const;
        this.held.set(member, new Acquisition(leases.start(member, claim, grant, provenAt), once));
      });
    });
    const outcome = await attempt.catch(this.asBusyInOutage);
    if (!outcome) return members[0];
    return outcome.granted ? undefined : members[outcome.blocker];
  }

  private async waitFor(blocker: Primitive): Promise<boolean> {
    if ('scope' in this.asked) this.services.deadlocks.onBlocked(this.asked, blocker);
    if (this.held.size > 0) {
      // It grows with the wait so far, so that members with long holds or queues are reached too.
      const time = this.now();
      const waitMs = MIN_HOLDING_WAIT_MS + 4 * (time - this.asked.askedAt);
      const deadline = Math.min(this.asked.deadline, time + jittered(waitMs));
      const taking = this.take(blocker, { ...this.call, deadline });
      if (await taking.catch(this.asBusyInOutage)) return true;
      if (deadline === this.asked.deadline) return false;
      await this.release(this.members);
    }
    return this.take(blocker, this.call);
  }

  /** Starts every fixed lease now. Gives the first member that was lost while others were awaited. */
  private async startLeases(): Promise<Primitive | undefined> {
    const { renewMs, leaseMs, signal } = this.asked;
    // A member that has been re-entered may go by its holder's lease instead.
    const own = this.members.filter((it) => this.held.get(it)!.renewMs === this.call.renewMs);
    if (renewMs === 0 && this.steps > 1) {
      const renewals = own.map((member) =>
        this.held.get(member)!.lease.refresh(leaseMs).catch(ignoreLoss).catch(this.asBusyInOutage),
      );
      const unanswered = (await unlessAborted(Promise.all(renewals), signal)).indexOf(false);
      if (unanswered >= 0) return own[unanswered];
    }
    const time = this.now();
    const lost = this.members.find((member) => this.held.get(member)?.lease.detectLoss(time));
    if (lost && ++this.losses === MAX_LOSSES) {
      throw new LockUnavailableError(
        `A multi-lock could not keep ${JSON.stringify(lost.name)} on a lease of ${leaseMs} ms while it took its other members`,
      );
    }
    if (!lost) for (const member of own) this.held.get(member)!.renewMs = renewMs;
    return lost;
  }

  private tryOnce(member: Primitive): Promise<boolean> {
    return this.take(member, this.once).catch(this.asBusyInOutage);
  }

  /** The wait for that member then lasts through the outage, or fails, as any other does. */
  private readonly asBusyInOutage = (error: unknown): false => {
    const { services, asked } = this;
    const waits =
      asked.options.outageMs > 0 && services.lifecycle.admits(asked) && this.now() < asked.deadline;
    if (!waits || !(error instanceof LockUnavailableError)) throw error;
    return false;
  };

  private async take(member: Primitive, call: AnyCall): Promise<boolean> {
    this.steps++;
    const { acquirer, nestedCalls } = this.services;
    const acquisition = await ('scope' in call
      ? nestedCalls.acquire(member, call)
      : acquirer.acquire(member, call));
    if (acquisition) this.held.set(member, acquisition);
    return acquisition !== null;
  }

  private now(): number {
    return this.services.deadlines.clock.now();
  }

  private missing(): Primitive[] {
    return this.members.filter((member) => !this.held.has(member));
  }

  private release(members: readonly Primitive[]): Promise<void> {
    const acquisitions = members.flatMap((member) => this.held.get(member) ?? []);
    for (const member of members) this.held.delete(member);
    return releaseAll(acquisitions).catch(ignore);
  }
}

function ignoreLoss(error: unknown): void {
  if (!(error instanceof LockLostError)) throw error;
}
