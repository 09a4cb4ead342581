import { LockLostError, LockUsageError } from '../../model/errors.js';
import type { LockCall } from '../../model/events.js';
import type { LockHandle } from '../../model/handle.js';
import { type LockName, lockKey } from '../../model/lock-key.js';
import { readDuration, shown } from '../../model/numbers.js';
import type { DetachOptions, Duration } from '../../model/options.js';
import { messageOf } from '../../model/support.js';
import type { AcquireRequest } from '../acquirer.js';
import type { Runtime } from '../runtime.js';
import type { Frame } from '../scopes/await-trace.js';
import { runInScope, runOutsideScope } from '../scopes/lock-scope.js';
import { type Acquisition, releaseAll } from './acquisition.js';
import type { Lease } from './lease.js';
import { ticketFor } from '../../features/tickets/adoption.js';

/** What the caller holds: one acquisition, or one for each member of a multi-lock. */
export class Handle implements LockHandle {
  readonly name: string;
  // Private at run time too: users log handles, and these lead to the connection's password.
  readonly #runtime: Runtime;
  readonly #call: LockCall;
  readonly #acquisitions: readonly Acquisition[];
  readonly #acquiredAt: number;
  /** Others stay out until this time, by `holdAtLeast`. 0 for no such time. */
  #keepUntil: number;
  #byLockId: Map<string, Acquisition> | undefined;
  #tokens: Map<LockName, number> | undefined;
  #isReleased = false;
  #loss: LockLostError | undefined;
  /** Made on demand: most holders never read `signal`. */
  #controller: AbortController | undefined;

  constructor(runtime: Runtime, request: AcquireRequest, acquisitions: Acquisition[], at: number) {
    const { call, options } = request;
    this.#runtime = runtime;
    this.#call = call;
    this.#acquisitions = acquisitions;
    this.#acquiredAt = at;
    this.name = call.name;
    this.#keepUntil = options.holdAtLeastMs && at + options.holdAtLeastMs;
    for (const acquisition of acquisitions)
      acquisition.handle = (acquisition.stricter ?? acquisition).handle = this;
  }

  get fencingToken(): number | undefined {
    const [first, second] = this.#fencedLeases();
    if (!second) return first?.grant.fencingToken;
    throw new LockUsageError(
      'This handle has several fenced locks, whose tokens cannot be compared. Get the token of ' +
        "each with handle.tokenOf(key), such as tokenOf(['account', from])",
    );
  }

  tokenOf(key: LockName): number {
    const name = Array.isArray(key) ? lockKey(...key) : key;
    this.#tokens ??= new Map(
      this.#fencedLeases().map(({ primitive, grant }) => [primitive.name, grant.fencingToken!]),
    );
    const token = this.#tokens.get(name);
    if (token !== undefined) return token;
    throw new LockUsageError(
      `This handle has no fenced lock named ${shown(name)}. Pass tokenOf() the key of one of its locks, and take that as a fenced lock`,
    );
  }

  get acquisitions(): readonly Acquisition[] {
    return this.#acquisitions;
  }

  /** How long it would still be held if no renewal succeeded. */
  get trustedForMs(): number {
    const ends = this.#acquisitions.map(({ lease }) => lease.trustedUntil);
    return Math.min(...ends) - this.#runtime.clock.now();
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  get signal(): AbortSignal {
    const loss = this.#detectLoss();
    this.#controller ??= new AbortController();
    if (loss) this.#controller.abort(loss);
    return this.#controller.signal;
  }

  get isHeld(): boolean {
    return !this.#isReleased && !this.#detectLoss();
  }

  assertHeld(): void {
    if (!this.isHeld) throw this.#loss ?? new LockLostError(this.name, 'it has been released');
  }

  async extend(leaseTime: Duration): Promise<void> {
    const leaseMs = readDuration('leaseTime', leaseTime, { min: 1 });
    if (leaseMs === undefined) throw new LockUsageError('extend() needs a leaseTime');
    this.assertHeld();
    const leases = this.#acquisitions.flatMap((it) => [it.lease, it.stricter?.lease ?? []].flat());
    await Promise.all(leases.map((lease) => lease.refresh(leaseMs)));
  }

  run<T>(work: (handle: this) => T): T {
    const frame = async (): Promise<unknown> => await result;
    const result: T = this.runAwaitedBy(frame, work);
    return isPlainPromise(result) ? (frame() as T) : result;
  }

  /** `frame` must await the result, since that is how a nested call proves that it is awaited. */
  runAwaitedBy<T>(frame: Frame, work: (handle: this) => T): T {
    this.assertHeld();
    const observers = this.#runtime.observers.active;
    if (!observers) return runInScope(this, work, frame);
    return observers.around(this.#call, () => runInScope(this, work, frame));
  }

  unlock(): Promise<void> {
    if (this.#isReleased) return Promise.resolve();
    this.#isReleased = true;
    const keepUntil = this.#keepUntil;
    if (keepUntil) {
      for (const { lease } of this.#acquisitions)
        lease.keepUntil = Math.max(lease.keepUntil, keepUntil);
    }
    return this.#reportEnd(releaseAll(this.#acquisitions), false);
  }

  async detach(options: DetachOptions): Promise<string> {
    const leaseMs = readDuration('leaseTime', options?.leaseTime, { min: 1 });
    if (leaseMs === undefined) {
      throw new LockUsageError(
        "detach() needs the ticket's lifetime, such as { leaseTime: '10m' }",
      );
    }
    this.assertHeld();
    const ticket = ticketFor(this.#acquisitions, this.#keepUntil > 0, leaseMs);
    this.#isReleased = true;
    await this.#reportEnd(this.#acquisitions[0]!.release(ticket.claim), true);
    return ticket.text;
  }

  /** Its release will free the lock at once. */
  cancelHoldAtLeast(): void {
    this.#keepUntil = 0;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock().catch((error: unknown) => this.logUnlessLoss(error));
  }

  /** In constant time, however many members it has. */
  acquisitionOf(lockId: string): Acquisition | undefined {
    this.#byLockId ??= new Map(this.#acquisitions.map((it) => [it.lease.primitive.id, it]));
    return this.#byLockId.get(lockId);
  }

  /** A release that merely failed is logged: the work itself was safe. */
  logUnlessLoss(error: unknown, result?: unknown): void {
    if (error instanceof LockLostError) {
      throw result === undefined ? error : new LockLostError(error.lockName, error.reason, result);
    }
    this.#runtime.settings.logger.warn(
      `Lock ${JSON.stringify(this.name)} could not be released, and will be free within its lease: ${messageOf(error)}`,
    );
  }

  onLoss(error: LockLostError): void {
    if (this.#loss) return;
    this.#loss = error;
    // The other members of a multi-lock must expire even if `unlock` is never called.
    for (const acquisition of this.#acquisitions) acquisition.renewMs = 0;
    const heldMs = this.#heldMs();
    this.#runtime.observers.active?.emit(this.#call, { type: 'lost', heldMs, error });
    runOutsideScope(() => this.#controller?.abort(error));
  }

  onRenewalFailure(error: unknown): void {
    this.#runtime.observers.active?.emit(this.#call, { type: 'renewalFailed', error });
  }

  #reportEnd(released: Promise<void>, detached: boolean): Promise<void> {
    const observers = this.#runtime.observers.active;
    if (!observers) return released;
    const event = { type: 'released', heldMs: this.#heldMs() } as const;
    return released.then(
      () => {
        if (!this.#loss) observers.emit(this.#call, detached ? { ...event, detached } : event);
      },
      (error: unknown) => {
        if (!this.#loss) observers.emit(this.#call, event);
        throw error;
      },
    );
  }

  #fencedLeases(): Lease[] {
    return this.#acquisitions.map(({ lease }) => lease).filter(({ grant }) => grant.fencingToken);
  }

  #heldMs(): number {
    return this.#runtime.clock.now() - this.#acquiredAt;
  }

  #detectLoss(): LockLostError | undefined {
    if (this.#isReleased) return this.#loss;
    for (const { lease, stricter } of this.#acquisitions) {
      const loss = lease.detectLoss() ?? stricter?.lease.detectLoss();
      // It may have been lost before this handle was there to be told.
      if (loss) this.onLoss(loss);
    }
    return this.#loss;
  }
}

/** A promise with methods of its own, as some HTTP clients give, must reach the caller as it is. */
function isPlainPromise(value: unknown): boolean {
  return (
    value instanceof Promise && value.constructor === Promise && Object.keys(value).length === 0
  );
}
