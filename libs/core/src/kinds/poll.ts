import { LockUnavailableError, LockUsageError } from '../model/errors.js';
import { messageOf, now } from '../model/support.js';

const LEAST_GRACE_MS = 50;

export interface Tally<Answer> {
  readonly yes: Answer[];
  readonly no: Answer[];
  readonly errors: unknown[];
}

/**
 * What to do when a quorum has answered but is split. A `brief` grace keeps a dead server from
 * adding delay. `full` waits for the rest, for a caller that would fail without them anyway.
 */
export type Grace = 'brief' | 'full';

/** Hears independent servers until their verdict is clear. Rejects if no quorum answers. */
export function poll<Answer>(
  asked: readonly Promise<Answer>[],
  quorum: number,
  isYes: (answer: Answer) => boolean,
  grace: Grace = 'brief',
): Promise<Tally<Answer>> {
  const spare = asked.length - quorum;
  const startedAt = now();
  const { yes, no, errors }: Tally<Answer> = { yes: [], no: [], errors: [] };
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    let isOver = false;
    const finish = (): void => {
      isOver = true;
      clearTimeout(timer);
      if (errors.length > spare) reject(noQuorum(quorum, asked.length, errors));
      else resolve({ yes: [...yes], no: [...no], errors: [...errors] });
    };
    const review = (): void => {
      if (isOver) return;
      const isRefused = no.length > (grace === 'full' ? spare : asked.length / 2);
      if (yes.length >= quorum || isRefused || errors.length > spare) return finish();
      if (yes.length + no.length < quorum) return;
      if (yes.length + no.length + errors.length === asked.length) return finish();
      if (grace === 'full') return;
      timer ??= setTimeout(finish, Math.max(LEAST_GRACE_MS, 2 * (now() - startedAt)));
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
