import type { EntryOf } from '../history/entries.js';
import { entriesOf, groupBy, isValid, namesOf } from './evidence.js';
import type { Evidence, Finding, Hold, ValidHold } from './evidence.js';

/** The bound of docs/guarantees.md, on the age of the confirmation that a successor enters on. */
const MAX_CONFIRMATION_AGE_MS = 5;
/** A little under a hot lock's lease. A release that is answered later cannot tell how it ended. */
const NEARLY_A_LEASE_MS = 850;

interface Loss {
  readonly hold: ValidHold;
  /** The hold that Redis granted, from which the lock came to this one in memory. It may be itself. */
  readonly first: Hold;
  readonly forced: EntryOf<'forced'>;
}

/**
 * Once a lock has been forced open, it is passed on in memory for at most 5 ms more, and the
 * `unlock` of everyone who held it since then rejects.
 */
export function* checkLosses(evidence: Evidence): Generator<Finding> {
  const releases = new Map(evidence.all('released').map((entry) => [entry.hold, entry]));
  const connections = groupBy(evidence.all('connecting'), ({ by }) => [by]);

  for (const { hold, first, forced } of holdsAfterLoss(evidence)) {
    const { grant, lastSeen } = hold;
    const entries = [...entriesOf(...new Set([first, hold])), forced];
    const lateMs = (grant.passed?.at ?? -Infinity) - forced.at;
    if (lateMs > MAX_CONFIRMATION_AGE_MS) {
      yield {
        message: `${grant.hold} was passed ${forced.name} ${lateMs.toFixed(1)} ms after it was forced open`,
        entries,
      };
    }

    const released = releases.get(grant.hold);
    if (!released || released.at - grant.at > NEARLY_A_LEASE_MS) continue;
    // A release that is sent again and finds nothing takes that for its own work.
    const mayBeRepeat = connections
      .get(grant.by)
      ?.some(({ at }) => at > lastSeen.at && at < released.at);
    if (mayBeRepeat) continue;
    yield {
      message: `${grant.hold} held ${forced.name} after it was forced open, and was not told`,
      entries: [...entries, released],
    };
  }
}

/** The holds that were seen valid when Redis had certainly dropped them. */
export function* holdsAfterLoss(evidence: Evidence): Generator<Loss> {
  const openings = groupBy(evidence.all('forced'), ({ name }) => [name]);
  if (openings.size === 0) return;
  for (const hold of evidence.holds.values()) {
    const { first = hold } = hold;
    const forced = openings.get(namesOf(hold)[0]!)?.find(({ askedAt }) => askedAt > first.grant.at);
    if (forced && isValid(hold) && hold.lastSeen.at > forced.at) yield { hold, first, forced };
  }
}
