import { LockUnavailableError } from '../../model/errors.js';
import { NoEffectError, UnconfirmedError } from '../../model/store.js';
import type { Backlog, Granted, WaitMode } from '../../model/store.js';
import { trustedUntil } from '../leases/lease-times.js';
import type { WaitQueues } from './wait-queues.js';
import type { Waiter } from './waiter.js';

const MAX_ROUNDS = 3;

export type Outcome =
  | { readonly type: 'granted'; readonly sentAt: number; readonly answer: Granted }
  | { readonly type: 'refused'; readonly retryInMs: number; readonly isFinal?: boolean | undefined }
  /** `tooSlow`: the grant took longer to arrive than this waiter's lease lasts. */
  | { readonly type: 'failed' | 'tooSlow'; readonly sentAt: number; readonly error: unknown };

/** Asks the store once, and again if the answer decides nothing. A callback costs no promise. */
export function sendAttempt(
  queues: WaitQueues,
  waiter: Waiter,
  mode: WaitMode,
  done: (outcome: Outcome) => void,
  round = 1,
): void {
  const { deadlines, releaser } = queues;
  const { clock } = deadlines;
  const sentAt = clock.now();
  const repeat = (): void => sendAttempt(queues, waiter, mode, done, round + 1);
  const { target, claim } = waiter;
  target.attempt(claim, mode, backlogOf(waiter, sentAt)).then(
    (attempt) => {
      if (attempt.mayRunAgain) releaser.expectLateAttempt(waiter.claim);
      const mayRepeat = round < MAX_ROUNDS && waiter.state !== 'settled';
      if (!attempt.granted) {
        const { retryInMs, isUndecided, isFinal } = attempt;
        if (!isUndecided) {
          // The holder's lease kept running while the answer was on its way, or this process stalled.
          const leftMs = Math.max(0, retryInMs - (clock.now() - sentAt));
          done({ type: 'refused', retryInMs: leftMs, isFinal });
        } else if (mode !== 'none' || !mayRepeat) done({ type: 'refused', retryInMs });
        else deadlines.after(retryInMs * round, repeat, true);
        return;
      }
      // A grant that has waited for the replicas may have little of its lease left. A repeat renews it.
      const usableMs = mayRepeat ? claim.leaseMs / 2 : claim.leaseMs;
      if (clock.now() < trustedUntil(sentAt, usableMs))
        done({ type: 'granted', sentAt, answer: attempt });
      else if (mayRepeat) repeat();
      else done({ type: 'tooSlow', sentAt, error: tooSlow(waiter) });
    },
    (cause: unknown) => {
      // That this round had no effect says nothing of an earlier one, which may have been granted.
      const isRepeat = round > 1 && cause instanceof NoEffectError;
      const error = isRepeat ? new LockUnavailableError(cause.message) : cause;
      const isKnown = error instanceof NoEffectError || error instanceof UnconfirmedError;
      if (error instanceof LockUnavailableError && !isKnown)
        releaser.expectLateAttempt(waiter.claim);
      done({ type: 'failed', sentAt, error });
    },
  );
}

function backlogOf({ claim, state, previous, next, queue }: Waiter, time: number): Backlog {
  // A caller whose time is up cannot retry, so an earlier caller's refusal must not refuse it too.
  const follows = state === 'waiting' && previous?.hasAttemptInFlight;
  return {
    waitedMs: time - claim.askedAt,
    count: queue.length,
    nextWaitedMs: next && time - next.claim.askedAt,
    previousOwner: follows ? previous.claim.owner : undefined,
  };
}

function tooSlow({ target, claim }: Waiter): Error {
  const name = JSON.stringify(target.name);
  const reason = `Redis took longer to grant ${name} than its lease of ${claim.leaseMs} ms`;
  return new LockUnavailableError(reason);
}
