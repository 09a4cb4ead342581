import { LockLostError, LockUsageError } from '../../model/errors.js';
import { type LockName, lockKey } from '../../model/lock-key.js';
import { readDuration, shown } from '../../model/numbers.js';
import type { DetachOptions, Duration } from '../../model/options.js';
import type { Settings } from '../../model/settings.js';
import { ignore, messageOf } from '../../model/support.js';
import type { Clock } from '../../time/clock.js';
import type { Call } from '../call.js';
import type { Observers } from '../observers.js';
import { runOutsideScope } from '../scopes/async-context.js';
import { type LockScope, openScope, runInScope, type ScopeHandle } from '../scopes/lock-scope.js';
import { type Acquisition, releaseAll } from './acquisition.js';
import { ticketFor } from './detach.js';
import type { Lease } from './lease.js';

export interface HandleServices {
  readonly clock: Clock;
  readonly observers: Observers;
  readonly settings: Pick<Settings, 'logger'>;
}

/** For a handle with many members, made on demand. */
const acquisitionsById = new WeakMap<Handle, Map<string, Acquisition>>();
const tokensByName = new WeakMap<Handle, Map<LockName, number>>();

/** What the caller holds: one acquisition, or one for each member of a multi-lock. */
export class Handle implements ScopeHandle {
  readonly name: string;
  // Private at run time too: users log handles, and these lead to the connection's password.
  readonly #services: HandleServices;
  readonly #call: Call;
  readonly #acquisitions: readonly Acquisition[];
  readonly #acquiredAt: number;
  #isReleased = false;
  #loss: LockLostError | undefined;
  /** Made on demand: most holders never read `signal`. */
  #controller: AbortController | undefined;

  constructor(services: HandleServices, call: Call, acquisitions: Acquisition[], at: number) {
    this.#services = services;
    this.#call = call;
    this.#acquisitions = acquisitions;
    this.#acquiredAt = at;
    this.name = call.name;
    for (const it of acquisitions) it.handle = (it.links?.stricter ?? it).handle = this;
  }

  get fencingToken(): number | undefined {
    if (this.#acquisitions.length === 1) return this.#acquisitions[0]!.lease.grant.fencingToken;
    const [first, second] = this.#fencedLeases();
    if (!second) return first?.grant.fencingToken;
    throw new LockUsageError(
      'This handle has several fenced locks, whose tokens cannot be compared. Get the token of ' +
        "each with handle.tokenOf(key), such as tokenOf(['account', from])",
    );
  }

  tokenOf(key: LockName): number {
    const name = Array.isArray(key) ? lockKey(...key) : key;
    const tokens =
      tokensByName.get(this) ??
      new Map(this.#fencedLeases().map((it) => [it.primitive.name, it.grant.fencingToken!]));
    tokensByName.set(this, tokens);
    const token = tokens.get(name);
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
    return Math.min(...ends) - this.#services.clock.now();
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
    const leases = this.#acquisitions.flatMap((it) =>
      [it.lease, it.links?.stricter?.lease ?? []].flat(),
    );
    await Promise.all(leases.map((lease) => lease.refresh(leaseMs)));
  }

  run<T>(work: (handle: this) => T): T {
    const frame = async (): Promise<unknown> => await result;
    const result: T = this.runIn(openScope(this, frame), work);
    return isPlainPromise(result) ? (frame() as T) : result;
  }

  /** The scope's frame must await the result, since that is how a nested call proves that it is awaited. */
  runIn<T>(scope: LockScope, work: (handle: this) => T): T {
    this.assertHeld();
    const observers = this.#services.observers.active;
    if (!observers) return runInScope(scope, work, this);
    return observers.around(this.#call, () => runInScope(scope, work, this));
  }

  unlock(): Promise<void> {
    return this.#release(this.#call.options.holdAtLeastMs);
  }

  /** For work that has failed. It never rejects, so that the work's own error passes. */
  unlockAfterError(): Promise<void> {
    const { releaseOnError, holdAtLeastMs } = this.#call.options;
    const released = this.#release(releaseOnError ? 0 : holdAtLeastMs);
    return released.catch((error: unknown) => this.#logUnlessLoss(error)).catch(ignore);
  }

  /** For work that has given `result`, and whose `unlock` has then failed. Throws if that is an error. */
  onFailedUnlock(error: unknown, result: unknown): void {
    // The lease has logged its loss.
    if (error instanceof LockLostError && this.#call.options.onLost === 'return') return;
    this.#logUnlessLoss(error, result);
  }

  async detach(options: DetachOptions): Promise<string> {
    const leaseMs = readDuration('leaseTime', options?.leaseTime, { min: 1 });
    if (leaseMs === undefined) {
      throw new LockUsageError(
        "detach() needs the ticket's lifetime, such as { leaseTime: '10m' }",
      );
    }
    this.assertHeld();
    const ticket = ticketFor(this.#acquisitions, this.#call.options.holdAtLeastMs > 0, leaseMs);
    this.#isReleased = true;
    await this.#reportEnd(this.#acquisitions[0]!.release(ticket.claim), true);
    return ticket.text;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock().catch((error: unknown) => this.#logUnlessLoss(error));
  }

  /** In constant time, however many members it has. */
  acquisitionOf(lockId: string): Acquisition | undefined {
    const all = this.#acquisitions;
    if (all.length === 1) return all[0]!.lease.primitive.id === lockId ? all[0] : undefined;
    const byId =
      acquisitionsById.get(this) ?? new Map(all.map((it) => [it.lease.primitive.id, it]));
    acquisitionsById.set(this, byId);
    return byId.get(lockId);
  }

  /** A release that merely failed is logged: the work itself was safe. */
  #logUnlessLoss(error: unknown, result?: unknown): void {
    if (error instanceof LockLostError) {
      throw result === undefined ? error : new LockLostError(error.lockName, error.reason, result);
    }
    this.#services.settings.logger.warn(
      `Lock ${JSON.stringify(this.name)} could not be released, and will be free within its lease: ${messageOf(error)}`,
    );
  }

  onLoss(error: LockLostError): void {
    if (this.#loss) return;
    this.#loss = error;
    // The other members of a multi-lock must expire even if `unlock` is never called.
    for (const acquisition of this.#acquisitions) acquisition.renewMs = 0;
    const heldMs = this.#heldMs();
    this.#services.observers.active?.emit(this.#call, { type: 'lost', heldMs, error });
    runOutsideScope(() => this.#controller?.abort(error));
  }

  onRenewalFailure(error: unknown): void {
    this.#services.observers.active?.emit(this.#call, { type: 'renewalFailed', error });
  }

  #release(holdAtLeastMs: number): Promise<void> {
    if (this.#isReleased) return Promise.resolve();
    this.#isReleased = true;
    if (holdAtLeastMs > 0) {
      for (const { lease } of this.#acquisitions)
        lease.keepUntil = Math.max(lease.keepUntil, this.#acquiredAt + holdAtLeastMs);
    }
    return this.#reportEnd(releaseAll(this.#acquisitions), false);
  }

  #reportEnd(released: Promise<void>, detached: boolean): Promise<void> {
    const observers = this.#services.observers.active;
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
    return this.#services.clock.now() - this.#acquiredAt;
  }

  #detectLoss(): LockLostError | undefined {
    if (this.#isReleased) return this.#loss;
    for (const { lease, links } of this.#acquisitions) {
      const loss = lease.detectLoss() ?? links?.stricter?.lease.detectLoss();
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
