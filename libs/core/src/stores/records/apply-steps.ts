import { findPlace } from '../../kinds/shared/places.js';
import { type LockRecord, Misuse, type Place } from '../../kinds/shared/record.js';
import { HEARTBEAT_MS } from '../../kinds/shared/timing.js';
import { LockUsageError } from '../../model/errors.js';
import type { Step } from './records.js';

export type AnyStep = Step<unknown, unknown>;

export interface Applied {
  readonly record: LockRecord;
  /** One for each step. */
  readonly results: readonly PromiseSettledResult<unknown>[];
  readonly wakes: boolean;
}

/**
 * Runs each step on what the one before it has left. A step that fails changes nothing.
 * Nothing in `start` may have lapsed by `now`.
 */
export function applySteps(start: LockRecord, steps: readonly AnyStep[], now: number): Applied {
  let [record, wakes] = [start, false];
  const results = steps.map(({ name, rule, request }): PromiseSettledResult<unknown> => {
    try {
      const [changed, value, doesWake = false] = explainingMisuse(name, () =>
        rule(record, request, now),
      );
      [record, wakes] = [changed, wakes || doesWake];
      return { status: 'fulfilled', value };
    } catch (reason) {
      return { status: 'rejected', reason };
    }
  });
  return { record, results, wakes };
}

/** A rule does not know its record's name, so its refusal is given that here. */
export function explainingMisuse<T>(name: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    throw error instanceof Misuse
      ? new LockUsageError(`${JSON.stringify(name)} ${error.message}`)
      : error;
  }
}

/** A waiter that polls, or is woken in vain, should not cost a write each time. */
export function withoutEarlyHeartbeats(record: LockRecord, before: LockRecord): LockRecord {
  if (record.places === before.places) return record;
  const places = record.places.map((place) => {
    const former = findPlace(before, place);
    return former && isEarlyHeartbeat(place, former) ? former : place;
  });
  return { ...record, places };
}

function isEarlyHeartbeat(place: Place, former: Place): boolean {
  const fields = ['order', 'limit', 'callers', 'isOffered'] as const;
  const gainMs = place.expiresAt - former.expiresAt;
  return gainMs < HEARTBEAT_MS / 2 && fields.every((it) => place[it] === former[it]);
}
