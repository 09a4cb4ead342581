import { createHash, randomBytes } from 'node:crypto';
import type { Claim } from './claim.js';
import { LockUsageError } from './errors.js';
import { DETACHED_SUFFIX } from './owner.js';

const VERSION = 'rlock1';
/** Above the longest name and label, in characters that JSON escapes. */
const MAX_TICKET_LENGTH = 100_000;

export const DETACHABLE_KINDS = ['reentrant', 'fenced', 'limiter', 'permit'] as const;

/** What a ticket says. Tickets pass between releases, so only add to it. */
export interface TicketContents {
  readonly kind: (typeof DETACHABLE_KINDS)[number];
  readonly name: string;
  readonly leaseMs: number;
  readonly permits: number;
  readonly limit?: number | undefined;
  readonly label?: string | undefined;
  readonly fencingToken?: number | undefined;
}

export interface Ticket {
  readonly text: string;
  readonly contents: TicketContents;
  /**
   * What holds the lock meanwhile. Its owner is a hash of the contents and a random secret, so the
   * ticket cannot be worked out from Redis, and an altered ticket names no holder.
   */
  readonly claim: Claim;
}

export function issueTicket(contents: TicketContents): Ticket {
  const secret = randomBytes(16).toString('base64url');
  const payload = Buffer.from(JSON.stringify({ ...contents, secret })).toString('base64url');
  return ticketOf(payload, contents);
}

/** A ticket is a secret, so no error shows it. */
export function readTicket(given: unknown): Ticket {
  const isText = typeof given === 'string' && given.length <= MAX_TICKET_LENGTH;
  const text = isText ? given.trim() : '';
  const [, payload = ''] = text.split('.');
  const contents = text === textOf(payload) ? contentsOf(payload) : undefined;
  if (contents && DETACHABLE_KINDS.includes(contents.kind)) return ticketOf(payload, contents);
  throw new LockUsageError(
    'adopt() needs a ticket exactly as handle.detach() gave it. This is something else, or a ticket that was cut or changed.',
  );
}

function contentsOf(payload: string): TicketContents | undefined {
  try {
    return JSON.parse(Buffer.from(payload, 'base64url').toString()) as TicketContents;
  } catch {
    return undefined;
  }
}

function ticketOf(payload: string, contents: TicketContents): Ticket {
  const { leaseMs, permits, label } = contents;
  const owner = hashOf(`owner ${payload}`, 22) + DETACHED_SUFFIX;
  const claim = { owner, leaseMs, permits, label, askedAt: 0 };
  return { text: textOf(payload), contents, claim };
}

/** The checksum tells a damaged ticket from one that has been used or has expired. */
function textOf(payload: string): string {
  return `${VERSION}.${payload}.${hashOf(`checksum ${payload}`, 8)}`;
}

function hashOf(text: string, length: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, length);
}
