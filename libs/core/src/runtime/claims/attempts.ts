import { NoEffectError, UnconfirmedError } from '../../model/claim.js';
import type { Attempt, Backlog, Claim, Claimable, WaitMode } from '../../model/claim.js';
import { LockUnavailableError } from '../../model/errors.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import { trustedUntil } from '../../time/lease-times.js';
import type { WaitGroup } from '../wait-group.js';
import type { Releaser } from './releaser.js';

const MAX_ROUNDS = 3;

/** The backlog of a caller with nobody before it or behind it. */
export const ALONE: Backlog = {
  waitedMs: 0,
  count: 1,
  nextWaitedMs: undefined,
  previousOwner: undefined,
};

export interface Failure {
  readonly error: unknown;
  /** The store did grant it, and that took longer to arrive than this caller's lease lasts. */
  readonly isTooSlow: boolean;
}

/** Who asks. Exactly one of its methods hears how the attempt has ended. */
export interface Requester<Reply extends Attempt = Attempt> {
  readonly target: Claimable<Reply>;
  readonly claim: Claim;
  /** It no longer wants the lock, so an answer that decides nothing is not followed up. */
  readonly hasLeft: boolean;
  /** A lease cannot have started before `sentAt`. */
  onAnswer(answer: Reply, sentAt: number): void;
  onFailure(failure: Failure, sentAt: number): void;
}

/** Asks the store for claims. A claim whose attempt has failed is released, in case it holds. */
export class Attempts {
  constructor(
    private readonly deadlines: DeadlineQueue,
    private readonly releaser: Releaser,
    private readonly storeCalls: WaitGroup,
  ) {}

  /** Asks once, and again if the answer decides nothing. */
  send<Reply extends Attempt>(requester: Requester<Reply>, mode: WaitMode, backlog: Backlog): void {
    this.storeCalls.add();
    this.sendRound(requester, mode, backlog, 1);
  }

  private sendRound<Reply extends Attempt>(
    requester: Requester<Reply>,
    mode: WaitMode,
    backlog: Backlog,
    round: number,
  ): void {
    const { deadlines } = this;
    const { target, claim } = requester;
    const sentAt = deadlines.clock.now();
    const onAnswer = (answer: Reply): void => {
      if (answer.mayRunAgain) this.releaser.expectLateAttempt(claim);
      const mayRepeat = round < MAX_ROUNDS && !requester.hasLeft;
      if (answer.granted) {
        // A grant that has waited for the replicas may have little of its lease left. A repeat renews it.
        const usableMs = mayRepeat ? claim.leaseMs / 2 : claim.leaseMs;
        if (deadlines.clock.now() >= trustedUntil(sentAt, usableMs)) {
          if (mayRepeat) return this.sendRound(requester, mode, backlog, round + 1);
          return this.fail(requester, { error: tooSlow(requester), isTooSlow: true }, sentAt);
        }
      } else if (answer.isUndecided && mode === 'none' && mayRepeat) {
        const repeat = (): void => this.sendRound(requester, mode, backlog, round + 1);
        return void deadlines.after(answer.retryInMs * round, repeat, true);
      }
      requester.onAnswer(answer, sentAt);
      this.storeCalls.done();
    };
    target.attempt(claim, mode, backlog).then(onAnswer, (cause: unknown) => {
      // That this round had no effect says nothing of an earlier one, which may have been granted.
      const isRepeat = round > 1 && cause instanceof NoEffectError;
      const error = isRepeat ? new LockUnavailableError(cause.message) : cause;
      const isKnown = error instanceof NoEffectError || error instanceof UnconfirmedError;
      if (error instanceof LockUnavailableError && !isKnown) this.releaser.expectLateAttempt(claim);
      this.fail(requester, { error, isTooSlow: false }, sentAt);
    });
  }

  private fail(requester: Requester, failure: Failure, sentAt: number): void {
    if (!(failure.error instanceof NoEffectError))
      this.releaser.discard(requester.target, requester.claim);
    requester.onFailure(failure, sentAt);
    this.storeCalls.done();
  }
}

function tooSlow({ target, claim }: Requester): Error {
  const name = JSON.stringify(target.name);
  const reason = `The store took longer to grant ${name} than its lease of ${claim.leaseMs} ms`;
  return new LockUnavailableError(reason);
}
