import type { EntryOf } from '../history/entries.js';
import { entriesOf, groupBy, isValid, namesOf } from './evidence.js';
import type { Evidence, Finding, Hold } from './evidence.js';

/** No token is given twice, each valid grant has the highest so far, and re-entry keeps its own. */
export function* checkTokens(evidence: Evidence): Generator<Finding> {
  // An adopter goes on with the token of its ticket, which `checkTickets` sees to.
  const fenced = [...evidence.holds.values()].filter(
    ({ grant }) => grant.token !== undefined && grant.adopted === undefined,
  );
  const openings = groupBy(evidence.all('forced'), ({ name }) => [name]);
  for (const [name, holds] of groupBy(fenced, namesOf)) {
    const given = new Map<number, Hold>();
    let highest: Hold | undefined;
    const finding = (hold: Hold, relation: string, other: Hold): Finding => ({
      message: `${hold.grant.hold} got token ${tokenOf(hold)} of ${name} ${relation} ${other.grant.hold}, which had ${tokenOf(other)}`,
      entries: entriesOf(other, hold),
    });

    for (const hold of holds) {
      const { parent } = hold;
      if (parent && tokenOf(parent) === tokenOf(hold)) continue;
      // A call in the scope of a hold that has been lost is a newcomer, with a token of its own.
      if (parent?.lastSeen && parent.lastSeen.at > hold.grant.at) {
        yield finding(hold, 'inside', parent);
      }
      // A grant that was lost before its caller saw it may be reported after a later one.
      const overtaken =
        highest &&
        isValid(hold) &&
        tokenOf(highest) > tokenOf(hold) &&
        !mayHaveLostTo(hold, highest, openings.get(name));
      const earlier = given.get(tokenOf(hold)) ?? (overtaken ? highest : undefined);
      if (earlier) yield finding(hold, 'after', earlier);
      given.set(tokenOf(hold), hold);
      if (!highest || tokenOf(hold) > tokenOf(highest)) highest = hold;
    }
  }
}

/**
 * Whether Redis may have granted the lock to `hold`, lost it to a forced opening, and then granted
 * it to `other`. If the first reply was slow, `hold` rightly comes later with the lower token.
 */
function mayHaveLostTo(
  hold: Hold,
  other: Hold,
  openings: readonly EntryOf<'forced'>[] = [],
): boolean {
  const since = hold.grant.askedAt ?? hold.grant.at;
  return openings.some(({ askedAt, at }) => at > since && askedAt < other.grant.at);
}

function tokenOf(hold: Hold): number {
  return hold.grant.token ?? NaN;
}
