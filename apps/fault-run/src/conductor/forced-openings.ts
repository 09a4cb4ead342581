import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient } from 'nestjs-rlock/core';
import { LEASE_MS } from '../connect.js';
import type { WorkerCondition } from '../history/entries.js';
import type { Journal } from '../history/journal.js';
import type { Random } from '../random.js';
import { openHotLock } from '../worker/hot-lock.js';
import { HOT_LOCKS } from '../worker/protocol.js';
import type { Seat } from './seat.js';

/** Well over the 5 ms for which a lock may be passed on with no news from Redis. */
const WITHOUT_NEWS_MS = 20;

/** What it takes to force the hot locks open. */
interface Opener {
  readonly random: Random;
  readonly seats: readonly Seat[];
  readonly journal: Journal;
  readonly locks: LockClient;
}

/** Each strikes one worker, and gives the way to heal it. */
const CONDITIONS: Record<WorkerCondition, (seat: Seat) => () => void> = {
  running: () => () => {},
  frozen: (seat) => seat.freeze(),
  'behind a silent link'({ proxies }) {
    const holds = proxies.map((proxy) => proxy.holdReplies());
    return () => holds.forEach((hold) => hold.release());
  },
};

/**
 * Takes the hot locks from their holders many times over, so that it meets every point of a turn.
 * A condition strikes all the workers at once, so it always finds the one whose turn it is.
 */
export function forcingOpen(
  open: (locks: LockClient) => Promise<unknown>,
): (opener: Opener) => Promise<void> {
  return async ({ random, seats, journal, locks }) => {
    const conditions = random.deck(Object.keys(CONDITIONS) as WorkerCondition[]);
    for (const endAt = journal.now() + 3 * LEASE_MS; journal.now() < endAt;) {
      const workers = conditions.next().value;
      const cures = seats.map(CONDITIONS[workers]);
      const askedAt = journal.now();
      // One whose outcome is unknown proves nothing.
      await open(locks).then(
        () => {
          for (const { name } of HOT_LOCKS)
            journal.record({ type: 'forced', name, askedAt, workers });
        },
        () => {},
      );
      await sleep(WITHOUT_NEWS_MS);
      for (const heal of cures) heal();
      await sleep(random.between(10, 60));
    }
  };
}

export const forcedUnlock = forcingOpen((locks) =>
  Promise.all(HOT_LOCKS.map((hot) => openHotLock(locks, hot).forceUnlock())),
);
