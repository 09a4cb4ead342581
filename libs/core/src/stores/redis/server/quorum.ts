import { LockUnavailableError, LockUsageError } from '../../../model/errors.js';
import { messageOf } from '../../../model/support.js';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';

const MIN_GRACE_MS = 50;

export interface Tally<Answer> {
  readonly yes: Answer[];
  readonly no: Answer[];
  readonly errors: unknown[];
}

/** When a count of votes is over. */
export interface QuorumRule {
  /** This many in favour end it, and so do too many failures to leave as many. */
  readonly quorum: number;
  /** This many against end it. */
  readonly refusals: number;
  /** If a quorum has answered but is split: waits for the rest, in place of a short grace. */
  readonly waitsForAll?: boolean;
}

/**
 * Collects the answers of independent servers until the result is clear, so that a dead minority
 * adds no delay. Rejects if no quorum answers.
 */
export function tally<Answer>(
  asked: readonly Promise<Answer>[],
  { quorum, refusals, waitsForAll }: QuorumRule,
  isYes: (answer: Answer) => boolean,
): Promise<Tally<Answer>> {
  const spare = asked.length - quorum;
  const { clock } = connectionTimers;
  const startedAt = clock.now();
  const { yes, no, errors }: Tally<Answer> = { yes: [], no: [], errors: [] };
  return new Promise((resolve, reject) => {
    let grace: Timer | undefined;
    let isOver = false;
    const finish = (): void => {
      isOver = true;
      connectionTimers.cancel(grace);
      if (errors.length > spare) reject(noQuorum(quorum, asked.length, errors));
      else resolve({ yes: [...yes], no: [...no], errors: [...errors] });
    };
    const review = (): void => {
      if (isOver) return;
      if (yes.length >= quorum || no.length >= refusals || errors.length > spare) return finish();
      if (yes.length + no.length < quorum) return;
      if (yes.length + no.length + errors.length === asked.length) return finish();
      if (waitsForAll) return;
      grace ??= connectionTimers.after(
        Math.max(MIN_GRACE_MS, 2 * (clock.now() - startedAt)),
        finish,
      );
    };
    for (const answer of asked) {
      const count = (it: Answer): unknown => (isYes(it) ? yes : no).push(it);
      void answer.then(count, (error: unknown) => errors.push(error)).then(review);
    }
  });
}

function noQuorum(quorum: number, servers: number, errors: readonly unknown[]): Error {
  const reasons = [...new Set(errors.map(messageOf))].join('; ');
  const message = `Fewer than ${quorum} of the ${servers} nodes answered: ${reasons}`;
  return errors.find((it) => it instanceof LockUsageError) ?? new LockUnavailableError(message);
}
