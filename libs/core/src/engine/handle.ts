import { LockLostError, LockUsageError } from '../model/errors.js';
import type { LockCall } from '../model/events.js';
import { readDuration } from '../model/numbers.js';
import type { LockLogger } from '../model/options.js';
import { messageOf, now } from '../model/support.js';
import type { Entry, EntryOwner } from './entry.js';
import type { Observers } from './observers.js';
import { runInScope, runOutsideScope } from './scope.js';
import type { Scoped } from './scope.js';

export interface HandleContext {
  readonly observers: Observers;
  readonly settings: { readonly logger: LockLogger };
}

/** What the caller holds: one entry, or one for each member of a multi-lock. */
export class Handle implements Scoped, EntryOwner {
  readonly name: string;
  readonly fencingToken: number | undefined;
  // Private at run time too: users log handles, and these lead to the connection's password.
  readonly #context: HandleContext;
  readonly #call: LockCall;
  readonly #entries: readonly Entry[];
  readonly #acquiredAt = now();
  #released = false;
  #loss: LockLostError | undefined;
  /** Made on demand: most holders never read `signal`. */
  #controller: AbortController | undefined;

  constructor(
    context: HandleContext,
    call: LockCall,
    entries: readonly Entry[],
    holdAtLeastMs: number,
  ) {
    this.#context = context;
    this.#call = call;
    this.#entries = entries;
    this.name = call.name;
    let tokens = 0;
    for (const entry of entries) {
      const { hold } = entry;
      entry.owner = this;
      if (holdAtLeastMs) hold.keepUntil = Math.max(hold.keepUntil, now() + holdAtLeastMs);
      // Tokens of different locks cannot be compared, so several make none.
      if (hold.fencingToken) this.fencingToken = ++tokens === 1 ? hold.fencingToken : undefined;
    }
  }

  get entries(): readonly Entry[] {
    return this.#entries;
  }

  get isReleased(): boolean {
    return this.#released;
  }

  get signal(): AbortSignal {
    const loss = this.#checkLoss();
    this.#controller ??= new AbortController();
    if (loss) this.#controller.abort(loss);
    return this.#controller.signal;
  }

  get isHeld(): boolean {
    return !this.#released && !this.#checkLoss();
  }

  assertHeld(): void {
    if (!this.isHeld) throw this.#loss ?? new LockLostError(this.name, 'it has been released');
  }

  async extend(leaseTime: number | string): Promise<void> {
    const leaseMs = readDuration('leaseTime', leaseTime, { least: 1 });
    if (leaseMs === undefined) throw new LockUsageError('extend() needs a leaseTime');
    this.assertHeld();
    await Promise.all(this.#entries.map(({ hold }) => hold.confirm(leaseMs)));
  }

  run<T>(work: (handle: this) => T): T {
    const observers = this.#context.observers.active;
    if (!observers) return runInScope(this, work);
    return observers.around(this.#call, () => runInScope(this, work));
  }

  unlock(): Promise<void> {
    if (this.#released) return Promise.resolve();
    this.#released = true;
    const left = leaveAll(this.#entries);
    const observers = this.#context.observers.active;
    if (!observers) return left;
    const heldMs = now() - this.#acquiredAt;
    return left.finally(() => {
      if (!this.#loss) observers.emit(this.#call, { type: 'released', heldMs });
    });
  }

  /** Like `unlock`, but a release that merely failed is logged: the work itself was safe. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock().catch((error: unknown) => {
      if (error instanceof LockLostError) throw error;
      this.reportFailedRelease(error);
    });
  }

  reportFailedRelease(error: unknown): void {
    this.#context.settings.logger.warn(
      `Lock ${JSON.stringify(this.name)} could not be released, and will be free within its lease: ${messageOf(error)}`,
    );
  }

  onLoss(error: LockLostError): void {
    if (this.#loss) return;
    this.#loss = error;
    // The other members of a multi-lock must lapse even if `unlock` is never called.
    for (const entry of this.#entries) entry.renewMs = 0;
    const heldMs = now() - this.#acquiredAt;
    this.#context.observers.active?.emit(this.#call, { type: 'lost', heldMs, error });
    runOutsideScope(() => this.#controller?.abort(error));
  }

  onRenewalFailure(error: unknown): void {
    this.#context.observers.active?.emit(this.#call, { type: 'renewalFailed', error });
  }

  #checkLoss(): LockLostError | undefined {
    if (this.#released) return this.#loss;
    for (const { hold } of this.#entries) {
      const { loss } = hold;
      if (loss) this.onLoss(loss);
    }
    return this.#loss;
  }
}

/** Leaves every entry, whatever happens to the others. A loss is the failure that it reports first. */
export function leaveAll(entries: readonly Entry[]): Promise<void> {
  if (entries.length === 1) return entries[0]!.leave();
  return Promise.allSettled(entries.map((entry) => entry.leave())).then((outcomes) => {
    const errors = outcomes.flatMap((it): unknown[] =>
      it.status === 'rejected' ? [it.reason] : [],
    );
    if (errors.length > 0) throw errors.find((it) => it instanceof LockLostError) ?? errors[0];
  });
}
