import { LockLostError, LockUnavailableError } from '../model/errors.js';
import type { Primitive, Store } from '../model/store.js';
import { ignore, jittered, now } from '../model/support.js';
import { unlessAborted } from './abort.js';
import type { Admission, Request } from './admission.js';
import type { Entry } from './entry.js';
import { leaveAll } from './handle.js';

const LEAST_PATIENCE_MS = 1000;
/** A lease that is too short to be kept up would otherwise have it start again for ever. */
const MOST_LOSSES = 3;

/**
 * Takes all the members of a multi-lock, or none.
 *
 * Every caller sorts its members alike, and waits only while it holds nothing that sorts later, so
 * multi-locks cannot deadlock each other. A scope or a Java caller may hold members out of that
 * order, so a wait with members in hand is bounded, and then they are all let go.
 */
export class Gathering {
  private readonly held = new Map<Primitive, Entry>();
  private readonly request: Request;
  private readonly once: Request;
  private steps = 0;
  private losses = 0;

  constructor(
    private readonly admission: Admission,
    private readonly store: Store,
    /** Sorted, with no duplicates. */
    private readonly members: readonly Primitive[],
    private readonly asked: Request,
  ) {
    // Even a fixed lease is renewed until the last member is taken.
    this.request = { ...asked, renewMs: asked.renewMs || asked.leaseMs };
    this.once = { ...this.request, deadline: 0 };
  }

  async run(): Promise<Entry[] | null> {
    try {
      if (await this.gather()) return [...this.held.values()];
      await this.letGo(this.members);
      return null;
    } catch (error) {
      const letGo = this.letGo(this.members);
      if (!(error instanceof LockUnavailableError)) await letGo;
      throw error;
    }
  }

  private async gather(): Promise<boolean> {
    for (;;) {
      const blocker = (await this.tryMissing()) ?? (await this.startLeases());
      if (!blocker) return true;
      if (now() >= this.asked.deadline) return false;
      await this.letGo(this.members.slice(this.members.indexOf(blocker)));
      if (!(await this.waitFor(blocker))) return false;
    }
  }

  /** Tries each missing member once, and gives the first that is busy. */
  private async tryMissing(): Promise<Primitive | undefined> {
    const fresh = this.missing().filter((it) => !this.admission.outerEntry(it, this.asked.scope));
    const joint = fresh.length > 1 ? this.store.joint?.(fresh) : undefined;
    if (joint) {
      this.steps++;
      const entries = await this.admission.enterJoint(joint, fresh, this.once);
      // At first it waits with nothing in hand. Later it goes in order, which is sure to advance.
      if (!entries) return this.steps === 1 ? fresh[joint.blocker] : this.missing()[0];
      entries.forEach((entry, position) => this.held.set(fresh[position]!, entry));
    }
    // The first alone, so that two callers with the same members do not each get a part.
    const [first, ...rest] = this.missing();
    if (!first || !(await this.take(first, this.once))) return first;
    const outcomes = await Promise.allSettled(rest.map((member) => this.take(member, this.once)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return this.missing()[0];
  }

  private async waitFor(blocker: Primitive): Promise<boolean> {
    if (this.held.size > 0) {
      // It grows with the wait so far, so that members with long holds or queues are gathered too.
      const patienceMs = LEAST_PATIENCE_MS + 4 * (now() - this.asked.askedAt);
      const deadline = Math.min(this.asked.deadline, now() + jittered(patienceMs));
      if (await this.take(blocker, { ...this.request, deadline })) return true;
      if (deadline === this.asked.deadline) return false;
      await this.letGo(this.members);
    }
    return this.take(blocker, this.request);
  }

  /** Starts every fixed lease now. Gives the first member that was lost while others were awaited. */
  private async startLeases(): Promise<Primitive | undefined> {
    const { renewMs, leaseMs, signal } = this.asked;
    const entries = [...this.held.values()];
    if (renewMs === 0 && this.steps > 1) {
      const confirmations = entries.map(({ hold }) => hold.confirm(leaseMs).catch(ignoreLoss));
      await unlessAborted(Promise.all(confirmations), signal);
    }
    const lost = this.members.find((member) => this.held.get(member)?.hold.loss);
    if (lost && ++this.losses === MOST_LOSSES) {
      throw new LockUnavailableError(
        `A multi-lock could not keep ${JSON.stringify(lost.name)} on a lease of ${leaseMs} ms while it took its other members`,
      );
    }
    if (!lost) for (const entry of entries) entry.renewMs = renewMs;
    return lost;
  }

  private async take(member: Primitive, request: Request): Promise<boolean> {
    this.steps++;
    const entry = await this.admission.enter(member, request);
    if (entry) this.held.set(member, entry);
    return entry !== null;
  }

  private missing(): Primitive[] {
    return this.members.filter((member) => !this.held.has(member));
  }

  private letGo(members: readonly Primitive[]): Promise<void> {
    const entries = members.flatMap((member) => this.held.get(member) ?? []);
    for (const member of members) this.held.delete(member);
    return leaveAll(entries).catch(ignore);
  }
}

function ignoreLoss(error: unknown): void {
  if (!(error instanceof LockLostError)) throw error;
}
