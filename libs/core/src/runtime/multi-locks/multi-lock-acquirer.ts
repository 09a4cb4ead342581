import { LockLostError, LockUnavailableError } from '../../model/errors.js';
import type { Primitive } from '../../model/store.js';
import { ignore, jittered } from '../../model/support.js';
import { unlessAborted } from '../abort.js';
import type { AcquireRequest } from '../acquirer.js';
import { Acquisition, releaseAll } from '../leases/acquisition.js';
import { Lease } from '../leases/lease.js';
import type { Runtime } from '../runtime.js';
import { Arrival } from './arrival-order.js';
import type { Place } from './place.js';
import { Refusal } from './refusal-order.js';

/** The calls ahead may be waiting for something else, or even for this caller. */
const MAX_ARRIVAL_WAIT_MS = 500;
/** The shortest wait for one member while others are held. */
const MIN_HOLDING_WAIT_MS = 1000;
/** A lease that is too short to be kept up would otherwise have it start again for ever. */
const MAX_LOSSES = 3;

export interface MultiLock<Member = Primitive> {
  readonly name: string;
  /** Sorted, with no duplicates. */
  readonly members: readonly Member[];
}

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
export class MultiLockAcquirer {
  private readonly held = new Map<Primitive, Acquisition>();
  private readonly request: AcquireRequest;
  private readonly once: AcquireRequest;
  /** Those for which it takes a place among the calls of its process. */
  private readonly ordered: MultiLock['members'];
  private refusal: Refusal | undefined;
  private steps = 0;
  private losses = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly members: MultiLock['members'],
    private readonly asked: AcquireRequest,
  ) {
    // Even a fixed lease is renewed until the last member is taken.
    this.request = { ...asked, renewMs: asked.renewMs || asked.leaseMs };
    this.once = { ...this.request, deadline: 0 };
    // The calls ahead may be waiting for what a nested call's scope holds, so that takes no place.
    this.ordered = asked.scope ? [] : members;
  }

  async run(): Promise<Acquisition[] | null> {
    const { asked, members } = this;
    const arrival = new Arrival(this.runtime.multiLockArrivals, asked.call.name, this.ordered);
    try {
      if (!arrival.isAdmitted && asked.options.waitMs > 0) await this.waitUntilAdmitted(arrival);
      if (!arrival.isAdmitted) arrival.leave();
      if (await this.acquireAll(arrival)) {
        for (const acquisition of this.held.values()) acquisition.onEnd = arrival.leave;
        return [...this.held.values()];
      }
      arrival.leave();
      await this.release(members);
      return null;
    } catch (error) {
      arrival.leave();
      const release = this.release(this.members);
      if (!(error instanceof LockUnavailableError)) await release;
      throw error;
    } finally {
      this.refusal?.leave();
    }
  }

  private waitUntilAdmitted(place: Place): Promise<unknown> {
    const { asked, runtime } = this;
    const deadline = Math.min(asked.deadline, asked.askedAt + MAX_ARRIVAL_WAIT_MS);
    const claim = runtime.acquirer.claim({ ...asked, leaseMs: Infinity });
    return runtime.localQueues.wait(place, claim, { ...asked, deadline }, Boolean);
  }

  private async acquireAll(arrival: Arrival): Promise<boolean> {
    for (;;) {
      const blocker = (await this.tryMissing()) ?? (await this.startLeases());
      if (!blocker) return true;
      if (this.runtime.clock.now() >= this.asked.deadline) return false;
      if (!this.refusal && (await this.letEarlierCallsGo(arrival))) continue;
      await this.release(this.members.slice(this.members.indexOf(blocker)));
      arrival.keepOnly([...this.held.keys(), blocker]);
      if (!(await this.waitFor(blocker))) return false;
    }
  }

  /** Says whether there were any. Then it holds nothing, and starts again. */
  private async letEarlierCallsGo(arrival: Arrival): Promise<boolean> {
    const { runtime, asked } = this;
    const refusal = new Refusal(runtime.multiLockRefusals, asked.call.name, this.ordered);
    this.refusal = refusal;
    if (refusal.isAdmitted || runtime.clock.now() >= asked.askedAt + MAX_ARRIVAL_WAIT_MS)
      return false;
    await this.release(this.members);
    arrival.leave();
    await this.waitUntilAdmitted(refusal);
    this.steps = 0;
    return true;
  }

  /** Tries each missing member once, and gives the first that is busy. */
  private async tryMissing(): Promise<Primitive | undefined> {
    const { acquirer, store } = this.runtime;
    const fresh = this.missing().filter((it) => !acquirer.heldIn(this.asked.scope, it));
    const atomic = fresh.length > 1 ? store.atomicMultiLock?.(fresh) : undefined;
    if (atomic) {
      this.steps++;
      const attempt = acquirer.wait(atomic, this.once, (grant, claim) =>
        fresh.map((member, position) => {
          const own = { ...grant, fencingToken: atomic.fencingTokens[position] };
          const lease = new Lease(this.runtime, member, claim, own);
          return this.held.set(member, new Acquisition(lease, this.once));
        }),
      );
      const isGranted = await attempt.catch(this.asBusyInOutage);
      // At first it waits while holding nothing. Later it goes in order, which is sure to advance.
      if (!isGranted) return this.steps === 1 ? fresh[atomic.blocker] : this.missing()[0];
    }
    // The first alone, so that two callers with the same members do not each get a part.
    const [first, ...rest] = this.missing();
    if (!first || !(await this.tryOnce(first))) return first;
    const outcomes = await Promise.allSettled(rest.map((member) => this.tryOnce(member)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return this.missing()[0];
  }

  private async waitFor(blocker: Primitive): Promise<boolean> {
    this.runtime.deadlocks.onBlocked(this.asked, blocker);
    if (this.held.size > 0) {
      // It grows with the wait so far, so that members with long holds or queues are reached too.
      const time = this.runtime.clock.now();
      const waitMs = MIN_HOLDING_WAIT_MS + 4 * (time - this.asked.askedAt);
      const deadline = Math.min(this.asked.deadline, time + jittered(waitMs));
      const taking = this.take(blocker, { ...this.request, deadline });
      if (await taking.catch(this.asBusyInOutage)) return true;
      if (deadline === this.asked.deadline) return false;
      await this.release(this.members);
    }
    return this.take(blocker, this.request);
  }

  /** Starts every fixed lease now. Gives the first member that was lost while others were awaited. */
  private async startLeases(): Promise<Primitive | undefined> {
    const { renewMs, leaseMs, signal } = this.asked;
    // A member that has been re-entered may go by its holder's lease instead.
    const own = this.members.filter((it) => this.held.get(it)!.renewMs === this.request.renewMs);
    if (renewMs === 0 && this.steps > 1) {
      const renewals = own.map((member) =>
        this.held.get(member)!.lease.refresh(leaseMs).catch(ignoreLoss).catch(this.asBusyInOutage),
      );
      const unanswered = (await unlessAborted(Promise.all(renewals), signal)).indexOf(false);
      if (unanswered >= 0) return own[unanswered];
    }
    const lost = this.members.find((member) => this.held.get(member)?.lease.detectLoss());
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
    const { runtime, asked } = this;
    const waits =
      asked.outageMs > 0 && runtime.admits(asked) && runtime.clock.now() < asked.deadline;
    if (!waits || !(error instanceof LockUnavailableError)) throw error;
    return false;
  };

  private async take(member: Primitive, request: AcquireRequest): Promise<boolean> {
    this.steps++;
    const acquisition = await this.runtime.acquirer.acquire(member, request);
    if (acquisition) this.held.set(member, acquisition);
    return acquisition !== null;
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
