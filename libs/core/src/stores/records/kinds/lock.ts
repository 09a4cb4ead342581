import * as fair from '../../../kinds/fair.js';
import * as limiter from '../../../kinds/limiter.js';
import * as readWrite from '../../../kinds/read-write.js';
import * as reentrant from '../../../kinds/reentrant.js';
import { enqueue } from '../../../kinds/shared/fair-queue.js';
import type { AttemptRequest, LockRequest, ReleaseRequest } from '../../../kinds/shared/holders.js';
import { force, inspect } from '../../../kinds/shared/inspection.js';
import type { Rule } from '../../../kinds/shared/record.js';
import type { Attempt, Backlog, Claim, Contention, Handoff } from '../../../model/claim.js';
import type { Release, WaitMode } from '../../../model/claim.js';
import type { LockInspection, LockKind } from '../../../model/inspection.js';
import type { KindRules } from '../../../model/kind-rules.js';
import type { LockPrimitive } from '../../../model/store.js';
import { RecordPrimitive, type RecordServices, wasReleased } from './primitive.js';

interface LockRules {
  readonly attempt: Rule<AttemptRequest, Attempt>;
  readonly release: Rule<ReleaseRequest, Release>;
  readonly withdraw: Rule<LockRequest, unknown>;
  /** For the kinds whose grants can be passed on in memory. */
  readonly confirm?: Rule<LockRequest, Contention | undefined>;
}

const RULES_OF: Readonly<Record<LockKind, LockRules>> = {
  reentrant,
  fenced: reentrant,
  red: reentrant,
  fair,
  read: readWrite,
  write: readWrite,
  limiter,
};

/** A lock of any kind, or a limiter. */
export class RecordLock extends RecordPrimitive implements LockPrimitive {
  private readonly kind = this.rules.kind === 'leader' ? 'fenced' : (this.rules.kind as LockKind);
  private readonly own = RULES_OF[this.kind];
  readonly enqueue = this.kind === 'fair' ? (claim: Claim) => this.run(enqueue, claim) : undefined;

  constructor(
    services: RecordServices,
    name: string,
    rules: KindRules,
    readonly limit = rules.kind === 'limiter' ? 1 : undefined,
  ) {
    super(services, name, rules);
  }

  attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt> {
    const { kind, limit = 1 } = this;
    const { fencing } = this.services.settings;
    return this.attemptBy(this.own.attempt, { kind, limit, claim, mode, backlog, fencing });
  }

  release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release> {
    return this.run(this.own.release, { claim, handoff, delayMs }, wasReleased);
  }

  withdraw(claim: Claim): Promise<unknown> {
    return this.run(this.own.withdraw, { kind: this.kind, limit: this.limit ?? 1, claim });
  }

  confirm(claim: Claim): Promise<Contention | undefined> {
    return this.run(this.own.confirm!, { kind: this.kind, limit: this.limit ?? 1, claim });
  }

  lastToken(): Promise<number> {
    return this.run((record) => [record, record.token?.value ?? 0], undefined);
  }

  async inspect(): Promise<LockInspection> {
    const { name, kind } = this;
    const inspection = await this.run(inspect, { name, kind });
    return { ...inspection, listeners: this.services.records.countListeners(name) };
  }

  /** Looks first, and then removes only the holders that it saw, so that a repeat spares the next. */
  async forceUnlock(): Promise<boolean> {
    const { holders, locked } = await this.inspect();
    const seen = holders.map(({ owner }) => owner);
    if (!locked) return false;
    // A lock that is reserved for the next process has no holder yet, and may get one at any moment.
    return (
      (await this.run(force, { kind: this.kind, seen })) ||
      (seen.length === 0 && this.forceUnlock())
    );
  }
}
