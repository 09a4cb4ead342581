import type { EntryOf } from '../history/entries.js';
import { TIMER_ROUNDING_MS, type Evidence, type Finding } from './evidence.js';

/** What a client says when it ends a call or a run because it is closing. */
export const ENDED_BY_CLOSING = /lock client is closed|client closed while|app is closing/;

/** A run of a job or a leader's task that was under way in a shutdown. */
interface Task {
  readonly grant: EntryOf<'granted'>;
  readonly closing: EntryOf<'closing'>;
  readonly end: EntryOf<'finished'> | undefined;
  /** Where the shutdown ended it, or went on without it. */
  readonly cut: EntryOf<'finished' | 'closed'> | undefined;
}

/** A shutdown lets jobs and leaders work on for its timeout, and the worker then exits unaided. */
export function* checkShutdowns(evidence: Evidence): Generator<Finding> {
  for (const { grant, closing, cut } of tasksInShutdowns(evidence)) {
    if (!cut || cut.at >= closing.at + closing.timeoutMs - TIMER_ROUNDING_MS) continue;
    yield {
      message: `${grant.by} cut ${grant.caller} short ${Math.round(cut.at - closing.at)} ms into its shutdown`,
      entries: [grant, closing, cut],
    };
  }
  for (const closing of evidence.all('closing')) {
    const isClosed = evidence.all('closed').some(({ by }) => by === closing.by);
    if (isClosed && evidence.hasExitedCleanly(closing.by)) continue;
    yield { message: `${closing.by} did not exit cleanly after its shutdown`, entries: [closing] };
  }
}

export function* tasksInShutdowns(evidence: Evidence): Generator<Task> {
  const ends = new Map(evidence.all('finished').map((end) => [end.hold, end]));
  for (const grant of evidence.all('granted')) {
    const closing = grant.task && evidence.closingOf(grant.by);
    const end = ends.get(grant.hold);
    const endsAt = end?.at ?? Infinity;
    if (!closing || endsAt < closing.at) continue;
    const closed = evidence.all('closed').find(({ by, at }) => by === grant.by && at < endsAt);
    const cut = closed ?? (ENDED_BY_CLOSING.test(end?.error ?? '') ? end : undefined);
    yield { grant, closing, end, cut };
  }
}
