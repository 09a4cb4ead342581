import { LockUnavailableError, LockUsageError } from '../model/errors.js';
import { messageOf, now } from '../model/support.js';

const LEAST_GRACE_MS = 50;

export interface Tally<Answer> {
  readonly yes: Answer[];
  readonly no: Answer[];
  readonly errors: unknown[];
}

/** When a poll is over. */
export interface Rule {
  /** This many in favour end it, and so do too many failures to leave as many. */
  readonly quorum: number;
  /** This many against end it. */
  readonly refusals: number;
  /** If a quorum has answered but is split: waits for the rest, in place of a short grace. */
  readonly isPatient?: boolean;
}

/**
 * Hears independent servers until their verdict is clear, so that a dead minority adds no delay.
 * Rejects if no quorum answers.
 */
export function poll<Answer>(
  asked: readonly Promise<Answer>[],
  { quorum, refusals, isPatient }: Rule,
  isYes: (answer: Answer) => boolean,
): Promise<Tally<Answer>> {
  const spare = asked.length - quorum;
  const startedAt = now();
  const { yes, no, errors }: Tally<Answer> = { yes: [], no: [], errors: [] };
  return new Promise((resolve, reject) => {
    let grace: NodeJS.Timeout | undefined;
    let isOver = false;
    const finish = (): void => {
      isOver = true;
      clearTimeout(grace);
      if (errors.length > spare) reject(noQuorum(quorum, asked.length, errors));
      else resolve({ yes: [...yes], no: [...no], errors: [...errors] });
    };
    const review = (): void => {
      if (isOver) return;
      if (yes.length >= quorum || no.length >= refusals || errors.length > spare) return finish();
      if (yes.length + no.length < quorum) return;
      if (yes.length + no.length + errors.length === asked.length) return finish();
      if (isPatient) return;
      grace ??= setTimeout(finish, Math.max(LEAST_GRACE_MS, 2 * (now() - startedAt)));
    };
    for (const answer of asked) {
      void answer
        .then(
          (it) => (isYes(it) ? yes : no).push(it),
          (error: unknown) => errors.push(error),
        )
        .then(review);
    }
  });
}

function noQuorum(quorum: number, servers: number, errors: readonly unknown[]): Error {
  const reasons = [...new Set(errors.map(messageOf))].join('; ');
  return (
    errors.find((error) => error instanceof LockUsageError) ??
    new LockUnavailableError(`Fewer than ${quorum} of the ${servers} nodes answered: ${reasons}`)
  );
}
