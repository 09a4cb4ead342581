import { LockUsageError } from '../../model/errors.js';
import { DETACHABLE_KINDS, issueTicket, type Ticket } from '../../model/ticket.js';
import type { Acquisition } from './acquisition.js';

/** Makes the ticket for a handle's acquisitions, or says why they cannot be detached. */
export function ticketFor(
  acquisitions: readonly Acquisition[],
  holdsAtLeast: boolean,
  leaseMs: number,
): Ticket {
  const { primitive, claim, grant, holders, keepUntil } = acquisitions[0]!.lease;
  const { name, limit, rules } = primitive;
  const refuse = (why: string): never => {
    throw new LockUsageError(`Lock ${JSON.stringify(name)} cannot be detached: ${why}`);
  };
  const kind = DETACHABLE_KINDS.find((it) => it === rules.kind && acquisitions.length === 1);
  if (!kind) return refuse('only reentrant and fenced locks, limiters and expiring permits can');
  if (holders.length > 1) refuse('it has been re-entered, and another call still relies on it');
  if (holdsAtLeast || keepUntil) refuse('it was taken with holdAtLeast');
  const { permits, label } = claim;
  const { fencingToken } = grant;
  return issueTicket({ kind, name, leaseMs, permits, limit, label, fencingToken });
}
