import { LockUnavailableError, LockUsageError } from '../model/errors.js';
import type { Terms } from '../model/settings.js';
import type { Claim, Joint, Primitive, Waitable } from '../model/store.js';
import { ignore } from '../model/support.js';
import { unlessAborted } from './abort.js';
import { Entry } from './entry.js';
import type { Seat } from './gate.js';
import { Hold } from './hold.js';
import type { HoldContext } from './hold.js';
import type { Lines } from './lines.js';
import { findEntry } from './scope.js';
import type { Scope } from './scope.js';
import type { Grant, Patience } from './waiter.js';

/** One call's wish to hold something. */
export interface Request extends Patience {
  readonly terms: Terms;
  readonly scope: Scope | undefined;
  readonly askedAt: number;
  readonly leaseMs: number;
  /** The lease to renew with, or 0. */
  readonly renewMs: number;
}

export function closedError(): LockUnavailableError {
  return new LockUnavailableError('The lock client is closed');
}

/** Decides how a caller gets in: as a newcomer, or through a hold of its scope. */
export class Admission {
  /** Closing turns newcomers away, while holders may still re-enter. */
  takesNewcomers = true;

  constructor(
    private readonly context: HoldContext,
    /** Where branches wait for each other. */
    private readonly gateLines: Lines,
    private readonly nextOwner: () => string,
  ) {}

  /** Gives `null` if it stayed busy. */
  enter(primitive: Primitive, request: Request): Promise<Entry | null> {
    const outer = request.scope && this.outerEntry(primitive, request.scope);
    if (outer) return this.enterInside(outer, primitive, request);
    const claim = this.claim(request);
    return this.wait(primitive, claim, request, (grant) => {
      return new Entry(this.hold(primitive, claim, grant), request.renewMs);
    });
  }

  /** Takes every member of `joint` as a newcomer, or none. */
  enterJoint(
    joint: Joint,
    members: readonly Primitive[],
    request: Request,
  ): Promise<Entry[] | null> {
    const claim = this.claim(request);
    return this.wait(joint, claim, request, (grant) =>
      members.map((member, position) => {
        const fencingToken = joint.fencingTokens[position];
        return new Entry(this.hold(member, claim, { ...grant, fencingToken }), request.renewMs);
      }),
    );
  }

  /** Waits as a newcomer. */
  wait<T>(
    target: Waitable,
    claim: Claim,
    patience: Patience,
    accept: (grant: Grant) => T,
  ): Promise<T | null> {
    if (!this.takesNewcomers) return Promise.reject(closedError());
    return this.context.lines.wait(target, claim, patience, accept);
  }

  claim({ leaseMs, terms, askedAt }: Request, under?: string): Claim {
    const { permits, label } = terms;
    return { owner: this.nextOwner(), leaseMs, permits, label, askedAt, under };
  }

  /** The scope's innermost entry of this lock, or of the other side of its read-write lock. */
  outerEntry(primitive: Primitive, scope: Scope | undefined): Entry | undefined {
    if (primitive.kind === 'permit') return undefined;
    return this.entryOf(scope, primitive.id, primitive.counterpart);
  }

  entryOf(scope: Scope | undefined, id: string, otherId?: string): Entry | undefined {
    return findEntry(scope, ({ hold: { context, primitive } }) => {
      return context === this.context && (primitive.id === id || primitive.id === otherId);
    });
  }

  private async enterInside(
    outer: Entry,
    primitive: Primitive,
    request: Request,
  ): Promise<Entry | null> {
    const { hold } = outer;
    request.signal?.throwIfAborted();
    if (hold.loss) throw hold.loss;
    const reads = primitive.kind === 'read';
    if (hold.primitive.kind === 'read' && !reads) return this.upgrade(hold, primitive, request);
    if (!request.terms.reentrant) {
      if (request.terms.waitMs === 0) return null;
      throw new LockUsageError(
        `Lock ${JSON.stringify(primitive.name)} is held by the calling scope, so with reentrant: false it would wait for itself`,
      );
    }
    if (primitive.kind === 'fenced' && hold.fencingToken === undefined) {
      throw new LockUsageError(
        `Lock ${JSON.stringify(primitive.name)} is held by the calling scope with no fencing token. Make the outer lock fenced too.`,
      );
    }
    // Readers contend only inside a writer, at its gate.
    const gate = hold.primitive.kind === 'read' ? hold.seat?.gate : outer.gate;
    if (!gate) return this.reenter(hold, request);

    const claim = this.claim({ ...request, leaseMs: Infinity });
    const access = reads ? 'shared' : 'exclusive';
    if (!gate.trySit(claim, access)) {
      if (!(await this.gateLines.wait(gate.waitable(access), claim, request, Boolean))) return null;
      if (!outer.isOpen || hold.loss) {
        gate.leave(claim);
        return this.enter(primitive, request);
      }
    }
    const seat = { gate, claim };
    if (reads && hold.primitive.kind === 'write')
      return this.downgrade(hold, primitive, request, seat);
    return this.reenter(hold, request, seat);
  }

  private async reenter(hold: Hold, request: Request, seat?: Seat): Promise<Entry> {
    const entry = new Entry(hold, request.renewMs, seat);
    try {
      await unlessAborted(hold.confirm(request.leaseMs), request.signal);
      return entry;
    } catch (error) {
      entry.leave().catch(ignore);
      throw error;
    }
  }

  /** A reader inside a writer gets a hold of its own, which may outlive the writer's. */
  private async downgrade(
    writer: Hold,
    primitive: Primitive,
    request: Request,
    seat: Seat,
  ): Promise<Entry | null> {
    const claim = this.claim(request, writer.claim.owner);
    let entry: Entry | null = null;
    try {
      entry = await this.context.lines.wait(primitive, claim, request, (grant) => {
        const hold = this.hold(primitive, claim, grant);
        hold.seat = seat;
        return new Entry(hold, request.renewMs);
      });
      return entry;
    } finally {
      if (!entry) seat.gate.leave(seat.claim);
    }
  }

  /** Only a reader that is alone inside a writer may write: any other wait could never end. */
  private upgrade(reader: Hold, primitive: Primitive, request: Request): Promise<Entry> {
    const writer = this.entryOf(request.scope, primitive.id);
    const claim = this.claim(request);
    if (
      request.terms.reentrant &&
      reader.seat &&
      writer?.gate.tryUpgrade(claim, reader.seat.claim)
    ) {
      return this.reenter(writer.hold, request, { gate: writer.gate, claim });
    }
    throw new LockUsageError(
      `The read lock ${JSON.stringify(primitive.name)} cannot be upgraded to a write lock. ` +
        'Release it first, or take the write lock from the start.',
    );
  }

  private hold(primitive: Primitive, claim: Claim, grant: Grant): Hold {
    return new Hold(this.context, primitive, claim, grant);
  }
}
