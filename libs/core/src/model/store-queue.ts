// While callers of this process wait for a lock, the runtime has a wait queue and the store has its
// own side of that. These are the two views that they have of each other.

import type { Attempt, Claim, Claimable, Ending, Granted, Handoff } from './claim.js';
import type { Contention, Verdict, WaitMode } from './claim.js';
import type { KindRules } from './kind-rules.js';

export interface Listener {
  /** Try again within `afterMs`. A wake-up is never a grant. */
  wake(afterMs: number): void;
  /** Wake-ups arrive from now on, or do not. Either way one may have been missed. */
  setSubscribed(isSubscribed: boolean): void;
}

/** Anything that a caller can wait for. */
export interface Waitable extends Claimable {
  /** `<family>:<name>` */
  readonly id: string;
  readonly rules: KindRules;
  /** For kinds where each waiter has its own place: queues a claim that is not yet attempted. */
  readonly enqueue?: ((claim: Claim) => Promise<unknown>) | undefined;
  /** Takes a claim that was refused out of the store's queue. */
  withdraw?(claim: Claim): Promise<unknown>;
  /** Starts wake-ups, and gives the way to stop them. It calls `listener` only after returning. */
  listen(claim: Claim, listener: Listener): () => void;
  /** For kinds that wake each claim on a channel of its own: what tells those channels apart. */
  channelKey?(claim: Claim): string;
}

/** A kind whose grants can be passed on in memory. */
export interface Passable extends Waitable {
  readonly limit?: number | undefined;
  /** Renews the claim, records its label, and says who else waits. `undefined` proves that it is gone. */
  confirm(claim: Claim): Promise<Contention | undefined>;
}

export interface QueuedCaller {
  readonly target: Waitable;
  readonly claim: Claim;
}

/** A wait queue, as its store sees it. */
export interface LocalQueue {
  readonly first: QueuedCaller | undefined;
  /** How many callers have time left. */
  readonly length: number;
  /** How the first caller waits. */
  readonly waitMode: WaitMode;
  /** Lets the first caller in on a claim that this process holds. Its lease counts from `provenAt`. */
  admitFirst(claim: Claim, grant: Granted, provenAt: number): void;
  /** Makes closing the client wait for a command. */
  track<T>(command: Promise<T>): Promise<T>;
}

/** A store's side of one wait queue: the places that it keeps, and who follows a release. */
export interface StoreQueue {
  /** A caller has joined, and will not attempt yet. Rejects if the store cannot queue it. */
  join(caller: QueuedCaller): Promise<unknown> | undefined;
  onAttempt(caller: QueuedCaller, mode: WaitMode): void;
  /** Gives the answer for the queue to act on. */
  onAnswer(caller: QueuedCaller, mode: WaitMode, answer: Attempt, sentAt: number): Attempt;
  /** A caller has gone with no grant. Says whether it had a place of its own. */
  leave(caller: QueuedCaller): boolean;
  /** Lets the first caller in, in place of a release, if it can. Then it gives the verdict later. */
  pass(ending: Ending<Waitable>): Promise<Verdict> | undefined;
  /** Says how this process goes on after a release that is about to be sent. */
  handoffOf(ending: Ending<Waitable>): Handoff;
  /** The queue leaves the lock to others for a while, as the answer to a release has asked. */
  onBackOff(): void;
  close(): void;
}
