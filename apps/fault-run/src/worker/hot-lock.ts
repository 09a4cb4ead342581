import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { LockClient, RLock } from 'nestjs-rlock/core';
import type { Claim, Origin } from '../history/entries.js';
import type { Caller, Habit } from './caller.js';
import { HOT_LOCKS, type HotLock } from './protocol.js';

const LIMIT = 2;

export function openHotLock(client: LockClient, { kind, name }: HotLock): RLock {
  if (kind === 'limiter') return client.getLimiter(name, LIMIT);
  return kind === 'fenced' ? client.getFencedLock(name) : client.getLock(name);
}

/** Crowds of callers with brief, renewed holds, among whom each hot lock can pass in memory. */
export function crowding(nextClient: () => LockClient): [string, Habit][] {
  return HOT_LOCKS.flatMap((hot) => {
    const habit = habitOn(nextClient(), hot);
    return Array.from({ length: hot.callers }, (_, index): [string, Habit] => [
      `${hot.name}/${index}`,
      habit,
    ]);
  });
}

function habitOn(client: LockClient, hot: HotLock): Habit {
  const { name, kind } = hot;
  const lock = openHotLock(client, hot);
  const claims: Claim[] = [
    kind === 'limiter' ? { name, share: 1, limit: LIMIT } : { name, share: 'exclusive' },
  ];
  const untilBurst = hot.comesInBursts ? bursts() : undefined;
  /** Set only while promise callbacks are running, so whoever finds it has not heard from Redis. */
  let leaving: Origin['passed'];

  return async (caller) => {
    const { journal, random } = caller;
    await untilBurst?.(caller);
    const askedAt = journal.now();
    const handle = await lock.lock({ waitTime: Infinity });
    const hold = caller.granted(handle, claims, { passed: leaving, askedAt });
    // A few holds outlast a confirmation, which must then let nobody else in.
    await caller.work(hold, () =>
      random.chance(0.03) ? sleep(random.between(2, 10)) : nextTurn(),
    );
    leaving = { from: hold.id, at: journal.now() };
    process.nextTick(() => (leaving = undefined));
    await handle.unlock();
    journal.record({ type: 'released', hold: hold.id });
  };
}

/** A crowd rests together, so that a worker is often alone until another arrives in mid-turn. */
function bursts(): (caller: Caller) => Promise<void> {
  let rest: Promise<void> | undefined;
  let endsAt = 0;
  return async ({ journal, random }) => {
    if (journal.now() < endsAt) return;
    await (rest ??= sleep(random.between(100, 500)).then(() => {
      rest = undefined;
      endsAt = journal.now() + random.between(20, 120);
    }));
  };
}
