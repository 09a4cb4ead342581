// What the runtime asks of a store for one lock, and what the store answers.

import { LockBusyError, LockUnavailableError, LockUsageError } from './errors.js';

/** An attempt that was sent over a connection which then dropped may reach the store this late. */
export const MAX_LATENESS_MS = 60_000;

/** One request to the store. Its `owner` is unique, so a command that runs twice is harmless. */
export interface Claim {
  readonly owner: string;
  /** The first lease. `Infinity` for what has none: plain permits and latches. */
  readonly leaseMs: number;
  readonly permits: number;
  readonly label: string | undefined;
  /** When the caller asked, by the client's clock. */
  readonly askedAt: number;
  /** Whether its lease may be passed to it, and on from it, in memory. */
  readonly mayBePassed?: boolean;
  /** For shared access that is asked for inside exclusive access: the owner of that. */
  readonly parentOwner?: string;
  /** It takes over from a ticket, so it does not use up its process's place in the store's queue. */
  readonly isAdoption?: boolean;
}

/** How this process waits if it is refused. Unless it is `none`, the store may queue it. */
export type WaitMode = 'none' | 'subscribed' | 'polling';

/**
 * How this process goes on after a release. `local`: its next attempt is right behind. `again`:
 * nobody here waits, but the caller may ask again at once, and may then go first.
 */
export type Handoff = WaitMode | 'local' | 'again';

/** The callers of this process that wait, for kinds that keep one place for all of them. */
export interface Backlog {
  /** How long the claim's own caller has waited. */
  readonly waitedMs: number;
  /** How many callers of this process are waiting. */
  readonly count: number;
  /** How long the next of them has waited, if there is one. */
  readonly nextWaitedMs: number | undefined;
  /** An earlier caller whose attempt is in flight. Unless it was granted, this one must try again. */
  readonly previousOwner: string | undefined;
}

interface Answer {
  /** It was sent more than once, and another copy may still reach the store. */
  readonly mayRunAgain?: boolean | undefined;
}

export interface Refused extends Answer {
  readonly granted: false;
  /** When to try again, in case no wake-up arrives. */
  readonly retryInMs: number;
  /** Nobody holds it, and rivals got in each other's way. Even a caller who will not wait retries. */
  readonly isUndecided?: boolean;
  /** No later attempt can succeed, so even a caller with time left fails with this. */
  readonly final?: FinalRefusal;
  /** The holder takes no turns, so this process has lost a race to it. */
  readonly isByOutsider?: boolean;
  /** It is a semaphore whose count has not been set. */
  readonly hasNoCount?: boolean;
}

export interface Granted extends Answer {
  readonly granted: true;
  readonly fencingToken?: number | undefined;
  /** There is no room for this process's next waiter, who should try after this long. */
  readonly nextRetryInMs?: number | undefined;
  /** The store has seen that nobody waits whom a hand-off in memory would pass unfairly. */
  readonly allowsLocalHandoff?: boolean;
  readonly turn?: Turn;
}

export type Attempt = Granted | Refused;

/**
 * Who else wants a lock that is still held. `outsiders` take no turns: Redisson's clients, and
 * all who wait for a limiter.
 */
export type Contention = 'nobody' | 'processes' | 'outsiders';

/** A store's record of a contended grant. It comes back to the store when the lease ends. */
export interface Turn {
  /** Set if the store may pass the claim from caller to caller in memory. */
  readonly sharedClaim: SharedClaim | undefined;
}

/** Follows the leases that have one claim in turn, since all of them must hear of its loss. */
export interface SharedClaim {
  /** Why the store has given the claim up, if it has said. */
  readonly collision: string | undefined;
  onStart(lease: Holder): void;
  onLoss(lease: Holder): void;
  /** Tells the store now which caller has the claim, if it has been passed on since the last time. */
  confirm(): void;
  /** The lease has ended, by a release, a transfer or a hand-off, with this outcome. */
  onEnd(lease: Holder, outcome: Promise<void>): void;
}

export interface Holder {
  /** The store has found that the claim no longer holds. */
  onGone(reason?: string): void;
}

export interface Release {
  /** `false` proves that the claim did not hold. */
  readonly held: boolean;
  /** How long this process should leave the lock to others. */
  readonly retryInMs: number;
}

/** Whether the store still had a claim at its end. Text says that it had to give it up, and why. */
export type Verdict = boolean | string;

/** Anything that can be asked for once, and given back. */
export interface Claimable<Reply extends Attempt = Attempt> {
  readonly name: string;
  /** In a store whose parts fail over separately: the part that has it now. */
  readonly shard?: string | undefined;
  /** Tries once. A rejection means that the outcome is unknown, so the runtime releases the claim. */
  attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Reply>;
  /** Ends the claim, after `delayMs` if that is not 0. Safe to repeat. */
  release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release>;
}

/** A claim that is to be released. Times are by the client's clock. */
export interface Ending<Target extends Claimable = Claimable> {
  readonly target: Target;
  readonly claim: Claim;
  /** When the command that granted it was sent. */
  readonly provenAt: number;
  /** Retrying a failed release is pointless after this time. */
  readonly leaseEndsAt: number;
  /** Others stay out until this time. 0 for no such time. */
  readonly keepUntil: number;
  readonly turn: Turn | undefined;
}

/** The caller was refused for good, with time left. */
export class FinalRefusal extends LockBusyError {}

/** A failure whose outcome is known: the command had no effect, so there is nothing to undo. */
export class NoEffectError extends LockUnavailableError {}

/** A write that ran once, and is not safe to rely on. It must be undone, and no copy can run late. */
export class UnconfirmedError extends LockUnavailableError {}

/** The app has written to a held lock's key, so the store has given the key up. */
export class KeyCollisionError extends LockUsageError {}

export const closedError = (): Error => new LockUnavailableError('The lock client is closed');

export const GRANTED: Granted = { granted: true };
export const RELEASED: Release = { held: true, retryInMs: 0 };
export const NOT_HELD: Release = { held: false, retryInMs: 0 };
